import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Finding } from "../../domain/errors.ts";
import { DefinitionForm } from "../pages/definition-form.tsx";
import { Button } from "../parts/controls.tsx";
import { Failed, Findings, Loading, Success } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useAction, useLoaded } from "../state/requests.ts";
import { navigate } from "../state/store.ts";

interface Outcome {
  readonly text?: string;
  readonly findings?: readonly Finding[];
}

export function Manage({ id, stopped }: { readonly id: string; readonly stopped: boolean }): VNode {
  const action = useAction();
  const [outcome, setOutcome] = useState<Outcome>({});
  const { value, failure } = useLoaded((signal) => client.pipeline(id, { signal }), [stopped]);
  const reporting = (work: () => Promise<Outcome>) => async (): Promise<void> => {
    setOutcome({});
    setOutcome(await work());
  };
  const check = reporting(async () => {
    const { ok, findings } = await client.check(id);
    return { text: ok ? "The check passed." : undefined, findings };
  });
  const remove = (): Promise<void> => client.delete(id).then(() => navigate("/"));
  return (
    <>
      <section class="card">
        <div class="bar">
          <Button action={action} work={check}>
            Check both ends
          </Button>
          <Button
            action={action}
            work={remove}
            kind="danger"
            question={`Delete ${id}, with its slot and dead letters? The destination's rows stay.`}
          >
            Delete pipeline
          </Button>
        </div>
        <Failed failure={action.failure} />
        {outcome.text && <Success>{outcome.text}</Success>}
        <Findings findings={outcome.findings ?? []} />
      </section>
      <section class="card">
        <div class="bar">
          <h2>Definition</h2>
          {!stopped && <span class="quiet">Stop the pipeline to edit it.</span>}
        </div>
        <Failed failure={failure} />
        {!value && !failure && <Loading />}
        {value &&
          (stopped ? (
            <DefinitionForm key={value.etag} loaded={value} />
          ) : (
            <pre>{JSON.stringify({ ...value.definition, status: undefined }, null, 2)}</pre>
          ))}
      </section>
    </>
  );
}
