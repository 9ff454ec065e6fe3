import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { TableProgress } from "../../domain/task.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import { Badges } from "../parts/badges.tsx";
import { Grid } from "../parts/controls.tsx";
import { formatTime } from "../parts/format.ts";
import { Failed, Loading } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useLoaded, useResult } from "../state/requests.ts";
import { useIsLive } from "../state/store.ts";
import { tableLabels } from "../status/health.ts";
import { type ResyncChoice, ResyncDialog } from "./resync.tsx";

const MAX_SHOWN = 200;

export function Tables({ status }: { readonly status: LiveStatus }): VNode {
  const { pipelineId: id, can } = status;
  const [filter, setFilter] = useState("");
  const [choice, setChoice] = useState<ResyncChoice>();
  const [requestedAt, setRequestedAt] = useResult<string>([status.status]);
  const { value, failure } = useLoaded((signal) => client.tables(id, { signal }), [id], 1500, [status.sequence]);
  const isLive = useIsLive() && !failure;
  // Suspended tables come first, so that the limit never hides one.
  const found = (value?.items ?? [])
    .filter(({ table }) => table.toLowerCase().includes(filter.toLowerCase()))
    .toSorted((a, b) => Number(b.state === "suspended") - Number(a.state === "suspended"));
  const requested = (): void => {
    setChoice(undefined);
    setRequestedAt(new Date().toISOString());
  };
  return (
    <section class="card stacked tables" aria-label="Tables">
      <div class="bar">
        <h2>Tables</h2>
        <input
          class="last"
          type="search"
          aria-label="Filter tables"
          placeholder="Filter"
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
        {/* Where nothing can be copied, a resync only finds a new place in the log for a pipeline that lost its own. */}
        {(can.copy || status.status === "FAILED") && <button onClick={() => setChoice({})}>Resync all</button>}
      </div>
      <Failed failure={failure} />
      {requestedAt && (
        <p class="notice busy" role="status">
          A resync was requested at {formatTime(requestedAt)}.
          {status.status !== "RUNNING" && " It begins when the pipeline runs."}
        </p>
      )}
      {!value && !failure && <Loading />}
      {value && found.length === 0 && (
        <p class="empty">{filter ? "No table matches." : "Tables appear once the pipeline has started."}</p>
      )}
      {found.length > 0 && (
        <Grid columns={["Table", "State", "Events", ...(can.copy ? ["Copy", "Actions"] : [])]}>
          {found.slice(0, MAX_SHOWN).map((table) => (
            <tr key={table.table}>
              <th scope="row">
                <code>{table.table}</code>
              </th>
              <td class="wide">
                <Badges labels={tableLabels(table, status, isLive)} />
              </td>
              <td data-label="Events">{formatCount(table.eventCount)}</td>
              {can.copy && (
                <>
                  <td data-label="Copy">
                    <CopyProgress {...table} />
                  </td>
                  <td>
                    <button onClick={() => setChoice({ tables: [table.table] })}>Resync</button>
                  </td>
                </>
              )}
            </tr>
          ))}
        </Grid>
      )}
      {found.length > MAX_SHOWN && (
        <p class="quiet">And {formatCount(found.length - MAX_SHOWN)} more. Use the filter to find them.</p>
      )}
      {choice && (
        <ResyncDialog status={status} choice={choice} requested={requested} close={() => setChoice(undefined)} />
      )}
    </section>
  );
}

function CopyProgress({ state, copied, estimated }: TableProgress): VNode {
  if (state === "suspended") return <>needs a new copy</>;
  if (state === "streaming") return <>{counted(copied, "row")}</>;
  return (
    <>
      <progress aria-label="Copied" value={Math.min(0.99, copied / Math.max(estimated, 1))} /> {formatCount(copied)} of
      about {formatCount(Math.max(estimated, copied))}
    </>
  );
}
