import type { PipelineIdentity } from "./pipeline.ts";

/** A frame as the queue holds it. */
export interface QueuedFrame {
  /** Grows along the queue, not always by one. */
  readonly sequence: number;
  readonly bytes: Buffer;
}

export interface Retention {
  readonly maxAgeMs: number;
  readonly maxBytes: number;
}

/** A node's hold on the servers that keep its queues. */
export interface Broker {
  queue(identity: PipelineIdentity): Queue;
  /** Whether the servers answer now. */
  ready(): Promise<boolean>;
  close(): Promise<void>;
}

/** One pipeline's ordered log of frames. It may lose them all: that costs replay history and nothing else. */
export interface Queue {
  /** Makes the queue if it is missing. Aborting `signal` closes the session and fails whatever waits on it. */
  open(epoch: number, signal: AbortSignal): Promise<QueueSession>;
  /** The sequences of the oldest and newest frame kept; null when there is none. */
  bounds(): Promise<{ readonly first: number; readonly last: number } | null>;
  /** The whole frames of every run that begin at `sequence` or later, up to the present end. Seeks without a scan. */
  readFrom(sequence: number): AsyncIterable<QueuedFrame>;
  /** Drops the oldest frames that the retention does not cover, but none at or after the sequence `keepFrom`. */
  trim(retention: Retention, keepFrom: number): Promise<void>;
  remove(): Promise<void>;
}

/** One run's end of the queue. Every failure is a FlowError of the side `queue`. */
export interface QueueSession {
  /** Every frame of this run has at least this sequence. */
  readonly startSequence: number;
  /** Takes a frame of any size, in call order, without waiting. A failure surfaces in `frames`. */
  publish(frame: Buffer): void;
  /** This run's frames and no others, in order. Throws, within seconds, once one that was published cannot arrive. */
  frames(): AsyncIterable<QueuedFrame>;
}
