import type { QueuedFrame } from "../../../domain/queue.ts";
import { allocateOwn, freeIfOwn } from "../../../lib/free.ts";
import type { Chunk, ChunkLabel } from "./chunk.ts";
import { lostError } from "./errors.ts";

/** Joins chunks into frames. It skips a frame that lacks a chunk, such as the last frame of a killed run. */
export class FrameAssembler {
  private partial: { frame: QueuedFrame; lastLabel: ChunkLabel; filledBytes: number } | undefined;

  /** Returns the frame that this chunk completes, if any. */
  add({ sequence, label, bytes }: Chunk): QueuedFrame | undefined {
    const previous = this.partial?.lastLabel;
    // A replaced run may still publish, in the middle of its successor's frame. Such late chunks were never delivered.
    if (previous && label.epoch < previous.epoch) return undefined;
    if (label.count === 1) {
      this.partial = undefined;
      return { sequence, bytes: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length) };
    }
    if (label.index === 0) {
      const frame = { sequence, bytes: allocateOwn(label.frameBytes) };
      this.partial = { frame, lastLabel: label, filledBytes: 0 };
    } else if (label.epoch !== previous?.epoch || label.number !== previous.number + 1) {
      this.partial = undefined;
    }
    const { partial } = this;
    if (!partial) return undefined;
    partial.frame.bytes.set(bytes, partial.filledBytes);
    partial.filledBytes += bytes.length;
    partial.lastLabel = label;
    freeIfOwn(bytes);
    if (label.index < label.count - 1) return undefined;
    this.partial = undefined;
    return partial.filledBytes === label.frameBytes ? partial.frame : undefined;
  }
}

/** Joins the chunks of one run into frames for delivery. Here a missing chunk is an error. */
export class RunAssembler {
  /** How many of the run's chunks were added. */
  chunkCount = 0;
  private readonly assembler = new FrameAssembler();

  constructor(private readonly epoch: number) {}

  add(chunk: Chunk): QueuedFrame | undefined {
    if (chunk.label.epoch !== this.epoch) return undefined;
    if (chunk.label.number !== this.chunkCount++) throw lostError("queue", "the broker lost a message of this run");
    return this.assembler.add(chunk);
  }
}
