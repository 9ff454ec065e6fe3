import { formatLabel } from "./chunk.ts";

const MAX_CHUNK_BYTES = 768 * 1024;

interface SplitterOptions {
  readonly epoch: number;
  /** The `totalBytes` of the queue's newest chunk, or 0 if it has none. */
  readonly totalBytes: number;
  /** The largest payload that the broker accepts beside a label. */
  readonly maxPayloadBytes: number;
  /** About how many bytes the broker stores for a message beside its payload. */
  readonly overheadBytes: number;
}

/** Holds a run's frames until they can be sent, and hands them out as labelled chunks. */
export class FrameSplitter {
  /** How many chunks `next` has returned. */
  chunkCount = 0;
  private readonly frames: Buffer[] = [];
  /** The index of the next chunk in the first frame. */
  private index = 0;
  private totalBytes: number;
  /** The size of the first frame's chunks. */
  private chunkBytes = 0;

  constructor(private readonly options: SplitterOptions) {
    this.totalBytes = options.totalBytes;
  }

  add(frame: Buffer): void {
    this.frames.push(frame);
  }

  /** The size of the frame that the next chunk belongs to, if one is waiting. */
  get nextFrameBytes(): number | undefined {
    return this.frames[0]?.length;
  }

  /** Returns undefined when no frame is waiting. `wantedBytes` limits the chunks of a frame that starts with this one. */
  next(wantedBytes = Infinity): { label: string; bytes: Buffer; endsFrame: boolean } | undefined {
    const frame = this.frames[0];
    if (!frame) return undefined;
    const { epoch, overheadBytes, maxPayloadBytes } = this.options;
    if (this.index === 0) this.chunkBytes = Math.max(1, Math.min(MAX_CHUNK_BYTES, maxPayloadBytes, wantedBytes));
    const { index, chunkBytes } = this;
    const count = Math.max(1, Math.ceil(frame.length / chunkBytes));
    const bytes = frame.subarray(index * chunkBytes, (index + 1) * chunkBytes);
    this.totalBytes += bytes.length + overheadBytes;
    this.index = (index + 1) % count;
    if (this.index === 0) this.frames.shift();
    const [number, frameBytes] = [this.chunkCount++, frame.length];
    const label = formatLabel({ epoch, number, index, count, frameBytes, totalBytes: this.totalBytes });
    return { label, bytes, endsFrame: this.index === 0 };
  }

  /** Frees the unsent frames of a run that has ended. */
  clear(): void {
    this.frames.length = 0;
  }
}
