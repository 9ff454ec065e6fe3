import type { Run } from "../../domain/pipeline-flow.ts";
import { formatDuration } from "../../lib/units.ts";
import { refuse } from "../refusal.ts";
import { wrongStage } from "./commands.ts";
import type { Pipeline } from "./pipeline.ts";
import { progressOf } from "./status.ts";

const FACTS_STORED_MS = 1000;
const REQUESTED_CATCH_UP_MS = 60_000;

const answering = new WeakSet<Pipeline>();

/**
 * Waits until the pipeline has caught up, through starts, outages and takeovers. `abandoned` ends the wait early.
 * Suspended tables are tried again, and it is refused if one remains.
 */
export async function catchUp(pipeline: Pipeline, timeoutMs: number, abandoned?: AbortSignal): Promise<void> {
  await waitForRun(pipeline, timeoutMs, abandoned);
  const [first, ...others] = (await progressOf(pipeline)).suspended ?? [];
  if (!first) return;
  const more = others.length > 0 ? ` (and ${others.length} more: see the status)` : "";
  throw refuse("conflict", "pipeline.table-suspended", first.message + more, first.fix);
}

async function waitForRun(pipeline: Pipeline, timeoutMs: number, abandoned?: AbortSignal): Promise<void> {
  const { lifecycle } = pipeline;
  const askedAt = Date.now();
  // Another node may have stored a command or a resync a moment ago.
  if (pipeline.node.database.reachable) await lifecycle.refresh().catch(() => {});
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(), timeoutMs);
  const signal = abandoned ? AbortSignal.any([deadline.signal, abandoned]) : deadline.signal;
  try {
    while (!(await (lifecycle.owned ? catchUpHere(pipeline, signal, askedAt) : askOwner(pipeline, signal)))) {
      if (!lifecycle.active) throw wrongStage(pipeline, "cannot catch up");
      if (signal.aborted) throw timedOut(pipeline, timeoutMs);
    }
  } finally {
    clearTimeout(timer);
  }
  // The run's last facts may not be stored yet. Wait for them, so that the status which follows shows them.
  await pipeline.until(() => isConnectedWithoutError(pipeline), AbortSignal.timeout(FACTS_STORED_MS));
}

/** On the owner, carries out the catch-ups that other nodes have requested. */
export function answerCatchUps(pipeline: Pipeline): void {
  const { summary } = pipeline.lifecycle;
  if (summary.catchUpsAsked <= summary.catchUpsDone || !pipeline.lifecycle.active || answering.has(pipeline)) return;
  answering.add(pipeline);
  waitForRun(pipeline, REQUESTED_CATCH_UP_MS)
    .then(() => pipeline.node.pipelines.answerCatchUp(summary, summary.catchUpsAsked))
    // The request stays open, and the next heartbeat tries again.
    .catch(() => {})
    .finally(() => answering.delete(pipeline));
}

async function catchUpHere(pipeline: Pipeline, signal: AbortSignal, askedAt: number): Promise<boolean> {
  const stoppedOrMoved = (): boolean => !pipeline.lifecycle.active || !pipeline.lifecycle.owned;
  await pipeline.until(() => pipeline.run !== null || stoppedOrMoved(), signal);
  const run: Run | null = pipeline.run;
  if (run === null || stoppedOrMoved()) return false;
  try {
    await run.catchUp(signal, askedAt);
    return true;
  } catch {
    await pipeline.until(() => pipeline.run !== run || signal.aborted, AbortSignal.timeout(FACTS_STORED_MS));
    return false;
  }
}

async function askOwner(pipeline: Pipeline, signal: AbortSignal): Promise<boolean> {
  const { lifecycle, node } = pipeline;
  if (!pipeline.lifecycle.active) return false;
  const asked = await node.pipelines.askCatchUp(lifecycle.summary);
  node.peers.announce();
  const answered = (): boolean => lifecycle.summary.catchUpsDone >= asked;
  await pipeline.until(() => answered() || lifecycle.owned || !pipeline.lifecycle.active, signal);
  return answered();
}

function isConnectedWithoutError({ lifecycle: { state } }: Pipeline): boolean {
  return state.context.error === null && !state.matches({ running: { capture: { live: "connecting" } } });
}

function timedOut({ id, lifecycle }: Pipeline, timeoutMs: number): Error {
  const { error } = lifecycle.state.context;
  return refuse(
    "timed-out",
    "pipeline.not-caught-up",
    `the pipeline ${id} has not caught up within ${formatDuration(timeoutMs)}${error ? `: ${error.message}` : "."}`,
    error?.fix ?? "The pipeline keeps running. Ask again, with a longer timeout.",
  );
}
