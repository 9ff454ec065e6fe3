import { FlowError } from "../../domain/errors.ts";
import type { Queue } from "../../domain/queue.ts";
import type { FrameHeader } from "../frames/format.ts";
import { type Frame, FrameReader } from "../frames/reader.ts";

const MAX_MARKS = 1000;
const MAX_HELD_BYTES = 16 * 1024 * 1024;

/** A frame's place in the queue and in history. */
export interface FrameMark extends Pick<FrameHeader, "run" | "number" | "from" | "reach"> {
  readonly sequence: number;
}

/** Reads frames for history, and remembers where it saw them, so that the next search begins close by. */
export class FrameIndex {
  readonly #reader = new FrameReader();
  /** By the sequence that was asked for. */
  readonly #marks = new Map<number, FrameMark>();
  #epoch = 0;

  constructor(readonly queue: Queue) {}

  /** A later run may have found the queue emptied, and used the same sequences for other frames. */
  useFor(epoch: number): void {
    if (epoch !== this.#epoch) this.#marks.clear();
    this.#epoch = epoch;
  }

  known(epoch: number): FrameMark[] {
    return [...this.#marks.values()].filter(({ run }) => run.epoch === epoch);
  }

  /** The run's first frame from the sequence `first` to `last`. */
  async find(epoch: number, first: number, last: number): Promise<FrameMark | null> {
    const known = this.#marks.get(first);
    return known?.run.epoch === epoch && known.sequence <= last ? known : this.findUncached(epoch, first, last);
  }

  /** Like `find`, but it always asks the queue, and so notices a queue that was emptied. */
  async findUncached(epoch: number, first: number, last: number): Promise<FrameMark | null> {
    for await (const { mark } of this.read(epoch, first, last)) return this.#remember(first, mark);
    return null;
  }

  /** Skips the frames of other epochs: a run that was replaced may have published late, among the next one's frames. */
  async *read(epoch: number, first: number, last: number): AsyncGenerator<{ mark: FrameMark; frame: Frame }> {
    for await (const { sequence, bytes } of this.queue.readFrom(first)) {
      if (sequence > last) return;
      const frame = this.#reader.open(bytes);
      const { run, number, from, reach } = frame.header;
      if (run.epoch === epoch) yield { frame, mark: this.#remember(sequence, { sequence, run, number, from, reach }) };
      if (sequence === last) return;
    }
  }

  /** The frames that `read` gives. If they are too large to hold, the first ones are left out. */
  async readLast(epoch: number, first: number, last: number): Promise<Frame[]> {
    const frames: Frame[] = [];
    let bytes = 0;
    for await (const { frame } of this.read(epoch, first, last)) {
      frames.push(frame);
      bytes += frame.entries.length;
      while (bytes > MAX_HELD_BYTES && frames.length > 1) bytes -= frames.shift()!.entries.length;
    }
    return frames;
  }

  #remember(sequence: number, mark: FrameMark): FrameMark {
    this.#marks.delete(sequence);
    if (this.#marks.size >= MAX_MARKS) this.#marks.delete(this.#marks.keys().next().value!);
    this.#marks.set(sequence, mark);
    return mark;
  }
}

export function historyDropped(): FlowError {
  return new FlowError(
    "queue.lost",
    "history was dropped while it was being read.",
    "Begin later, or raise replay.max-age and replay.max-bytes.",
  );
}
