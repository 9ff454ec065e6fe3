import { setTimeout as sleep } from "node:timers/promises";
import { FlowError } from "../../domain/errors.ts";
import type { QueuedFrame } from "../../domain/queue.ts";
import { Wakeup } from "../../lib/wakeup.ts";
import type { Credit } from "../frames/credit.ts";
import type { FrameHeader } from "../frames/format.ts";
import { type Frame, FrameReader } from "../frames/reader.ts";

const MAX_BATCH_BYTES = 8 * 1024 * 1024;
const MAX_BATCH_FRAMES = 2000;
/** Each table costs locks until the commit, and Postgres has a few thousand by default. */
export const MAX_BATCH_TABLES = 600;
/** A table that is made or copied costs several times the locks of one that is only written. */
const MAX_COPIED_TABLES = 200;
/** Under a backlog, batches begin at least this far apart. Large ones fold better and cost fewer commits. */
const LINGER_MS = 50;
const BACKLOG_LAG_MS = 1000;
/** A full batch has this long to get under way. Filling the next keeps the process busy, and the destination would wait. */
const HEAD_START_MS = 3;

export interface Batch {
  readonly frames: readonly Frame[];
  /** The queue's sequence of the last frame. */
  readonly sequence: number;
}

export interface CollectorParts {
  readonly credit: Pick<Credit, "refund">;
  /** The most events in a batch. */
  readonly batchSize: number;
  readonly atomicWrites: boolean;
  readonly commitEveryMs?: number | undefined;
  readonly lagMs: () => number;
  /** Told of the frames that the next batch has so far, while it waits for its turn. */
  readonly grew?: (frames: readonly Frame[], isFull: boolean) => void;
  readonly signal: AbortSignal;
}

interface Collected {
  readonly frame: Frame;
  readonly sequence: number;
  readonly bytes: number;
}

/** Takes frames off the queue into the next batch, while the one before it is being written. */
export class BatchCollector {
  readonly #collected: Collected[] = [];
  readonly #tables = new Set<string>();
  #events = 0;
  #bytes = 0;
  #full = false;
  #changesStates = false;
  /** When the next batch of changes is due, by `performance.now()`. */
  #dueAt = 0;
  /** Until then, a pause in the frames counts as the end of a backlog, whose last batch need not wait until it is due. */
  #backlogUntil = 0;
  #lastWasFull = false;
  /** When the last batch was taken. */
  #takenAt: number | null = null;
  #lastTaken = -1;
  readonly #changed: Wakeup;

  constructor(private readonly parts: CollectorParts) {
    this.#changed = new Wakeup(parts.signal);
  }

  /** The queue's sequence of the last frame that went into a batch. */
  get lastTaken(): number {
    return this.#lastTaken;
  }

