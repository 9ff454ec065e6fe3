import type { ChangeStream, LogSink } from "../../domain/change-stream.ts";
import type { Checkpoint } from "../../domain/checkpoint.ts";
import type { Cut } from "../../domain/cut.ts";
import { toFlowError } from "../../domain/errors.ts";
import type { ResyncRequest } from "../../domain/pipeline-flow.ts";
import { type LogPoint, splitPoint } from "../../domain/position.ts";
import type { SourceSession } from "../../domain/source.ts";
import { tableMatcher } from "../../domain/table-name.ts";
import type { Throttle } from "../throttle.ts";
import { untilNextBeatMs } from "./beat.ts";
import type { CapturedTable } from "./captured-table.ts";
import type { CapturedTables } from "./captured-tables.ts";
import { ChangeRecorder } from "./change-recorder.ts";
import { CopyEdges } from "./copy-edges.ts";
import { CopySlice } from "./copy-slice.ts";
import {
  CUT_RETRY_MS,
  cutIsDue,
  emptyFrameIsDue,
  pauseAfterFailedCut,
  sliceMs,
  THROTTLED_CUT_MS,
} from "./decisions.ts";
import { ForeignKeyWatch } from "./foreign-key-watch.ts";
import type { FrameSender } from "./frame-sender.ts";
import { reconcile } from "./reconcile.ts";
import type { CaptureRequests } from "./requests.ts";
import { StalledTables } from "./stalled-tables.ts";

export interface CaptureParts {
  readonly source: SourceSession;
  readonly stream: ChangeStream;
  readonly tables: CapturedTables;
  readonly sender: FrameSender;
  readonly requests: CaptureRequests;
  readonly throttle: Throttle;
  readonly signal: AbortSignal;
  readonly outline: LogSink["outline"];
  /** True while delivery looks for the transaction that a deferred constraint rejects. */
  readonly closesEveryTransaction: () => boolean;
  /** True while the run looks for the table that made an earlier run fail. */
  readonly readsByTable: () => boolean;
  /** Whether a table's copied rows are likely to be written as they are, if they come in binary form. */
  readonly deliversBinary: (tableId: string) => boolean;
}

/** Reads the source into the queue: the stream, and at each cut the catalog and a slice of the copies. */
export class Capture {
  readonly foreignKeys: ForeignKeyWatch;
  readonly #recorder: ChangeRecorder;
  readonly #edges: CopyEdges;
  /** The last resync request taken up. */
  #resync: number;
  /** The ordinal of the next row read at a cut. It is never reset, since an idle source can have two cuts at one point. */
  #cutOrdinal: number;
  readonly #stalled = new StalledTables<CapturedTable>();
  #lastCutAt = 0;
  #cutsPausedUntil = 0;
  #cutsFailingSince: number | null = null;
  /** The cut that is being taken was requested. A request that came after it was begun needs another. */
  #servesRequest = false;
  #lastCutPostponed = false;
  /** Set while a frame stays open until the next beat. */
  #beat: NodeJS.Timeout | undefined;
  #beatHasCome = false;
  #lastClosing: { readonly at: number; readonly point: LogPoint; readonly resync: number };

