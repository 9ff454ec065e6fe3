import { setTimeout as sleep } from "node:timers/promises";
import type { DeadLetterRequest, PendingDeadLetter } from "../../domain/dead-letter.ts";
import type { Progress, RunGauges, RunListener } from "../../domain/pipeline-flow.ts";
import type { StructureStage } from "../../domain/structure.ts";
import { withGrace } from "../../lib/signals.ts";
import { alignedDelay, onTick } from "../../lib/ticker.ts";
import { optimizeEagerly } from "../../lib/v8-tuning.ts";
import type { CapturedTables } from "../capture/captured-tables.ts";
import { applyEditedMappings } from "../capture/edited-mappings.ts";
import { adoptOutboxes } from "../capture/outboxes.ts";
import type { CaptureRequests } from "../capture/requests.ts";
import { lateRecords } from "../dead-letters/late-records.ts";
import {
  ABANDONED_GRACE_MS,
  type DeadLetterAccess,
  pendingDeadLetters,
  replayOrDiscard,
} from "../dead-letters/replay-or-discard.ts";
import { MAX_BATCH_TABLES } from "../delivery/batch-collector.ts";
import { LostRows } from "../merge/lost-rows.ts";
import type { FlowParts } from "../parts.ts";
import { carriesStructure } from "../structure/ends.ts";
import { StructureFollower } from "../structure/follower.ts";
import { assembleRun, type RunParts, type RunSessions } from "./assemble.ts";
import { Freshness } from "./freshness.ts";
import { QueueTrimmer } from "./queue-trimmer.ts";
import type { RecoveryState } from "./recovery-state.ts";
import { sampleOf, StageMeter } from "./stage.ts";
import { findStartingPoint } from "./starting-point.ts";

const POLL_MS = 1000;
/** Polling may take this share of the time, so a huge catalog is polled less often. */
const POLL_SHARE = 0.02;
const IDLE_COPY_MS = 30_000;

/** What verify needs of a run. After a cutover, one that delivers nothing stands in. */
export type VerifiedRun = Pick<
  ConnectedRun,
  "parts" | "tables" | "requests" | "catchUp" | "delivered" | "pendingDeadLetters"
>;

/** A run that has reached its servers and found its starting point. It keeps the run's parts working. */
export class ConnectedRun {
  readonly tables: CapturedTables;
  readonly requests: Pick<CaptureRequests, "atCleanCut" | "betweenTransactions">;
  /** Null unless the pipeline carries more than tables and their keys. */
  readonly structure: StructureFollower | null;
  readonly #freshness: Freshness;
  readonly #lostRows: LostRows | undefined;
  readonly #stage = new StageMeter();
  #resyncRequested = false;

  static async open(
    flow: FlowParts,
    sessions: RunSessions,
    recovery: RecoveryState,
    listener: RunListener,
  ): Promise<ConnectedRun> {
    const { source, destination } = sessions;
    const start = await findStartingPoint(source, destination.state, flow, recovery.logUnreadable);
    recovery.runConnected();
    const caughtUpAt = (await flow.store.loadOffset())?.progress.caughtUpAt;
    const run = assembleRun(flow, sessions, start, recovery, listener, caughtUpAt);
    if (start.checkpoint.frame === 0 && flow.definition.source.snapshot === "never" && !flow.source.logOnly)
      await run.capture.followWithoutCopy();
    run.capture.leaveOutUnselected();
    await adoptOutboxes(run.tables, source);
    await applyEditedMappings(run.tables, source, run.capture.foreignKeys);
    for (const request of start.requests) run.capture.resync(request);
    return new ConnectedRun(flow, sessions, run, listener);
  }

