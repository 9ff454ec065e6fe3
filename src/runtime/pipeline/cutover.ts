import type { CutoverRequest } from "../../domain/cutover.ts";
import { messageOf, type Problem } from "../../domain/errors.ts";
import type { RemoveOptions } from "../../domain/pipeline-flow.ts";
import type { Watch } from "../../domain/task.ts";
import type { CutoverReport, VerifyReport, VerifyRequest } from "../../domain/verification.ts";
import type { CutoverReply, CutoverResult, StoredCutoverReply, UnfreezeReply } from "../../protocol/status.ts";
import { refuse } from "../refusal.ts";
import { catchUp } from "./catch-up.ts";
import { command, waitUntilReleased } from "./commands.ts";
import type { Pipeline } from "./pipeline.ts";
import { callRun, requireActive } from "./run-calls.ts";
import { statusOf } from "./status.ts";

const UNWATCHED: Watch = { signal: new AbortController().signal, progressed() {} };
const NOTHING_TO_LOOK_AT = new Set<Problem["code"] | undefined>([
  "source.slot-lost",
  "source.binlog-purged",
  "destination.checkpoint-missing",
]);

export async function cutOver(
  pipeline: Pipeline,
  request: CutoverRequest,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<CutoverReply> {
  await pipeline.refresh();
  requireActive(pipeline, "cannot cut over");
  await catchUp(pipeline, timeoutMs, signal);
  const call = { kind: "cutover", ...request, timeoutMs } as const;
  const report = await callRun(pipeline, call, { signal, progressed() {} }).catch(async (error: unknown) => {
    // The owner may have died after it had stored the cutover. The next owner finishes it.
    await pipeline.refresh();
    const { cutOver: at, frozen, reverse } = pipeline.lifecycle.state.context;
    if (at === null || (request.freeze && !frozen) || (request.reverse && !reverse)) throw error;
    await callRun(pipeline, { kind: "closeCutover" }, UNWATCHED).catch(() => {});
    return storedReport(pipeline) ?? { sequences: [], warnings: [] };
  });
  await pipeline.lifecycle.refresh().catch(() => {});
  const status = await statusOf(pipeline);
  const reverse = status.migration?.reverse ?? null;
  return { ...status, ...resultOf(report), warnings: [...status.warnings, ...report.warnings], reverse };
}

export async function storedCutover(pipeline: Pipeline): Promise<StoredCutoverReply> {
  await pipeline.refresh();
  const [at, report] = [pipeline.lifecycle.cutOver, storedReport(pipeline)];
  return { cutOver: at === null ? null : new Date(at).toISOString(), result: report && resultOf(report) };
}

/** After a restore of the control database, the cutover in effect may be a later one than the log has. */
function storedReport({ lifecycle }: Pipeline): CutoverReport | null {
  const { cutoverReport: report } = lifecycle.state.context;
  return report?.at === lifecycle.cutOver ? report : null;
}

function resultOf({ sequences, warnings }: CutoverReport): CutoverResult {
  return { sequences, sequencesSet: sequences.filter(({ set }) => set.length > 0).length, warnings };
}

export async function unfreeze(pipeline: Pipeline): Promise<UnfreezeReply> {
  const { lifecycle, id, node } = pipeline;
  await pipeline.refresh();
  if (lifecycle.state.context.openCutover?.stored === false) {
    const fix = "Wait for it. If it is refused or interrupted, it lifts its freeze itself.";
    throw refuse("conflict", "pipeline.cutting-over", `the pipeline ${id} is cutting over.`, fix);
  }
  const lifted = await pipeline.flow.freezer.lift();
  await lifecycle.record({ type: "UNFROZEN" });
  if (lifted) node.log.info("source unfrozen", { pipeline: id });
  return { lifted };
}

/** Before a delete, which takes away the record of an open cutover and the watch on the old database. */
export async function settleBeforeDelete(pipeline: Pipeline, { force, finish }: RemoveOptions): Promise<void> {
  const { lifecycle } = pipeline;
  if (lifecycle.state.context.openCutover) {
    await command(pipeline, "STOP");
    const isStored = lifecycle.cutOver !== null;
    await callRun(pipeline, { kind: "closeCutover" }, UNWATCHED).catch((error: unknown) =>
      force || isStored ? null : Promise.reject(error),
    );
    await pipeline.refresh();
  }
  if (force || lifecycle.cutOver === null || !(finish || lifecycle.state.context.frozen)) return;
  // A delete that was interrupted may have taken the slot already.
  const look = await callRun(pipeline, { kind: "lateWrite" }, UNWATCHED).catch((error: unknown) =>
    NOTHING_TO_LOOK_AT.has((error as Partial<Problem>).code) ? null : Promise.reject(error),
  );
  if (!look?.warning || (look.wasKnown && !finish)) return;
  const { code, message, fix } = look.warning;
  throw refuse("conflict", code, message, `${fix} To delete the pipeline anyway, force the delete.`);
}

/** A repair travels in the stream. So this runs the pipeline for as long as it takes, and leaves it cut over. */
export async function repairByForce(pipeline: Pipeline, request: VerifyRequest, watch: Watch): Promise<VerifyReport> {
  const since = pipeline.lifecycle.cutOver ?? undefined;
  try {
    await command(pipeline, "START", { force: true, forRepair: since !== undefined });
    return await callRun(pipeline, { kind: "verify", ...request }, watch);
  } finally {
    // A start that was refused has left the cutover as it was.
    const { lifecycle } = pipeline;
    if (since !== undefined && (await lifecycle.record({ type: "CUT_OVER", since }, () => lifecycle.cutOver === null)))
      await completeCutover(pipeline);
  }
}

/** Waits until the run has stopped, and then has the destination note the cutover. */
async function completeCutover(pipeline: Pipeline): Promise<void> {
  await waitUntilReleased(pipeline);
  // The cutover is stored, so a failure here must not look like a refusal. The owner tries again by itself.
  await callRun(pipeline, { kind: "markCutover" }, UNWATCHED).catch((error: unknown) =>
    pipeline.node.log.warn(`the cutover is not yet noted in the destination: ${messageOf(error)}`, {
      pipeline: pipeline.id,
    }),
  );
}
