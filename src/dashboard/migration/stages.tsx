import type { VNode } from "preact";
import type { TableProgress } from "../../domain/task.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import { formatDuration } from "../../lib/units.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import { Failed, Loading } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useLoaded } from "../state/requests.ts";
import { useIsLive } from "../state/store.ts";
import { type Stage, stagesOf } from "./progress.ts";

export function Stages({ status }: { readonly status: LiveStatus }): VNode {
  const { pipelineId: id, sequence } = status;
  const stored = useLoaded((signal) => client.pipeline(id, { signal }), [id], undefined, [sequence]);
  const tables = useLoaded((signal) => client.tables(id, { signal }), [id], 1500).value?.items ?? [];
  const carriesStructure = stored.value?.definition.destination.structure === "full";
  const isMoving = useIsLive() && status.status === "RUNNING" && !status.error;
  return (
    <section class="card" aria-label="Stages">
      <h2>Stages</h2>
      <Failed failure={stored.failure} />
      {!stored.value && !stored.failure && <Loading />}
      {stored.value && (
        <ol class="stages">
          {stagesOf(status, carriesStructure).map((stage) => (
            <li data-progress={stage.state} aria-current={stage.state === "current" ? "step" : undefined}>
              <b>{stage.name}</b>
              <small>{describe(stage, status, isMoving)}</small>
              {stage.key === "rows" && stage.state === "current" && <RowProgress tables={tables} />}
            </li>
          ))}
        </ol>
      )}
      {stored.value && !carriesStructure && (
        <p class="quiet">
          This pipeline does not carry the whole structure. The tables that it makes have no defaults, sequences or
          foreign keys.
        </p>
      )}
    </section>
  );
}

function describe({ key, state }: Stage, { lag }: LiveStatus, isMoving: boolean): string {
  if (state !== "current") return state === "done" ? "done" : "to come";
  if (key === "cutover") return "under way";
  if (!isMoving) return "not moving";
  return key === "following" ? `${formatDuration(lag.ms)} behind` : "under way";
}

function RowProgress({ tables }: { readonly tables: readonly TableProgress[] }): VNode {
  let [done, copied, expected] = [0, 0, 0];
  for (const table of tables) {
    done += Number(table.state === "streaming");
    copied += table.copied;
    expected += table.state === "streaming" ? table.copied : Math.max(table.copied, table.estimated);
  }
  return (
    <>
      <progress aria-label="Rows copied" value={Math.min(0.99, copied / Math.max(expected, 1))} />
      <small>
        {formatCount(done)} of {counted(tables.length, "table")}, {formatCount(copied)} of about{" "}
        {counted(expected, "row")}
      </small>
    </>
  );
}
