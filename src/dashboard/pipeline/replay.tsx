import type { VNode } from "preact";
import type { ReplayReport } from "../../domain/replay.ts";
import { counted } from "../../lib/counts.ts";
import { Field, Form } from "../parts/controls.tsx";
import { formatTime } from "../parts/format.ts";
import { useLatestJob } from "../parts/job.tsx";
import { Findings, Success } from "../parts/notices.tsx";
import { client } from "../state/api.ts";

interface Props {
  readonly id: string;
  /** An empty `table` means all. */
  readonly range: Readonly<{ table: string; since?: string; until?: string }>;
}

export function Replay({ id, range: { table, since, until } }: Props): VNode {
  const { job, start, view } = useLatestJob<ReplayReport>(id, "replay");
  return (
    <Form
      class="card form"
      submit={(entry) =>
        start(() =>
          client.startReplay(id, {
            destination: { url: entry("url"), schema: entry("schema") || undefined },
            since,
            until,
            tables: table ? [table] : undefined,
          }),
        )
      }
    >
      <h2>Replay to another database</h2>
      <p class="quiet">
        Writes the kept changes of {table || "all tables"}, from {since ? formatTime(since) : "the first copy"} until{" "}
        {until ? formatTime(until) : "now"}. The pipeline is not touched.
      </p>
      <div class="pair">
        <Field label="Destination URL">
          <input name="url" required spellcheck={false} placeholder="postgres://user:password@host/scratch" />
        </Field>
        <Field label="Schema (optional)">
          <input name="schema" />
        </Field>
      </div>
      {view}
      {job?.result && <Success>{counted(job.result.events, "change")} written.</Success>}
      <Findings findings={job?.result?.warnings ?? []} />
      <button disabled={job?.state === "running"}>Replay</button>
    </Form>
  );
}
