import type { pipelineMachine } from "../../../actors/pipeline.ts";
import type { AuditOutcome } from "../../control/audit-store.ts";
import { PipelineStore } from "../../control/pipeline-store.ts";
import type { PipelineSummary } from "../../control/pipeline-table.ts";
import type { CutoverRequest } from "../../domain/cutover.ts";
import { fenced } from "../../domain/destination-errors.ts";
import type { Finding } from "../../domain/errors.ts";
import type { PipelineFlow, Progress, Run, RunListener } from "../../domain/pipeline-flow.ts";
import type { PipelineDefinition, SyncSettings } from "../../domain/pipeline.ts";
import type { CutoverReport } from "../../domain/verification.ts";
import { Mutex } from "../../lib/mutex.ts";
import { succeedsWithin } from "../attempt.ts";
import { Jobs } from "../jobs.ts";
import type { Node } from "../node.ts";
import { type Refusal, startedMeanwhile } from "../refusal.ts";
import { Journal } from "./journal.ts";
import { Lifecycle } from "./lifecycle.ts";

const POLL_MS = 100;
const HAND_OVER_MS = 5000;

/** The part of what a run reports that becomes events. */
export type LifecycleListener = Omit<RunListener, "deadLettered">;

/** One pipeline's cutovers on this node. An attempt, and the undoing or finishing of one, take turns. */
export interface Cutovers {
  /** Does all of a cutover with this run. If it fails, it has undone its changes, or will. */
  attempt(
    run: Run,
    request: CutoverRequest & { readonly timeoutMs: number },
    signal: AbortSignal,
  ): Promise<CutoverReport>;
  /** Undoes or finishes the open cutover, if there is one. */
  close(): Promise<void>;
  /** Call it on the owner about once a second. It takes up what a crash or a failure has left. */
  watch(): void;
  /** Resolves once no attempt is under way. */
  idle(): Promise<void>;
}

/** The last known figures. The status shows them while fresh ones cannot be read. */
interface StatusCache {
  progress: Progress;
  deadLetters: number;
  retainedBytes: number;
  /** The warnings of the latest check. */
  warnings: readonly Finding[];
  audit: AuditOutcome | null;
  deadLettersByTable?: ReadonlyMap<string, number>;
  /** Why the open cutover could not yet be undone or finished. */
  unfinishedCutover?: Finding | undefined;
  /** Set during the check before a start, whose waits are named under it. */
  check?: AbortSignal | undefined;
  /** Since when each status has lacked the report of a run that should be there. */
  unreportedSince?: number | undefined;
}

/** One pipeline on this node, whichever node owns it. */
export class Pipeline {
  readonly id: string;
  readonly lifecycle: Lifecycle;
  readonly store: PipelineStore;
  readonly journal: Journal;
  readonly statusCache: StatusCache = {
    progress: { eventCount: 0, phase: "snapshot", tables: [] },
    deadLetters: 0,
    retainedBytes: 0,
    warnings: [],
    audit: null,
  };
  readonly jobs = new Jobs();
  readonly cutovers: Cutovers;
  /** True during a delete, when a start must be refused. */
  removing = false;
  /** How many calls its run is carrying out. */
  runCalls = 0;
  /** A new epoch shuts the last one out, so a run and other work on the destination draw theirs in turn. */
  readonly #epochs = new Mutex();
  readonly #waiters = new Set<() => void>();
  #flow: { readonly definition: PipelineDefinition; readonly flow: PipelineFlow } | null = null;
  #run: Run | null = null;
  #inPlaceOfRun: AbortController | null = null;
  #released: Promise<unknown> = Promise.resolve();
  #lastResync: number;
  #wasCutOver = false;

  constructor(
    readonly node: Node,
    summary: PipelineSummary,
    definition: PipelineDefinition,
    machineFor: (pipeline: Pipeline) => typeof pipelineMachine,
    /** Lists every pipeline of the cluster, this one included. */
    readonly all: () => Promise<Pipeline[]>,
    cutoversFor: (pipeline: Pipeline) => Cutovers,
  ) {
    this.id = summary.id;
    this.journal = new Journal(summary.id, node.log);
    this.cutovers = cutoversFor(this);
    this.#lastResync = summary.lastResync;
    this.store = new PipelineStore(node.database, { id: summary.id, instance: summary.instance });
    this.lifecycle = new Lifecycle(node, summary, definition, machineFor(this), () => this.#changed());
  }

  get settings(): SyncSettings {
    return { ...this.node.sync, ...this.lifecycle.definition.settings };
  }

  get flow(): PipelineFlow {
    const { definition, formerSources, summary } = this.lifecycle;
    if (this.#flow?.definition !== definition) {
      const identity = { id: summary.id, instance: summary.instance };
      const control = {
        revision: summary.revision,
        lastCutOver: () => this.lifecycle.state.context.lastCutOver,
        hadReverse: () => this.lifecycle.state.context.hadReverse,
      };
      const flow = this.node.createFlow({
        identity,
        definition,
        formerSources,
        control,
        settings: this.settings,
        store: this.store,
      });
      this.#flow = { definition, flow };
    }
    return this.#flow.flow;
  }

  get run(): Run | null {
    return this.#run;
  }

  /** The run is stopped when `signal` is aborted. */
  startRun(listener: LifecycleListener, signal: AbortSignal): Promise<void> {
    return this.#epochs.run(async () => {
      const epoch = await this.#nextEpoch();
      signal.throwIfAborted();
      const run: Run = this.flow.run(epoch, {
        ...listener,
        deadLettered: (tallies) => this.journal.deadLettered(tallies),
        ended: (error) => {
          this.journal.failed(error);
          queueMicrotask(() => this.#forget(run));
          listener.ended(error);
        },
      });
      this.#run = run;
      signal.addEventListener("abort", () => void this.stopRun(run));
      this.#changed();
    });
  }

