import type { ErrorCode } from "../../domain/error-catalogue.ts";
import { finding } from "../../domain/errors.ts";
import type { NamedWait } from "../../domain/waits.ts";
import type { RunParts } from "./assemble.ts";

/** With nothing moved for this long, a run counts as standing still. */
const STILL_MS = 3000;
/** A copy has pauses of its own, as while a cut reads a large catalog. */
const COPY_STILL_MS = 10_000;

/** What a run looks like at one moment. */
export interface RunSample {
  readonly copying: boolean;
  /** Grows whenever capture gets further with a copy. Null once it has read them all. */
  readonly copySteps: number | null;
  /** The source's stream: how far it is read, and whether that is inside a transaction. */
  readonly point: bigint;
  readonly inTransaction: boolean;
  /** The numbers of the last frame sent and the last one committed. */
  readonly sent: number;
  readonly committed: number;
  /** Capture has sent all that it has read, up to a point where the destination may commit. */
  readonly closed: boolean;
  readonly queueFull: boolean;
  /** The age of the oldest change that is read and not yet committed, by the source's clock. */
  readonly undeliveredMs: number;
  /** For how long the run has been trying to reach a point that the source's log had. */
  readonly overdueMs: number;
}

export function sampleOf({ progress, tables, stream, sender, lag }: RunParts): RunSample {
  return {
    copying: progress.phase === "snapshot",
    copySteps: tables.copies.steps,
    point: stream.point,
    inTransaction: stream.inTransaction,
    sent: sender.lastFrame,
    committed: progress.checkpoint.frame,
    closed: sender.empty,
    queueFull: !sender.credit.available,
    undeliveredMs: sender.lagMs(),
    overdueMs: lag.overdueMs(),
  };
}

/**
 * Tells from samples alone at which stage a run is held up, so that a wait which nothing else names still has a name.
 * It needs no call on the path of the rows. Times are those of the samples.
 */
export class StageMeter {
  #last: RunSample | null = null;
  /** The latest times at which each of these was so. */
  readonly #at = { moved: 0, copyRead: 0, delivering: 0, betweenTransactions: 0, idle: 0, streaming: 0, copied: 0 };

  note(sample: RunSample, now: number): void {
    const last = this.#last;
    const { copySteps, point, sent, committed, closed, queueFull } = sample;
    const isNew = last === null || committed !== last.committed;
    const sending = isNew || sent !== last.sent;
    // In the midst of a transaction or a copy no commit is due, and it is enough that frames are taken.
    if (isNew || sent === committed || (!closed && (sending || !queueFull))) this.#at.delivering = now;
    if (sending || (!sample.copying && point !== last.point)) this.#at.moved = now;
    // The other tables' changes keep frames moving, but bring a copy no further.
    if (copySteps === null || copySteps !== last?.copySteps || queueFull) this.#at.copyRead = now;
    if (!sample.inTransaction || point !== last?.point) this.#at.betweenTransactions = now;
    if (!last || sample.undeliveredMs === 0) this.#at.idle = now;
    if (!last || !sample.copying) this.#at.streaming = now;
    if (!last || sample.copying) this.#at.copied = now;
    this.#last = sample;
  }

  /** None while the run keeps up, and never more than one. */
  waits(now: number): NamedWait[] {
    if (!this.#last) return [];
    const { copying, queueFull, undeliveredMs, overdueMs } = this.#last;
    const { moved, copyRead, delivering, betweenTransactions, idle, streaming, copied } = this.#at;
    if (now - delivering >= STILL_MS) return named("writing", now - delivering);
    const stillMs = now - Math.min(moved, copyRead);
    if (copying) return stillMs >= COPY_STILL_MS ? named("copyStill", stillMs) : named("copying", now - streaming);
    if (now - betweenTransactions >= STILL_MS) return named("transaction", now - betweenTransactions);
    // A source whose clock is slow makes every change look old, so this counts only while changes keep waiting.
    // Likewise, the time that a copy took does not count against the stream.
    const behindMs = Math.min(Math.max(Math.min(undeliveredMs, now - idle), overdueMs), now - copied);
    if (behindMs === 0) return [];
    if (queueFull) return named("queueFull", behindMs);
    return named(now - moved >= STILL_MS ? "streamStill" : "backlog", behindMs);
  }
}

const LOOK_AT_DESTINATION = "Look at the destination's load, and at its indexes and triggers.";
const LOOK_AT_SOURCE = "Look at the other warnings, and at SyncFlow's sessions at the source.";

const STAGES = {
  writing: ["destination.slow", "waiting for the destination to take a batch.", LOOK_AT_DESTINATION],
  queueFull: [
    "pipeline.back-pressure",
    "the queue is full: the destination takes changes more slowly than they are read.",
    LOOK_AT_DESTINATION,
  ],
  copying: ["pipeline.copying", "copying tables.", "Wait for it."],
  copyStill: [
    "pipeline.waiting",
    "a copy is waiting for the source's snapshot or rows, or for the stream to reach that snapshot.",
    LOOK_AT_SOURCE,
  ],
  transaction: [
    "source.large-transaction",
    "reading one large transaction, which the destination commits only as a whole.",
    "Wait for it.",
  ],
  backlog: [
    "source.backlog",
    "working through a backlog in the source's log.",
    "Wait for it. If the lag keeps growing, the source writes faster than the pipeline can follow.",
  ],
  streamStill: [
    "pipeline.waiting",
    "waiting for the source to send the rest of its log, or a snapshot. It may be decoding a large transaction.",
    LOOK_AT_SOURCE,
  ],
} as const satisfies Record<string, readonly [ErrorCode, string, string]>;

function named(stage: keyof typeof STAGES, forMs: number): NamedWait[] {
  const [code, message, fix] = STAGES[stage];
  return [{ cause: finding("warning", code, null, message, fix), forMs: Math.round(forMs) }];
}
