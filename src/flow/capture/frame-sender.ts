import type { CopyEdge, CopyMark } from "../../domain/change.ts";
import type { HighWaterMark } from "../../domain/checkpoint.ts";
import type { QueueSession } from "../../domain/queue.ts";
import { free } from "../../lib/free.ts";
import { crashPoint } from "../crash-point.ts";
import type { Credit } from "../frames/credit.ts";
import type { Closing, RunStart } from "../frames/format.ts";
import { FrameWriter } from "../frames/writer.ts";

const MAX_FRAME_BYTES = 512 * 1024;
/** A frame repeats the shape of each of its tables, so it must hold many changes to each to be worth that. */
const MAX_FRAME_TABLES = 600;
const MAX_SHAPES_LENGTH = 2 * 1024 * 1024;
/** A table that is made or copied costs the destination's transaction many more locks. */
const MAX_COPIED_TABLES = 100;

/** Fills frames, numbers them and puts them on the queue. */
export class FrameSender {
  readonly writer = new FrameWriter();
  #lastFrame: number;
  /** The last frame ended inside a transaction. */
  #inTransaction = false;
  #copy: CopyMark | undefined;
  readonly #counted = new Map<string, { events: number }>();
  // When the oldest change of each undelivered frame was committed, in microseconds.
  readonly #undelivered: { readonly number: number; readonly committedAt: number }[] = [];
  #oldestUnsent = 0;
  #highWaterMark: HighWaterMark;

  constructor(
    private readonly queue: QueueSession,
    readonly credit: Credit,
    private readonly run: RunStart,
    readonly generation: number,
  ) {
    this.#lastFrame = run.frame - 1;
    this.#highWaterMark = run.previous?.reach ?? { position: "", time: 0 };
  }

  /** The number of the last frame sent. */
  get lastFrame(): number {
    return this.#lastFrame;
  }

  get empty(): boolean {
    return this.writer.size === 0 && this.#counted.size === 0 && !this.#inTransaction;
  }

  get full(): boolean {
    return this.#filledTo(1);
  }

  /** A frame that ends with its transaction can be committed, so it is closed well before it is full. */
  get worthClosing(): boolean {
    return this.#inTransaction || this.#filledTo(0.7);
  }

  /** Says which copy the rows in this frame belong to. */
  markCopy(copy: CopyMark): void {
    this.#copy = { ...this.#copy, ...copy };
  }

  /** Call it only while the frame holds that row of the copy. */
  markEdge(side: "first" | "last", edge: CopyEdge): void {
    this.#copy = { ...this.#copy!, [side]: edge };
  }

  /** Counts the source's events, whether or not a filter lets them into the frame. */
  count(tableId: string, events: number, committedAt: number): void {
    const counted = this.#counted.get(tableId);
    if (counted) counted.events += events;
    else this.#counted.set(tableId, { events });
    this.#oldestUnsent ||= committedAt;
  }

  /** Without `closing`, the frame ends inside a transaction. */
  send(closing?: Closing): void {
    const { events } = this.writer;
    const from = this.#highWaterMark;
    this.#highWaterMark = this.writer.highWaterMark(from, this.generation);
    const frame = this.writer.finish({
      run: this.run,
      number: ++this.#lastFrame,
      generation: this.generation,
      from,
      reach: this.#highWaterMark,
      events,
      counted: Object.fromEntries(Array.from(this.#counted, ([id, counted]) => [id, counted.events])),
      copy: this.#copy,
      closing,
    });
    this.#copy = undefined;
    if (this.#oldestUnsent && (!this.#inTransaction || this.#undelivered.length === 0))
      this.#undelivered.push({ number: this.#lastFrame, committedAt: this.#oldestUnsent });
    this.#oldestUnsent = 0;
    this.#counted.clear();
    this.#inTransaction = !closing;
    this.credit.spend(events, frame.length);
    this.queue.publish(frame, free);
    if (events > 0) crashPoint("after-publish");
  }

  delivered(number: number): void {
    while (this.#undelivered[0] && this.#undelivered[0].number <= number) this.#undelivered.shift();
  }

  lagMs(): number {
    const oldest = this.#undelivered[0]?.committedAt ?? this.#oldestUnsent;
    return oldest ? Math.max(0, Math.round(Date.now() - oldest / 1000)) : 0;
  }

  #filledTo(share: number): boolean {
    const { events, size, tables, shapesLength } = this.writer;
    const onlyChanges = !this.#copy && tables <= this.#counted.size;
    return (
      events >= this.credit.frameEvents * share ||
      size >= MAX_FRAME_BYTES * share ||
      shapesLength >= MAX_SHAPES_LENGTH * share ||
      tables >= (onlyChanges ? MAX_FRAME_TABLES : MAX_COPIED_TABLES) * share
    );
  }
}
