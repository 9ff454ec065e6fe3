import type { Finding } from "../../domain/errors.ts";
import type { AfterCutover } from "../../domain/pipeline-flow.ts";
import { orAborted } from "../../lib/signals.ts";
import { beingDeleted, refuse } from "../refusal.ts";
import type { Pipeline } from "./pipeline.ts";

/** Each look reads all of the log since the cutover. Looking may take this share of the time. */
const LOOK_SHARE = 0.05;
/** A repair that is still wanted reaches its run within this time, or gives up. */
const REPAIR_IDLE_MS = 70_000;

/** What the owner has found out about a pipeline that was cut over. It holds until an event or an edit is stored. */
interface Lookout {
  readonly key: string;
  marked: boolean;
  warning: Finding | null;
  /** When the last look ended. It is Infinity during a look. */
  endedAt: number;
  tookMs: number;
}

const lookouts = new WeakMap<Pipeline, Lookout>();
const repairsIdleSince = new WeakMap<Pipeline, number>();

/** Guards all that would write to the destination. */
export function requireNotCutOver({ id, lifecycle }: Pipeline, action: string, force = false): void {
  if (lifecycle.cutOver === null || force) return;
  throw refuse(
    "conflict",
    "pipeline.cut-over",
    `the pipeline ${id} was cut over at ${new Date(lifecycle.cutOver).toISOString()}, so ${action} could overwrite what the application has written to the new database.`,
    "Delete the pipeline if the migration is done. If the new database is not in use, force the request.",
  );
}

/** Does `work` in place of a run, on the owner. Returns null if the pipeline is not cut over by then. */
export function whileCutOver<Result>(
  pipeline: Pipeline,
  work: (flow: AfterCutover, epoch: number, signal: AbortSignal) => Promise<Result>,
): Promise<Result | null> {
  return pipeline.inPlaceOfRun(async (epoch, signal) => {
    if (pipeline.removing) throw beingDeleted(pipeline.id);
    if (pipeline.lifecycle.cutOver === null) return null;
    return orAborted(work(pipeline.flow.afterCutover, epoch, signal), signal);
  });
}

/** Notes the cutover in the destination, where it outlasts a restore of the control database. */
export function markCutover(pipeline: Pipeline): Promise<object | null> {
  return whileCutOver(pipeline, async (flow, epoch, signal) => {
    const lookout = lookoutOf(pipeline);
    await flow.mark(pipeline.lifecycle.cutOver!, epoch, signal);
    lookout.marked = true;
    return {};
  });
}

/** Looks for a write to the old database in the background, unless that was done within `maxAgeMs`. */
export function lookForLateWrites(pipeline: Pipeline, maxAgeMs: number): void {
  if (!watchesSource(pipeline) || !pipeline.lifecycle.owned || pipeline.removing) return;
  if (pipeline.lifecycle.state.context.openCutover) return;
  const lookout = lookoutOf(pipeline);
  const began = performance.now();
  if (lookout.warning || began - lookout.endedAt < Math.max(maxAgeMs, lookout.tookMs / LOOK_SHARE)) return;
  lookout.endedAt = Infinity;
  look(pipeline, lookout)
    .then(() => (lookout.tookMs = performance.now() - began))
    // The old server may be gone by now. The next look tries again.
    .catch(() => {})
    .finally(() => (lookout.endedAt = performance.now()));
}

/** Looks now, on the owner. `wasKnown` says that the status has had the warning already. */
export async function findLateWrite(pipeline: Pipeline): Promise<{ warning: Finding | null; wasKnown: boolean }> {
  if (!watchesSource(pipeline)) return { warning: null, wasKnown: false };
  const lookout = lookoutOf(pipeline);
  const wasKnown = lookout.warning !== null;
  if (!wasKnown) await look(pipeline, lookout);
  return { warning: lookout.warning, wasKnown };
}

/** Restores the cutover if the node that asked for a forced repair has died. The chart covers the owner's own death. */
export function endAbandonedRepair(pipeline: Pipeline): void {
  const { lifecycle } = pipeline;
  const { repairing, lastCutOver } = lifecycle.state.context;
  if (!repairing || !lifecycle.owned || pipeline.runCalls > 0) return void repairsIdleSince.delete(pipeline);
  if (!repairsIdleSince.has(pipeline)) repairsIdleSince.set(pipeline, performance.now());
  if (performance.now() - repairsIdleSince.get(pipeline)! < REPAIR_IDLE_MS) return;
  // After a failure, the next call tries again.
  lifecycle.record({ type: "CUT_OVER", since: lastCutOver }, () => lifecycle.state.context.repairing).catch(() => {});
}

export function cutoverWarnings(pipeline: Pipeline): Finding[] {
  const lateWrite = watchesSource(pipeline) ? lookoutOf(pipeline).warning : null;
  const unfinished = pipeline.lifecycle.state.context.openCutover && pipeline.statusCache.unfinishedCutover;
  return [...(lateWrite ? [lateWrite] : []), ...(unfinished ? [unfinished] : [])];
}

/** After the way back, the old database is the application's again. */
function watchesSource({ lifecycle }: Pipeline): boolean {
  return lifecycle.cutOver !== null && !lifecycle.state.context.returned;
}

async function look(pipeline: Pipeline, lookout: Lookout): Promise<void> {
  // A crash may have come between storing the cutover and noting it in the destination.
  if (!lookout.marked) await markCutover(pipeline);
  const warning = await whileCutOver(pipeline, (flow, epoch, signal) => flow.lateWrite(epoch, signal));
  lookout.warning = warning;
  if (warning) pipeline.node.log.warn(warning.message, { pipeline: pipeline.id, code: warning.code, fix: warning.fix });
}

function lookoutOf(pipeline: Pipeline): Lookout {
  const { sequence, revision } = pipeline.lifecycle.summary;
  const key = `${sequence} ${revision}`;
  if (lookouts.get(pipeline)?.key !== key)
    lookouts.set(pipeline, { key, marked: false, warning: null, endedAt: -Infinity, tookMs: 0 });
  return lookouts.get(pipeline)!;
}
