import type { PipelineIdentity } from "./pipeline.ts";

/** A frame as the queue holds it. */
export interface QueuedFrame {
  /** The frame's place in the queue. Later frames have higher sequences, which may have gaps. */
  readonly sequence: number;
  readonly bytes: Buffer;
}

/** How much replay history a queue keeps. */
export interface Retention {
  readonly maxAgeMs: number;
  readonly maxBytes: number;
}

/** The message broker that stores a node's queues, one for each pipeline. */
export interface Broker {
  queue(identity: PipelineIdentity): Queue;
  /** Whether the broker answers now. */
  ready(): Promise<boolean>;
  close(): Promise<void>;
}

/** The broker's server, where SyncFlow runs that itself. */
export interface EmbeddedBroker {
  readonly url: string;
  readonly maxMemoryBytes: number;
  /** Resolves once the server has been started again, or has failed to start. */
  restart(): Promise<void>;
  diskIsFull(): Promise<boolean>;
}

/** One pipeline's ordered log of frames. Losing it costs only replay history: the source has all undelivered changes. */
export interface Queue {
  /** Creates the queue if it is missing. Aborting `signal` closes the session and fails whatever waits on it. */
  open(epoch: number, signal: AbortSignal): Promise<QueueSession>;
  /** The sequences of the oldest and the newest frame, or null if the queue has no frames. */
  bounds(): Promise<{ readonly first: number; readonly last: number } | null>;
  /** Reads the complete frames of all runs, from `sequence` to the queue's current end. It seeks without a scan. */
  readFrom(sequence: number): AsyncIterable<QueuedFrame>;
  /** Drops the oldest frames that the retention does not cover, but none at or after the sequence `keepFrom`. */
  trim(retention: Retention, keepFrom: number): Promise<void>;
  remove(): Promise<void>;
}

/** One run's use of the queue: capture publishes, and delivery reads. Failures are FlowErrors of the side `queue`. */
export interface QueueSession {
  /** Every frame of this run has at least this sequence. */
  readonly startSequence: number;
  /** The most that the broker lets the queue hold, if that is known. */
  readonly capacityBytes?: number;
  /**
   * Queues a frame of any size and returns at once. Frames keep their order. A failure is thrown by `frames`. A queue
   * that knows when it no longer needs the frame's bytes calls `release` then.
   */
  publish(frame: Buffer, release?: (frame: Buffer) => void): void;
  /** Reads this run's frames, and no others, in order. If a published frame cannot arrive, it throws within seconds. */
  frames(): AsyncIterable<QueuedFrame>;
}
