import type { VNode } from "preact";
import { counted, formatCount } from "../../lib/counts.ts";
import type { CutoverResult, LiveStatus } from "../../protocol/status.ts";
import { Grid } from "../parts/controls.tsx";
import { formatTime } from "../parts/format.ts";
import { Failed, Findings, Loading } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useLoaded } from "../state/requests.ts";
import { useDashboard } from "../state/store.ts";

/** The service stores the result with the cutover, so it is the same for every visitor, and after a restart. */
export function Result({ status }: { readonly status: LiveStatus }): VNode {
  const { pipelineId: id, cutOver } = status;
  const { value, failure } = useLoaded((signal) => client.cutoverResult(id, { signal }), [id, cutOver]);
  return (
    <section class="card" aria-label="Cutover">
      <h2>Cut over at {formatTime(cutOver!)}</h2>
      <Failed failure={failure} />
      {!value && !failure && <Loading />}
      {value && !value.result && <p class="quiet">No result is stored with this cutover.</p>}
      {value?.result && <Outcome {...value.result} />}
      <h3>What to do next</h3>
      <NextSteps status={status} />
    </section>
  );
}

function Outcome({ sequences, sequencesSet, warnings }: CutoverResult): VNode {
  const areAllSet = sequencesSet === sequences.length;
  const missing = warnings.filter(({ code }) => code === "destination.sequence-missing");
  const others = warnings.filter((warning) => !missing.includes(warning));
  return (
    <>
      <p class={`notice ${!areAllSet ? "error" : others.length > 0 ? "warning" : "good"}`} role="status">
        <b>
          {sequences.length > 0
            ? `${formatCount(sequencesSet)} of ${counted(sequences.length, "sequence")} set.`
            : "The source has no sequences to set."}
        </b>{" "}
        {others.length > 0 && areAllSet && "Read the warnings below before you move the application."}
        {!areAllSet && `An insert that relies on a missing sequence fails. ${missing[0]?.fix ?? ""}`}
      </p>
      {sequences.length > 0 && (
        <details open={!areAllSet} class="stacked">
          <summary>Sequences</summary>
          <Grid columns={["Sequence", "Last value", "Set in the destination"]}>
            {sequences.map(({ source, lastValue, set }) => (
              <tr>
                <th scope="row">
                  <code>{source}</code>
                </th>
                <td data-label="Last value">{lastValue ?? "never used"}</td>
                <td data-label="Set in the destination" class="wraps">
                  {set.length > 0 ? <code>{set.join(", ")}</code> : <span class="bad">none</span>}
                </td>
              </tr>
            ))}
          </Grid>
        </details>
      )}
      <Findings findings={others} />
    </>
  );
}

function NextSteps({ status: { pipelineId: id, migration } }: { readonly status: LiveStatus }): VNode {
  // The reverse pipeline may have been deleted since.
  const reverse = useDashboard().latest?.items.find(({ pipelineId }) => pipelineId === migration?.reverse)?.pipelineId;
  if (migration?.stage === "cutting-over")
    return <p class="notice warning">The cutover is stored, but not finished. Do not move the application yet.</p>;
  const hasReturned = migration?.stage === "returned";
  return (
    <ol>
      <li>
        {hasReturned
          ? "The way back was taken, so the application belongs at this pipeline's source again."
          : "Deal with any warning above. Then point the application at the new database, which is this pipeline's destination."}
      </li>
      {!hasReturned && !migration?.frozen && (
        <li>The old database is not frozen. Keep every program from writing there: such a write is not delivered.</li>
      )}
      {reverse && !hasReturned && (
        <li>
          The way back is the pipeline <a href={`/pipelines/${reverse}/migration`}>{reverse}</a>. To return to the old
          database, cut that one over with a freeze.
        </li>
      )}
      <li>
        When you are sure, <a href={`/pipelines/${id}/manage`}>delete this pipeline</a>
        {reverse && " and its reverse"}. Until then the source may keep its log for it.
      </li>
    </ol>
  );
}
