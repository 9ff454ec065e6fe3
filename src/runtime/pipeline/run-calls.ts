import { ControlBehind } from "../../domain/control-behind.ts";
import { type Finding, FlowError } from "../../domain/errors.ts";
import type { Run } from "../../domain/pipeline-flow.ts";
import type { Watch } from "../../domain/task.ts";
import type { Bookmark, CutoverReport, VerifyReport, VerifyWatch } from "../../domain/verification.ts";
import { orAborted } from "../../lib/signals.ts";
import { callOwner } from "../cluster/call-owner.ts";
import type { RunCall } from "../cluster/peer-requests.ts";
import { refuse, startedMeanwhile } from "../refusal.ts";
import { findLateWrite, markCutover, requireNotCutOver, whileCutOver } from "./after-cutover.ts";
import { wrongStage } from "./commands.ts";
import { verifyAsStage } from "./migration.ts";
import type { Pipeline } from "./pipeline.ts";

/** How long a call waits for a run, through a start or an outage. */
const RUN_WITHIN_MS = 60_000;
/** After a call has failed, how long to wait and see whether the run's end was the cause. */
const RUN_END_WITHIN_MS = 1000;
/** If the run ends during a call, the call starts again on the next run, up to this many runs. */
const MAX_RUNS = 10;

interface RunResults {
  readonly verify: VerifyReport;
  readonly cutover: CutoverReport;
  readonly markCutover: object;
  readonly closeCutover: object;
  readonly lateWrite: { readonly warning: Finding | null; readonly wasKnown: boolean };
  readonly beginAtLogEnd: object;
  readonly deadLetters: number[];
}

/** Carries the call out on whichever node owns the pipeline, and begins again if it moves. */
export async function callRun<Call extends RunCall>(
  pipeline: Pipeline,
  call: Call,
  watch: Watch,
): Promise<RunResults[Call["kind"]]> {
  await pipeline.refresh();
  for (;;) {
    const result = (await callOwnRun(pipeline, call, watch)) ?? (await callOwner(pipeline, call, watch));
    if (result) return result as RunResults[Call["kind"]];
  }
}

/** Returns null if another node owns the pipeline. */
export async function callOwnRun(pipeline: Pipeline, call: RunCall, watch: Watch): Promise<object | null> {
  const resuming = keepingBookmark(watch);
  for (let runs = 1; ; runs++) {
    if (!(await waitUntilPossible(pipeline, call, watch.signal))) return null;
    let run: Run | null = null;
    pipeline.runCalls++;
    try {
      if (call.kind === "verify" && call.repair) requireNotCutOver(pipeline, "a repair");
      const result = await callWithoutRun(pipeline, call, watch);
      if (result) return result;
      run = pipeline.run;
      if (run && call.kind === "verify") return await verifyAsStage(pipeline, run, call, resuming);
      if (run && call.kind === "cutover") return await pipeline.cutovers.attempt(run, call, watch.signal);
      if (run && call.kind === "deadLetters") return await run.replayOrDiscard(call, watch.signal);
    } catch (error) {
      if (error instanceof ControlBehind) throw refuse("conflict", error.code, error.message, error.fix);
      if (!run || !(error instanceof FlowError) || watch.signal.aborted) throw error;
      const grace = AbortSignal.timeout(error.kind === "fatal" ? 0 : RUN_END_WITHIN_MS);
      const ended = await pipeline.until(() => pipeline.run !== run, grace);
      if (!ended || runs >= MAX_RUNS) throw asConflict(error);
    } finally {
      pipeline.runCalls--;
    }
  }
}

/** Returns null if the call is for a run. */
async function callWithoutRun(pipeline: Pipeline, call: RunCall, watch: Watch): Promise<object | null> {
  if (needsRun(pipeline, call)) return null;
  if (call.kind === "deadLetters")
    return pipeline.inPlaceOfRun((epoch, signal) => {
      if (call.action === "replay") requireNotCutOver(pipeline, "replaying dead letters", call.force);
      return pipeline.flow.replayOrDiscard(call, epoch, signal, watch.signal);
    });
  if (call.kind === "closeCutover") return pipeline.cutovers.close().then(() => ({}));
  if (call.kind === "lateWrite") return findLateWrite(pipeline);
  if (call.kind === "beginAtLogEnd") {
    const begun = await pipeline.inPlaceOfRun((epoch, signal) => {
      const either = AbortSignal.any([signal, watch.signal]);
      return orAborted(pipeline.flow.beginAtLogEnd(epoch, either), either).then(() => ({}));
    });
    if (!begun) throw startedMeanwhile(pipeline.id);
    return begun;
  }
  if (call.kind !== "verify") return (await markCutover(pipeline)) ?? {};
  const verifying = whileCutOver(pipeline, (flow, epoch, signal) =>
    flow.verify(call, epoch, { ...watch, signal: AbortSignal.any([signal, watch.signal]) }),
  );
  return orAborted(verifying, watch.signal);
}

function needsRun({ lifecycle }: Pipeline, { kind }: RunCall): boolean {
  return kind === "cutover" || (kind === "verify" && lifecycle.cutOver === null);
}

/** Lets a verify go on in the next run from where it was when its run ended. */
function keepingBookmark(watch: Watch): VerifyWatch {
  const kept = { ...watch, bookmark: {}, sliceEnded: async (bookmark: Bookmark) => void (kept.bookmark = bookmark) };
  return kept;
}

/** Turns an error that the pipeline's own state caused, and not a server, into a conflict (HTTP 409). */
export function asConflict(error: unknown): unknown {
  if (!(error instanceof FlowError) || error.side !== "pipeline" || error.kind !== "fatal") return error;
  return refuse("conflict", error.code, error.message, error.fix);
}

/** Fails unless the pipeline is starting or running. */
export function requireActive(pipeline: Pipeline, consequence: string): void {
  if (!pipeline.lifecycle.active) throw wrongStage(pipeline, consequence);
}

const CONSEQUENCES = {
  verify: "cannot be verified",
  cutover: "cannot cut over",
  markCutover: "cannot note its cutover",
  closeCutover: "cannot undo or finish its cutover",
  lateWrite: "cannot look at its old database",
  beginAtLogEnd: "cannot take its place in the log",
  deadLetters: "cannot work on its dead letters",
};

/** Waits for a connected run or, if the call can do without one, for there to be none. False if another node owns the pipeline. */
async function waitUntilPossible(pipeline: Pipeline, call: RunCall, signal: AbortSignal): Promise<boolean> {
  const { lifecycle, id, node } = pipeline;
  const consequence = CONSEQUENCES[call.kind];
  const elsewhere = (): boolean => lifecycle.summary.owner !== null && lifecycle.summary.owner !== node.lease.session;
  const possible = (): boolean =>
    pipeline.run && call.kind !== "closeCutover"
      ? pipeline.run.progress() !== null
      : !needsRun(pipeline, call) && lifecycle.owned;
  const deadline = AbortSignal.timeout(RUN_WITHIN_MS);
  while (!possible() && (lifecycle.active || !needsRun(pipeline, call)) && !elsewhere() && !deadline.aborted) {
    signal.throwIfAborted();
    await pipeline.until(possible, AbortSignal.timeout(100));
  }
  if (needsRun(pipeline, call)) requireActive(pipeline, consequence);
  if (possible() || elsewhere()) return possible();
  const { error } = lifecycle.state.context;
  const message = `the pipeline ${id} has no connection and ${consequence}${error ? `: ${error.message}` : "."}`;
  throw refuse("timed-out", "pipeline.not-connected", message, error?.fix ?? "Ask again once it runs.");
}
