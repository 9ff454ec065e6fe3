// The owner carries a cutover out. It stores CUTOVER_BEGUN before it changes anything, so whoever owns the pipeline
// afterwards knows what is left to do: before CUT_OVER, to undo it, and after that, to finish it.

import type { OpenCutover } from "../../../actors/setup.ts";
import type { CutoverRequest, PreparedCutover } from "../../domain/cutover.ts";
import { type Finding, messageOf, type Problem } from "../../domain/errors.ts";
import type { Run } from "../../domain/pipeline-flow.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import type { CutoverReport } from "../../domain/verification.ts";
import { crashPoint } from "../../flow/crash-point.ts";
import { Mutex } from "../../lib/mutex.ts";
import { formatDuration } from "../../lib/units.ts";
import { withoutPasswords } from "../log.ts";
import { refuse } from "../refusal.ts";
import { markCutover } from "./after-cutover.ts";
import { waitUntilReleased, wrongStage } from "./commands.ts";
import { phaseOf } from "./migration.ts";
import type { Cutovers, Pipeline } from "./pipeline.ts";
import { beginAtLogEnd, noteReturn, planReverse, removeReverse, startReverse } from "./reverse.ts";
import { requireActive } from "./run-calls.ts";

const RETRY_MS = 3000;
const FACTS_STORED_MS = 2000;

type Request = CutoverRequest & { readonly timeoutMs: number };

export class OwnerCutovers implements Cutovers {
  readonly #turns = new Mutex();
  /** When `watch` last failed to close one. It is Infinity while a try is waiting or under way. */
  #triedAt = -Infinity;

  constructor(
    private readonly pipeline: Pipeline,
    private readonly create: (definition: PipelineDefinition) => Promise<Pipeline>,
  ) {}

