import { createAtom } from "@xstate/store";
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Failure } from "../../client/failure.ts";
import type { StatusReply } from "../../protocol/status.ts";
import { Button } from "../parts/controls.tsx";
import { Tick } from "../parts/fields.tsx";
import { Failed } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useAction } from "../state/requests.ts";
import { navigate } from "../state/store.ts";
import { Section } from "./fields.tsx";

/** It outlives the pipeline's page, which goes with the pipeline. */
const leftBehind = createAtom<{ id: string; left: readonly string[] } | null>(null);

interface Props {
  readonly status: StatusReply;
  /** Of the stored definition. An edit may mend what refused a delete. */
  readonly etag: string | null | undefined;
}

export function Deletion({ status: { pipelineId: id, cutOver, migration }, etag }: Props): VNode {
  const [wantsFinish, setFinish] = useState(false);
  const finish = wantsFinish && cutOver !== null;
  const action = useAction([etag, finish]);
  async function remove(force: boolean): Promise<void> {
    const { leftBehind: left } = await client.delete(id, { force, finish });
    if (left.length > 0) leftBehind.set({ id, left });
    navigate("/");
  }
  return (
    <Section title="Delete" lead="Removes the slot, the queue and the dead letters. The destination's rows stay.">
      {migration?.frozen && (
        <p class="notice warning">
          The source is frozen, and a delete leaves it so. If it is to take writes again,{" "}
          <a href={`/pipelines/${id}/migration`}>lift the freeze</a> first.
        </p>
      )}
      {cutOver !== null && (
        <Tick checked={finish} set={setFinish}>
          End the migration for good, and drop SyncFlow's own tables from the destination
        </Tick>
      )}
      <Button
        action={action}
        work={() => remove(false)}
        kind="danger"
        question={`Delete ${id}, with its slot and dead letters? The destination's rows stay.`}
      >
        Delete pipeline
      </Button>
      <Failed failure={action.failure} />
      {action.failure && mayForce(action.failure) && (
        <>
          <p hidden={action.failure.code === "source.written-after-cutover"}>
            The pipeline is not deleted. You can mend the cause, or delete the pipeline anyway. Then all that it has in
            a server that does not let it in stays behind: at a Postgres source its slot and publications, and in the
            destination its checkpoint and its claims on tables.{" "}
            <b>A slot that stays keeps the source's log, and fills its disk until you drop it.</b>
          </p>
          <Button
            action={action}
            work={() => remove(true)}
            kind="danger"
            question={`Delete ${id}, and leave behind what cannot be removed?`}
          >
            Delete anyway
          </Button>
        </>
      )}
    </Section>
  );
}

/** Names what a forced delete could not remove, until the user has taken note. */
export function LeftBehind(): VNode | null {
  const [deleted, setDeleted] = useState(leftBehind.get());
  useEffect(() => {
    const subscription = leftBehind.subscribe(setDeleted);
    return () => subscription.unsubscribe();
  }, []);
  if (!deleted) return null;
  return (
    <div class="notice warning left-behind" role="alert">
      <b>{deleted.id} is deleted. Remove these by hand:</b>
      {deleted.left.map((line) => (
        <p>{line}</p>
      ))}
      <p>In Postgres, use pg_drop_replication_slot and DROP PUBLICATION. A slot keeps its source's log until then.</p>
      <button onClick={() => leftBehind.set(null)}>Dismiss</button>
    </div>
  );
}

/** Force passes over the pipeline's servers, but not over SyncFlow's own. */
function mayForce({ code, status }: Failure): boolean {
  return status !== undefined && status !== 404 && !/^(control|http|api)\./.test(code);
}