  private constructor(
    readonly parts: FlowParts,
    private readonly sessions: RunSessions,
    private readonly run: RunParts,
    listener: RunListener,
  ) {
    this.tables = run.tables;
    this.requests = run.requests;
    const { signal, destination } = sessions;
    const builder = carriesStructure(parts) ? destination.structure : undefined;
    const stageChanged = (stage: StructureStage): void => listener.stageChanged?.(stage);
    const drain = (): Promise<void> => this.#drain();
    this.structure = builder ? new StructureFollower({ flow: parts, builder, run, signal, drain, stageChanged }) : null;
    this.#lostRows = destination.tenants && new LostRows(destination.tenants, run);
    this.#freshness = new Freshness({
      ...sessions,
      run,
      store: sessions.destination.freshness,
      checkCatalog: () => this.#checkCatalog(),
      delivered: (frame) => this.delivered(frame),
    });
  }

  /** Ends only by failing. */
  async work(): Promise<void> {
    const { capture, collector, delivery, committer, reporter, progress, requests } = this.run;
    const { signal } = this.sessions;
    const trimmer = new QueueTrimmer(this.parts, this.sessions, this.run);
    reporter.connected();
    onTick(() => requests.interrupt(), signal);
    onTick(() => this.#stage.note(sampleOf(this.run), performance.now()), signal);
    await Promise.all([
      // A reverse pipeline has all its tables already, and the application waits for its first frame.
      this.structure?.run(progress.summary().tables.length === 0 && !this.parts.definition.reverses),
      this.#prepareForBacklog(),
      capture.run(),
      collector.collect(trimmer.frames(), progress.checkpoint.frame + 1),
      delivery.run(),
      committer.run(),
      this.run.retrier.run(),
      this.#lostRows?.run(signal),
      this.#pollCatalog(),
      trimmer.run(),
      this.#keepCopyRecent(),
      this.#freshness.run(),
      this.run.lag.reaching(Date.now(), this.#drain()).then(() => optimizeEagerly(signal)),
    ]);
  }

  /** Stores how far the run got. An orderly end also waits for a commit in flight, and closes the source's stream. */
  async leave(orderly: boolean): Promise<void> {
    const { delivery, committer, stream } = this.run;
    const halted = delivery.halt();
    if (orderly) await halted;
    committer.request();
    await committer.flush();
    if (orderly) await stream.close();
  }

  async catchUp(): Promise<void> {
    await this.#takeResyncRequests();
    await this.#drain();
    await this.run.committer.flush();
  }

  /** As `catchUp`, but suspended tables are tried again, except those that have failed since `askedAt`. */
  async catchUpWithSuspended(askedAt: number): Promise<void> {
    await this.catchUp();
    if (await this.run.retrier.tryNow(askedAt)) await this.catchUp();
    await this.structure?.catchUp();
    // Levelling may have copied tables again, and the control database must list their dead letters as they are now.
    await this.run.committer.flush();
  }

  /** Resolves once the destination has committed this frame. */
  delivered(frame: number): Promise<void> {
    return this.run.commits.until(() => this.run.progress.checkpoint.frame >= frame);
  }

  eventCount(): number {
    return this.run.progress.checkpoint.eventCount;
  }

  pendingDeadLetters(): Promise<PendingDeadLetter[]> {
    return pendingDeadLetters(this.#deadLetterAccess());
  }

  /** The work shares the run's connection. If it is abandoned while it waits for a lock, only `endRun` can free that. */
  replayOrDiscard(request: DeadLetterRequest, abandoned: AbortSignal, endRun: () => void): Promise<number[]> {
    const access = this.#deadLetterAccess();
    const inTurn: DeadLetterAccess["inTurn"] = (work) =>
      access.inTurn(() => withGrace(work, abandoned, ABANDONED_GRACE_MS, endRun));
    return replayOrDiscard({ ...access, inTurn }, this.parts.store, request);
  }

  resyncRequested(): void {
    this.#resyncRequested = true;
  }

  progress(): Progress {
    return { ...this.run.summary(), ...(this.structure && { stage: this.structure.stage }) };
  }

  gauges(): RunGauges {
    const { source, destination } = this.sessions;
    return {
      queueDepth: this.run.sender.credit.depth,
      lagMs: this.run.lag.lagMs(),
      waits: this.#stage.waits(performance.now()),
      warnings: [
        ...this.#freshness.warnings(),
        ...source.warnings(),
        ...this.tables.warnings(),
        ...destination.path.warnings(),
        ...this.run.deadLetters.floodWarnings(),
        ...(this.structure?.warnings() ?? []),
        ...(this.run.cascadeRows?.warnings() ?? []),
      ],
    };
  }

  /** While the source decodes a backlog's beginning, the destination has time to read its catalog. */
  async #prepareForBacklog(): Promise<void> {
    const { stream, tables, delivery, writer } = this.run;
    const shapes = tables.all().flatMap(({ plan, copy }) => (plan && copy.name === "streaming" ? plan.shape : []));
    if (stream.hasBacklog && shapes.length <= MAX_BATCH_TABLES)
      await delivery.betweenBatches(() => writer.lookUp(shapes));
  }

  #deadLetterAccess(): DeadLetterAccess {
    const { deadLetters, delivery } = this.run;
    const { destination, tap } = this.sessions;
    const publishLate = lateRecords(tap, destination.state, this.tables.planner);
    return { ...destination, deadLetters, publishLate, inTurn: (work) => delivery.betweenBatches(work) };
  }

  /** Resolves once all that the source has committed by now is delivered, and no cut or copy is outstanding. */
  async #drain(): Promise<void> {
    const askedAt = Date.now();
    await this.#lostRows?.look();
    await this.#checkCatalog();
    await this.delivered(await this.run.requests.whenQueued(await this.sessions.source.mark()));
    this.run.progress.caughtUp();
    this.run.lag.reachedEnd();
    this.run.reporter.caughtUp();
    await this.#freshness.proven(askedAt);
  }

  async #checkCatalog(): Promise<void> {
    if (await this.run.lag.asking(this.sessions.source.catalogChanged())) this.run.requests.requestCut();
    this.run.committer.noticeSelection();
  }

  async #pollCatalog(): Promise<never> {
    const { signal } = this.sessions;
    for (let tookMs = 0; ;) {
      await sleep(alignedDelay(Math.max(POLL_MS, Math.min(tookMs / POLL_SHARE, 10 * POLL_MS))), null, { signal });
      const began = performance.now();
      await this.#checkCatalog();
      tookMs = performance.now() - began;
      // Without the control database the run goes on, and asks again at the next poll.
      if (this.#resyncRequested) await this.#takeResyncRequests().catch(() => this.resyncRequested());
    }
  }

  /** An idle run commits nothing. After a crash, the offset's copy must still tell when it was last current. */
  async #keepCopyRecent(): Promise<never> {
    for (const { signal } = this.sessions; ; this.run.committer.request())
      await sleep(alignedDelay(IDLE_COPY_MS), null, { signal });
  }

  async #takeResyncRequests(): Promise<void> {
    this.#resyncRequested = false;
    const { capture, progress } = this.run;
    for (const request of await this.parts.store.resyncRequests(progress.checkpoint.resync)) capture.resync(request);
  }
}