  /** Ends only by failing. The frames must be numbered from `firstNumber` on, without a gap. */
  async collect(queued: AsyncIterable<QueuedFrame>, firstNumber: number): Promise<never> {
    const reader = new FrameReader();
    let expected = firstNumber;
    for await (const { sequence, bytes } of queued) {
      const frame = reader.open(bytes);
      const { number, events } = frame.header;
      if (number !== expected++) throw framesLost(`frame ${number} came where ${expected - 1} was due.`);
      while (!this.#hasRoomFor(frame)) {
        if (!this.#full) this.#tellOfNextBatch(true);
        this.#full = true;
        this.#changed.notify();
        await this.#changed.wait();
        // Where batches share a commit, the next one must be there by the time this one is written.
        if (!this.#full && !this.parts.commitEveryMs) await sleep(HEAD_START_MS);
      }
      this.#add({ frame, sequence, bytes: bytes.length });
      this.parts.credit.refund(events, bytes.length);
      if (this.#collected.length > 1) this.#tellOfNextBatch(false);
      this.#changed.notify();
    }
    throw framesLost("the queue stopped sending frames.");
  }

  /** The last batch was full, and the next can share its transaction: that may end there, and alters no table. */
  get continuesBacklog(): boolean {
    const next = this.#collected.find(({ frame: { header } }) => header.alters === true || header.closing)?.frame
      .header;
    return this.#lastWasFull && next !== undefined && !next.alters;
  }

  /** Resolves once there is a frame to take. */
  ready(): Promise<void> {
    return this.#changed.until(() => this.#collected.length > 0);
  }

  /** With `oneTransaction`, the batch ends at the first point where the destination may commit. */
  async take(oneTransaction: boolean): Promise<Batch> {
    await this.ready();
    // With the first batch the destination reads its catalog and prepares its statements, while the second fills.
    if (!oneTransaction && this.#takenAt !== null) await this.#linger(this.#takenAt + LINGER_MS);
    if (this.#takenAt === null || this.#full) this.#backlogUntil = performance.now() + (this.parts.commitEveryMs ?? 0);
    this.#lastWasFull = this.#full && !oneTransaction;
    this.#takenAt = performance.now();
    const taken = this.#collected.splice(0, this.#length(oneTransaction));
    const ends = taken.at(-1)!.frame.header.closing !== undefined;
    if (this.#events > 0) this.#dueAt = ends ? performance.now() + (this.parts.commitEveryMs ?? 0) : 0;
    const rest = this.#collected.splice(0);
    this.#events = this.#bytes = 0;
    this.#full = this.#changesStates = false;
    this.#tables.clear();
    for (const entry of rest) this.#add(entry);
    this.#changed.notify();
    this.#lastTaken = taken.at(-1)!.sequence;
    return { frames: taken.map(({ frame }) => frame), sequence: this.#lastTaken };
  }

  #tellOfNextBatch(isFull: boolean): void {
    const frames = this.#collected.slice(0, this.#length(false)).map(({ frame }) => frame);
    this.parts.grew?.(frames, isFull);
  }

  #length(oneTransaction: boolean): number {
    const headers = this.#collected.map(({ frame }) => frame.header);
    return batchLength(headers, oneTransaction, this.parts.atomicWrites);
  }

  async #linger(until: number): Promise<void> {
    const isEarly = (): boolean => this.#events > 0 && performance.now() < this.#dueAt;
    const inBacklog = performance.now() < this.#backlogUntil;
    while (!this.#full && !this.#changesStates && isEarly()) {
      const seen = this.#collected.length;
      await this.#changed.wait(inBacklog ? LINGER_MS : this.#dueAt - performance.now());
      if (inBacklog && seen === this.#collected.length) return;
    }
    if (this.parts.lagMs() < BACKLOG_LAG_MS) return;
    while (!this.#full && performance.now() < until) await this.#changed.wait(until - performance.now());
  }

  #hasRoomFor({ header: { events }, shapes }: Frame): boolean {
    const tables = shapes.reduce((count, { id }) => count + Number(!this.#tables.has(id)), this.#tables.size);
    return (
      this.#collected.length === 0 ||
      (this.#events + events <= this.parts.batchSize &&
        this.#bytes < MAX_BATCH_BYTES &&
        this.#collected.length < MAX_BATCH_FRAMES &&
        tables <= (this.#changesStates ? MAX_COPIED_TABLES : MAX_BATCH_TABLES))
    );
  }

  #add(entry: Collected): void {
    this.#collected.push(entry);
    this.#events += entry.frame.header.events;
    this.#bytes += entry.bytes;
    this.#changesStates ||= Object.keys(entry.frame.header.closing?.states ?? {}).length > 0;
    for (const { id } of entry.frame.shapes) this.#tables.add(id);
  }
}

/** How many of the frames make the next batch. It ends between the source's transactions if it can. */
function batchLength(headers: readonly FrameHeader[], oneTransaction: boolean, atomicWrites: boolean): number {
  const closes = ({ closing }: FrameHeader): boolean => closing !== undefined;
  const firstClosing = headers.findIndex(closes);
  if (firstClosing < 0) return headers.length;
  if (oneTransaction) return firstClosing + 1;
  // Commit before going on. Otherwise a restart would not know of this copy, and would send the same rows under new ids.
  const announcement = atomicWrites ? -1 : headers.findIndex(announcesCopyOrRemoval);
  if (announcement >= 0) return announcement + 1;
  // What comes before a schema change is committed first, since some databases cannot alter a table that is in use.
  const alteration = headers.findIndex(({ alters }, index) => alters && index > firstClosing);
  return (alteration < 0 ? headers : headers.slice(0, alteration)).findLastIndex(closes) + 1;
}

function announcesCopyOrRemoval({ closing, copy }: FrameHeader): boolean {
  return Object.values(closing?.states ?? {}).some(
    (state) => !state || state.leftOut || (state.copy !== null && (!copy || state.copy.cursor === null)),
  );
}

function framesLost(message: string): FlowError {
  return new FlowError(
    "queue.frames-lost",
    message,
    "None is needed: SyncFlow reads the changes from the source again.",
  );
}