  attempt(run: Run, request: Request, signal: AbortSignal): Promise<CutoverReport> {
    const { pipeline } = this;
    return this.#turns.run(async () => {
      await close(pipeline);
      requireActive(pipeline, "cannot cut over");
      const wayBack = await run.checkCutover(request, signal);
      if (request.freeze) await pipeline.flow.freezer.check(request);
      const reverse = wayBack && (await planReverse(pipeline, wayBack, signal));
      const open = await begin(pipeline, run, request, reverse);
      const { report, eventCount } = await store(pipeline, open, async () =>
        prepare(pipeline, run, request, reverse && (await this.create(reverse)), signal),
      );
      crashPoint("cutover-stored");
      pipeline.node.log.info("pipeline cut over", { pipeline: pipeline.id, sequences: report.sequences.length });
      // The cutover is stored, so a failure here must not look like a refusal. The status has it, and `watch` tries again.
      await close(pipeline, eventCount).catch(() => {});
      return report;
    });
  }

  close(): Promise<void> {
    return this.#turns.run(async () => {
      // A CUT_OVER whose reply was lost is in the log, and nowhere else.
      await this.pipeline.refresh();
      await close(this.pipeline);
    });
  }

  watch(): void {
    if (!this.pipeline.lifecycle.state.context.openCutover || performance.now() - this.#triedAt < RETRY_MS) return;
    this.#triedAt = Infinity;
    this.close().then(
      () => (this.#triedAt = -Infinity),
      () => (this.#triedAt = performance.now()),
    );
  }

  idle(): Promise<void> {
    return this.#turns.run(() => {});
  }
}

async function begin(
  pipeline: Pipeline,
  run: Run,
  request: Request,
  reverse: PipelineDefinition | null,
): Promise<OpenCutover> {
  const { lifecycle } = pipeline;
  const begun = { type: "CUTOVER_BEGUN", freeze: request.freeze ?? false, reverse: reverse?.id ?? null } as const;
  // The chart may not have heard yet that the run is connected.
  await pipeline.until(() => lifecycle.accepts(begun), AbortSignal.timeout(FACTS_STORED_MS));
  if (!(await lifecycle.record(begun, () => lifecycle.owned && pipeline.run === run))) throw interrupted(pipeline);
  return lifecycle.state.context.openCutover!;
}

async function prepare(
  pipeline: Pipeline,
  run: Run,
  request: Request,
  reverse: Pipeline | null,
  abandoned: AbortSignal,
): Promise<PreparedCutover> {
  const { timeoutMs, freeze } = request;
  if (reverse)
    await within(timeoutMs, "making the reverse pipeline's slot", abandoned, (signal) =>
      beginAtLogEnd(reverse, signal),
    );
  const rest = (signal: AbortSignal): Promise<PreparedCutover> =>
    run.prepareCutover(request, async () => reverse && beginAtLogEnd(reverse, signal), signal);
  if (!freeze) return rest(abandoned);

  await within(timeoutMs, "catching up", abandoned, (signal) => run.catchUp(signal));
  abandoned.throwIfAborted();
  await pipeline.flow.freezer.freeze(request);
  crashPoint("cutover-frozen");
  return within(timeoutMs, "the work under the freeze", abandoned, rest);
}

/** Stores CUT_OVER after `work`, or else undoes the cutover. */
async function store(
  pipeline: Pipeline,
  open: OpenCutover,
  work: () => Promise<PreparedCutover>,
): Promise<PreparedCutover> {
  const { lifecycle } = pipeline;
  const isOurs = (): boolean => lifecycle.owned && lifecycle.state.context.openCutover?.begunAt === open.begunAt;
  let mayBeStored = false;
  try {
    const prepared = await work();
    crashPoint("cutover-prepared");
    mayBeStored = true;
    const event = { type: "CUT_OVER", report: prepared.report } as const;
    if (await lifecycle.record(event, () => lifecycle.active && isOurs())) return prepared;
    throw interrupted(pipeline);
  } catch (error) {
    // The application must not wait for the control database, unless only that can tell whether the cutover is stored.
    if (mayBeStored) await lifecycle.refresh();
    const { openCutover, frozen } = lifecycle.state.context;
    if (isOurs()) await close(pipeline).catch(() => {});
    // The next owner may have undone the cutover before this node froze the source.
    else if (open.freeze && !frozen && (openCutover ?? open).begunAt === open.begunAt)
      await pipeline.flow.freezer.lift();
    throw error;
  }
}

async function close(pipeline: Pipeline, eventCount?: number): Promise<void> {
  const { lifecycle, statusCache, node } = pipeline;
  const open = lifecycle.state.context.openCutover;
  if (!open || !lifecycle.owned) return;
  try {
    await (open.stored ? finish(pipeline, open, eventCount) : undo(pipeline, open));
    statusCache.unfinishedCutover = undefined;
  } catch (error) {
    const warning = unfinished(open, error);
    if (warning.message !== statusCache.unfinishedCutover?.message)
      node.log.warn(warning.message, { pipeline: pipeline.id, code: warning.code, fix: warning.fix });
    statusCache.unfinishedCutover = warning;
    throw error;
  }
}

async function undo(pipeline: Pipeline, { freeze, reverse }: OpenCutover): Promise<void> {
  const { lifecycle } = pipeline;
  // An earlier cutover's freeze is not this one's to lift.
  if (freeze && !lifecycle.state.context.frozen) await pipeline.flow.freezer.lift();
  if (reverse) await removeReverse(pipeline);
  await lifecycle.record({ type: "CUTOVER_UNDONE", phase: phaseOf(pipeline) }, () => lifecycle.owned);
}

/** `eventCount` is known only to the attempt itself, which has not replied yet. */
async function finish(pipeline: Pipeline, { reverse }: OpenCutover, eventCount: number | undefined): Promise<void> {
  const { lifecycle, statusCache } = pipeline;
  await waitUntilReleased(pipeline);
  const deliveredLate = eventCount !== undefined && statusCache.progress.eventCount !== eventCount;
  const steps = await Promise.allSettled([
    markCutover(pipeline),
    pipeline.flow.afterCutover.unfreezeDestination().then(() => noteReturn(pipeline)),
    reverse && startReverse(pipeline, deliveredLate),
  ]);
  for (const step of steps) if (step.status === "rejected") throw step.reason;
  await lifecycle.record({ type: "CUTOVER_FINISHED" }, () => lifecycle.owned);
}

async function within<Result>(
  timeoutMs: number,
  what: string,
  abandoned: AbortSignal,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const deadline = new AbortController();
  const message = `the cutover was given up: ${what} took over ${formatDuration(timeoutMs)}.`;
  const fix = "Look for a long transaction on either server, or ask again with a longer timeout.";
  const timer = setTimeout(
    () => deadline.abort(refuse("timed-out", "pipeline.not-caught-up", message, fix)),
    timeoutMs,
  );
  try {
    return await work(AbortSignal.any([abandoned, deadline.signal]));
  } finally {
    clearTimeout(timer);
  }
}

function interrupted(pipeline: Pipeline): Error {
  if (!pipeline.lifecycle.active) return wrongStage(pipeline, "cannot cut over");
  const message = `the pipeline ${pipeline.id} lost its connections or moved to another node during the cutover.`;
  return refuse("timed-out", "pipeline.not-connected", message, "Cut over again.");
}

function unfinished({ stored }: OpenCutover, error: unknown): Finding {
  const state = stored ? "the cutover is stored, but not finished" : "a cutover that failed is not yet undone";
  const { fix = "" } = error as Partial<Problem>;
  return {
    level: "warning",
    code: "pipeline.cutover-unfinished",
    table: null,
    message: withoutPasswords(`${state}: ${messageOf(error)}`),
    fix: withoutPasswords(
      `${fix} SyncFlow keeps trying.${stored ? " Move the application once this warning is gone." : ""}`.trim(),
    ),
  };
}
