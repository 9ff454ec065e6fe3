import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { StructureItem, StructureReport } from "../../domain/structure.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import type { StatusReply } from "../../protocol/status.ts";
import { Badge } from "../parts/badges.tsx";
import { formatTime } from "../parts/format.ts";
import { Failed } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useLoaded } from "../state/requests.ts";
import type { Label } from "../status/health.ts";

const PAGE = 50;

/** In the order in which they are listed. */
const STATES: Readonly<Record<StructureItem["state"], Label>> = {
  missing: { word: "missing", tone: "error" },
  different: { word: "different", tone: "warning" },
  extra: { word: "only in the destination", tone: "busy" },
  "not-carried": { word: "not carried", tone: "neutral" },
};

/** A comparison reads both catalogs whole, so it is repeated only on request, or when the migration has moved on. */
export function Structure({
  status,
  comparedAgain,
}: Readonly<{ status: StatusReply; comparedAgain: () => void }>): VNode {
  const { pipelineId: id, phase, cutOver, migration } = status;
  const [round, setRound] = useState(0);
  const compare = async (signal: AbortSignal) => ({
    at: new Date().toISOString(),
    report: await client.structure(id, { signal }),
  });
  const stage = migration?.stage ?? "following";
  const isBuilt = ["following", "verifying", "cutting-over", "cut-over", "returned"].includes(stage);
  const { value, failure } = useLoaded(compare, [id, round, phase, isBuilt, cutOver]);
  return (
    <section class="card" aria-label="Structure">
      <div class="bar">
        <h2>Structure</h2>
        <span class="quiet" role="status">
          {value ? `compared at ${formatTime(value.at)}` : !failure && "comparing the two ends…"}
        </span>
        <button class="last" onClick={() => (setRound(round + 1), comparedAgain())}>
          Compare again
        </button>
      </div>
      <Failed failure={failure} />
      {value && !isBuilt && <p class="quiet">The migration has not built all of the structure yet.</p>}
      {value && <Differences {...value.report} />}
    </section>
  );
}

function Differences({ ok, items, script }: StructureReport): VNode {
  const [shown, setShown] = useState(PAGE);
  const sorted = Object.keys(STATES).flatMap((state) => items.filter((item) => item.state === state));
  const notCarried = items.filter(({ state }) => state === "not-carried").length;
  return (
    <>
      <p class={`notice ${!ok ? "warning" : notCarried > 0 ? "neutral" : "good"}`}>
        {ok ? "The destination has all that SyncFlow carries." : `${counted(items.length - notCarried, "difference")}.`}
        {notCarried > 0 && ` SyncFlow leaves ${counted(notCarried, "object")} to you.`}
      </p>
      {items.length > 0 && (
        <div class="differences">
          {sorted.slice(0, shown).map(({ kind, name, state, sql }) => (
            <details>
              <summary>
                <Badge {...STATES[state]} /> {kind} <code>{name}</code>
              </summary>
              <pre>{sql}</pre>
            </details>
          ))}
          {items.length > shown && (
            <button onClick={() => setShown(shown + PAGE)}>Show more ({formatCount(items.length - shown)} left)</button>
          )}
          <details>
            <summary>All statements, in an order that works</summary>
            <textarea readOnly rows={12} aria-label="All statements" value={script} />
          </details>
        </div>
      )}
    </>
  );
}