  /** Gives `work` an epoch of its own, and keeps any run from starting meanwhile. Returns null if there is a run. */
  inPlaceOfRun<Result>(work: (epoch: number, signal: AbortSignal) => Promise<Result>): Promise<Result | null> {
    return this.#epochs.run(async () => {
      await this.#released;
      if (this.#run) return null;
      const { signal } = (this.#inPlaceOfRun = new AbortController());
      return work(await this.#nextEpoch(), signal);
    });
  }

  /** Resolves once the work that `inPlaceOfRun` began has ended. */
  async endWorkInPlaceOfRun(reason: Error): Promise<void> {
    this.#inPlaceOfRun?.abort(reason);
    await this.#epochs.run(() => {});
  }

  /** Resolves once no run of this node can write any more. */
  async stopRun(run = this.#run): Promise<void> {
    if (run && run === this.#run) {
      this.#forget(run);
      this.#released = Promise.all([this.#released, run.stop()]).then(() => this.#keepProgress(run));
    }
    await this.#released;
  }

  /** If the run does not stop in time, the next run's higher epoch keeps it from writing. */
  handOver(session: string): Promise<void> {
    return this.lifecycle.handOver(session, () => succeedsWithin(HAND_OVER_MS, this.stopRun()));
  }

  /** Releases the log that the source retains. No new run starts before that has ended. */
  releaseLog(): Promise<void> {
    const releasing = this.stopRun().then(() => this.flow.releaseLog());
    this.#released = releasing.catch(() => {});
    return releasing;
  }

  /**
   * Waits for `condition`, and returns false if `signal` is aborted first. With `poll`, a node that is not the owner
   * reads new events itself, without waiting for the heartbeat.
   */
  async until(condition: () => boolean, signal: AbortSignal, { poll = true } = {}): Promise<boolean> {
    while (!signal.aborted && !this.lifecycle.closed && !condition()) {
      const polling = poll && !this.lifecycle.owned;
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          this.#waiters.delete(wake);
          signal.removeEventListener("abort", wake);
          clearTimeout(timer);
          resolve();
        };
        const timer = polling ? setTimeout(() => void this.lifecycle.refresh().catch(wake), POLL_MS) : undefined;
        this.#waiters.add(wake);
        signal.addEventListener("abort", wake);
      });
    }
    if (this.lifecycle.closed) throw this.lifecycle.closed;
    return condition();
  }

  /** Reads what other nodes have stored. It fails while the control database is unavailable. */
  async refresh(): Promise<void> {
    await this.lifecycle.refresh();
    if (this.lifecycle.closed) throw this.lifecycle.closed;
  }

  async close(reason: Refusal): Promise<void> {
    this.lifecycle.close(reason);
    this.#inPlaceOfRun?.abort(reason);
    // A cutover that is under way lifts its freeze before the node goes.
    await Promise.all([this.stopRun(), this.jobs.cancelAll(), this.cutovers.idle()]);
  }

  #nextEpoch(): Promise<number> {
    return this.node.pipelines.nextEpoch(this.lifecycle.summary, this.node.lease.session);
  }

  #forget(run: Run): void {
    if (run !== this.#run) return;
    this.#run = null;
    this.#keepProgress(run);
    this.#changed();
  }

  #keepProgress(run: Run): void {
    this.statusCache.progress = run.progress() ?? this.statusCache.progress;
  }

  #changed(): void {
    const { lastResync } = this.lifecycle.summary;
    if (lastResync !== this.#lastResync) this.#run?.resyncRequested();
    this.#lastResync = lastResync;
    if (!this.lifecycle.owned) this.#inPlaceOfRun?.abort(fenced());
    // A forced start must not wait for a long verify.
    if (this.#wasCutOver && this.lifecycle.cutOver === null) this.#inPlaceOfRun?.abort(startedMeanwhile(this.id));
    this.#wasCutOver = this.lifecycle.cutOver !== null;
    for (const wake of this.#waiters) wake();
  }
}