  constructor(
    checkpoint: Checkpoint,
    private readonly parts: CaptureParts,
  ) {
    const { stream, tables, sender, requests, outline, closesEveryTransaction } = parts;
    this.#resync = checkpoint.resync;
    // A copy begins at the ordinal before its first row, so no row has 0.
    this.#cutOrdinal = checkpoint.eventCount + 1;
    this.#edges = new CopyEdges(tables, sender);
    this.#lastClosing = { at: performance.now(), point: stream.point, resync: checkpoint.resync };
    const committed = (): void => {
      if (closesEveryTransaction() ? !sender.empty : sender.worthClosing) this.#closeFrame();
    };
    this.foreignKeys = new ForeignKeyWatch(tables, parts.source);
    this.#recorder = new ChangeRecorder(tables, this.foreignKeys, sender, requests, outline, committed, () =>
      this.#untilNextBeatMs(),
    );
  }

  async run(): Promise<never> {
    const { source, stream, sender, requests } = this.parts;
    for (;;) {
      await sender.credit.wait();
      if (this.foreignKeys.isStale) await this.foreignKeys.refresh();
      if (!stream.inTransaction) await this.#betweenTransactions();
      else if (this.#beatHasCome && !requests.interrupted) requests.interrupt();
      await stream.read(this.#recorder, source.streamLimit ?? null);
    }
  }

  /** For a pipeline that begins without a copy, and so without a cut. */
  async followWithoutCopy(): Promise<void> {
    const { source, stream, tables } = this.parts;
    const present = await source.tables();
    tables.check(present.map(({ shape }) => shape));
    await this.foreignKeys.refresh(present.map(({ shape }) => shape));
    for (const table of present) tables.add(table, false);
    stream.follow(present);
  }

  /** A table that an edit has left out gets no further change, not even from the backlog. */
  leaveOutUnselected(): void {
    const { source, tables } = this.parts;
    for (const table of tables.all()) if (source.chooses?.(table.source) === false) tables.leaveOut(table);
  }

  resync({ id, tables: patterns }: ResyncRequest): void {
    const { requests, tables } = this.parts;
    requests.betweenTransactions(() => {
      if (id <= this.#resync) return;
      this.#resync = id;
      const chosen = tableMatcher(patterns ?? ["*"]);
      for (const table of tables.all()) if (chosen(table.source.shape)) tables.resync(table);
    });
  }

  /** Sends a frame without changes after the current transaction, and tells its number. */
  sendEmptyFrame(sent: (frame: number) => void): void {
    this.parts.requests.betweenTransactions(() => {
      if (this.#hasUnsent()) this.#closeFrame();
      this.#closeFrame();
      sent(this.parts.sender.lastFrame);
    });
  }

  async #betweenTransactions(): Promise<void> {
    const { stream, tables, sender, requests } = this.parts;
    requests.resume();
    requests.applyTableEdits();
    if (stream.needsCut) requests.addCutRequest();
    if (this.#cutIsPending() || this.#cutIsDue()) await this.#cut();
    const { at, point } = this.#lastClosing;
    if (
      this.#hasUnsent()
        ? !this.#waitsForBeat()
        : emptyFrameIsDue(stream.point - point, performance.now() - at, stream.urgent)
    )
      await this.#closeAndWait();
    if (tables.awaitingCut.size === 0 && !this.#servesRequest) requests.queuedUpTo(stream.point, sender.lastFrame);
    // The stream gets a turn before the next cut, but must not wait for the log.
    if (!this.#cutIsPending() && this.#cutIsDue()) requests.interrupt();
  }

  #untilNextBeatMs(): number {
    const { stream, tables, requests, sender } = this.parts;
    const { at, resync } = this.#lastClosing;
    const pressing =
      requests.awaited || stream.urgent || tables.hasChanges || sender.worthClosing || resync !== this.#resync;
    return untilNextBeatMs({ sinceLastFrameMs: performance.now() - at, pressing });
  }

  /** Whether the frame stays open for now. If so, the stream is woken when its time has come. */
  #waitsForBeat(): boolean {
    const waitMs = this.#untilNextBeatMs();
    if (waitMs === 0) return false;
    this.#beat ??= setTimeout(() => {
      this.#beat = undefined;
      this.#beatHasCome = true;
      // An interrupt would leave what has arrived meanwhile unread, and so a whole beat late.
      this.parts.stream.wake();
    }, waitMs);
    return true;
  }

  #cutIsPending(): boolean {
    return this.parts.source.streamLimit !== undefined;
  }

  #cutIsDue(): boolean {
    const { requests, tables } = this.parts;
    const now = performance.now();
    return cutIsDue({
      paused: now < this.#cutsPausedUntil,
      requested: requests.needsCut,
      postponed: this.#lastCutPostponed,
      taskWaits: requests.taskWaits,
      stalledForMs: this.#stalled.forMs(tables.awaitingCut),
      tablesNeed: tables.needOfCut(),
      throttled: this.parts.throttle.waitMs > THROTTLED_CUT_MS,
      awaited: requests.awaited,
      sinceLastCutMs: now - this.#lastCutAt,
    });
  }

  async #cut(): Promise<void> {
    const { stream, tables, sender, requests, throttle, deliversBinary, signal } = this.parts;
    await this.#closeIfUnsent();
    const askedAt = performance.now();
    const cut = await this.#takeCut();
    if (!cut) return;
    this.#lastCutPostponed = cut.postponed !== undefined;
    if (cut.postponed) requests.addCutRequest();
    const copyForMs = sliceMs(performance.now() - askedAt);
    await this.#readUpTo(cut.point);

    sender.writer.moment(true, ...splitPoint(cut.point), cut.takenAt);
    const mayCommit = async (): Promise<void> => (sender.worthClosing ? this.#closeAndWait() : undefined);
    await reconcile(tables, cut, mayCommit, this.foreignKeys);
    stream.follow(tables.all().map((table) => table.source));
    await this.#closeIfUnsent();

    const closeFrame = (): Promise<void> => this.#closeAndWait();
    const slice = new CopySlice(
      cut,
      tables,
      sender,
      this.#edges,
      throttle,
      closeFrame,
      deliversBinary,
      this.#cutOrdinal,
      signal,
    );
    const unreadable = await slice.run(copyForMs, this.parts.readsByTable());
    this.#cutOrdinal = slice.nextOrdinal;
    this.#lastCutAt = performance.now();
    this.#stalled.note(unreadable, this.#lastCutAt);
    if (unreadable.size > 0) this.#cutsPausedUntil = this.#lastCutAt + CUT_RETRY_MS;
    await this.#closeIfUnsent();

    const task = tables.awaitingCut.size === 0 ? requests.takeCutTask() : undefined;
    if (!(await task?.(cut, sender.lastFrame))) await cut.close();
  }

  /** Null if the source cannot give one for now. */
  async #takeCut(): Promise<Cut | null> {
    const { source, requests } = this.parts;
    if (!this.#cutIsPending()) this.#servesRequest = requests.takeCutRequest();
    let pauseMs: number | null = CUT_RETRY_MS;
    try {
      const cut = await source.cut();
      this.#cutsFailingSince = null;
      if (cut) this.#servesRequest = false;
      if (cut || this.#cutIsPending()) return cut;
    } catch (error) {
      const failingForMs = performance.now() - (this.#cutsFailingSince ??= performance.now());
      pauseMs = pauseAfterFailedCut(toFlowError(error).code, failingForMs, Math.random());
      if (pauseMs === null) throw error;
    }
    if (this.#servesRequest) requests.addCutRequest();
    this.#servesRequest = false;
    this.#cutsPausedUntil = performance.now() + pauseMs;
    return null;
  }

  async #readUpTo(point: LogPoint): Promise<void> {
    const { stream, sender, requests } = this.parts;
    await sender.credit.wait();
    while (stream.inTransaction || stream.point < point) {
      requests.resume();
      await stream.read(this.#recorder, point);
      if (this.foreignKeys.isStale) await this.foreignKeys.refresh();
      if (!stream.inTransaction && !sender.empty) this.#closeFrame();
      await sender.credit.wait();
    }
  }

  #hasUnsent(): boolean {
    return !this.parts.sender.empty || this.parts.tables.hasChanges || this.#resync !== this.#lastClosing.resync;
  }

  async #closeIfUnsent(): Promise<void> {
    if (this.#hasUnsent()) await this.#closeAndWait();
  }

  async #closeAndWait(): Promise<void> {
    this.#closeFrame();
    await this.parts.sender.credit.wait();
  }

  /** Sends a closing frame: one that carries the offset, so that the destination may commit there. */
  #closeFrame(): void {
    const { stream, tables, sender } = this.parts;
    clearTimeout(this.#beat);
    this.#beat = undefined;
    this.#beatHasCome = false;
    sender.send({ offset: stream.offset(), resync: this.#resync, states: tables.takeChanges() });
    this.#lastClosing = { at: performance.now(), point: stream.point, resync: this.#resync };
  }
}
