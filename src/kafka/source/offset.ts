import { fatal } from "../../domain/errors.ts";

export interface PartitionOffset {
  /** The first offset that has not been read. */
  readonly next: number;
  /** By the SyncFlow pipeline that wrote them, how far its records have come: any below that is a repeat. */
  readonly reached: Readonly<Record<string, string>>;
  /** When the last change read was published, in microseconds since 1970. */
  readonly publishedAt: number;
}

/** Where a kafka:// source goes on. Stored as JSON in the checkpoint, so it commits with the rows. */
export interface KafkaOffset {
  readonly version: 1;
  readonly cluster: string;
  /** The upper half of the last point. Partitions have no common position, so points count the changes read. */
  readonly high: number;
  readonly topics: readonly {
    readonly name: string;
    readonly id: string;
    readonly partitions: readonly PartitionOffset[];
  }[];
}

export function startingAt(next: number): PartitionOffset {
  return { next, reached: {}, publishedAt: 0 };
}

export function parseOffset(text: string): KafkaOffset {
  const offset = (text.startsWith("{") ? JSON.parse(text) : {}) as Partial<KafkaOffset>;
  if (offset.version === 1 && offset.topics) return offset as KafkaOffset;
  const fix = "Point the pipeline at the source that it read, upgrade SyncFlow, or make a new pipeline.";
  throw fatal(
    "source",
    "offset-format",
    "the checkpoint is not one of a kafka:// source that this build can read.",
    fix,
  );
}
