import { FlowError } from "../../../domain/errors.ts";
import { joinPoint, type LogPoint } from "../../../domain/position.ts";
import type { TableName } from "../../../domain/table-name.ts";
import type { TableProgress } from "./debezium-repeats.ts";

export interface PartitionOffset {
  /** The first offset that has not been read. */
  readonly next: number;
  /**
   * For each SyncFlow pipeline that writes to the partition, the `sortKey` of the furthest change read from it.
   * A record at or below that is a repeat.
   */
  readonly reached: Readonly<Record<string, string>>;
  /** By origin and table, how far Debezium's changes have come, for the tables to which a repeat would add rows. */
  readonly tables?: Readonly<Record<string, TableProgress>> | undefined;
  /** When the last change read was published, in microseconds since 1970. */
  readonly publishedAt: number;
  /** The table that the partition's changes belong to. Null if there are several, and absent before the first. */
  readonly table?: TableName | null;
  /**
   * No unread tombstone of a row that was read began to expire before this time, in milliseconds since 1970. If it is
   * absent, the next fetch sets it.
   */
  readonly unreadSince?: number;
}

/** Where a kafka:// source resumes. It is stored as JSON in the checkpoint, so it commits with the rows. */
export interface KafkaOffset {
  readonly version: 1;
  readonly cluster: string;
  /** The upper 32 bits of the last log point. Partitions share no position, so a point is a count of changes read. */
  readonly high: number;
  /** The lower 32 bits. If they are missing, the highest value is assumed. */
  readonly low?: number;
  readonly topics: readonly {
    readonly name: string;
    readonly id: string;
    readonly partitions: readonly PartitionOffset[];
  }[];
}

/** An epoch is a time in milliseconds, and no run reads this many changes in one. Points fit 64 bits until 2109. */
const POINTS_PER_EPOCH = 2n ** 22n;

/**
 * A run's first point is above every point that earlier runs used, even uncommitted ones. This run may interleave the
 * partitions differently, so a reused point could stand for another change.
 */
export function firstPoint({ high, low = 0xffff_ffff }: KafkaOffset, epoch: number): LogPoint {
  // A stored `high` may exceed 32 bits, but only its lower 32 went into positions.
  const [afterStored, ofRun] = [joinPoint(high % 2 ** 32, low) + 1n, BigInt(epoch) * POINTS_PER_EPOCH];
  return afterStored > ofRun ? afterStored : ofRun;
}

export function startingAt(next: number): PartitionOffset {
  return { next, reached: {}, publishedAt: 0 };
}

export function parseOffset(text: string): KafkaOffset {
  const offset = (text.startsWith("{") ? JSON.parse(text) : {}) as Partial<KafkaOffset>;
  if (offset.version === 1 && offset.topics) return offset as KafkaOffset;
  const fix = "Point the pipeline at the source that it read before, upgrade SyncFlow, or create a new pipeline.";
  const message = "the checkpoint was not written by a kafka:// source, or is in a format that this build cannot read.";
  throw new FlowError("source.offset-format", message, fix);
}
