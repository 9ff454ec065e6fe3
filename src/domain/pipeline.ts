import type { Naming } from "./naming.ts";
import type { UnfitPolicy } from "./unfit.ts";

/** A pipeline as its user wrote it, after validation. */
export interface PipelineDefinition {
  readonly id: string;
  readonly source: SourceDefinition;
  readonly destination: DestinationDefinition;
  readonly mappings?: readonly Mapping[];
  readonly rules?: readonly Rule[];
  readonly settings?: Partial<SyncSettings>;
  readonly audit?: AuditDefinition;
  /** A cutover sets this in the pipeline that it starts as the way back. */
  readonly reverses?: PipelineIdentity;
}

export interface AuditDefinition {
  /** The time from the end of one audit to the start of the next, such as `24h`. */
  readonly every?: string;
  readonly repair?: boolean;
}

export interface SourceDefinition {
  readonly url: string;
  readonly tables?: readonly string[];
  readonly exclude?: readonly string[];
  /** The tables that have a mapping. Users do not write this: it is filled in for the source. */
  readonly mapped?: readonly string[];
  /** The tables of which only inserts are needed. It is filled in, as `mapped` is. */
  readonly outboxes?: readonly string[];
  /**
   * The destination needs the whole of each changed row, except an outbox's. The stream then gives an `unlogged` column
   * its value, or makes it absent. It is filled in too.
   */
  readonly wholeRows?: boolean;
  /** The topics that a kafka:// source reads, as names or `*` patterns. */
  readonly topics?: readonly string[];
  /** Whether a kafka:// source's records are envelopes, as by default, or flattened. */
  readonly format?: "debezium" | "flat";
  /** The URL of the schema registry for a kafka:// source's Avro records. */
  readonly registry?: string;
  readonly snapshot?: "initial" | "never";
  /** The most that a copy or a verify reads, such as `20MB/s`. */
  readonly copyRate?: string;
  /** The most connections on which a large Postgres table is read. */
  readonly copyConnections?: number;
  readonly slot?: string;
  readonly publication?: string;
  /** What is done about a Postgres table without a key. The default sets REPLICA IDENTITY FULL. */
  readonly keyless?: "full" | "insert-only";
  readonly startAt?: string;
  /** A size such as `10GB`. */
  readonly maxRetained?: string;
  readonly onMaxRetained?: "warn" | "release";
}

/** The values of `destination.format`. */
export const RECORD_STYLES = ["debezium", "flat", "plain"] as const;
export type RecordStyle = (typeof RECORD_STYLES)[number];

export type ExistingRows = "fail" | "keep" | "replace";

export interface DestinationDefinition {
  readonly url: string;
  readonly schema?: string;
  readonly names?: Naming;
  readonly existing?: ExistingRows;
  readonly unfit?: UnfitPolicy;
  /** Lets many sources share each table. `value` may hold `{schema}`. */
  readonly merge?: { readonly column: string; readonly value: string };
  /** How much of the source's structure is carried. The default is `keys`: tables and primary keys. */
  readonly structure?: "keys" | "indexes" | "full";
  /** The most connections on which a large Postgres table is written during its copy. */
  readonly copyConnections?: number;
  /** The pipeline's own `reverses`. Users do not write this: it is filled in for the destination. */
  readonly reverses?: PipelineIdentity | undefined;
  /** How records are written. The default is `debezium`. */
  readonly format?: RecordStyle;
  /** Whether a mapping has the mode `outbox`. It is filled in too. */
  readonly hasOutbox?: boolean;
  /** Signs a webhook's requests. */
  readonly secret?: string;
  /** Added to a webhook's requests. */
  readonly headers?: Readonly<Record<string, string>>;
  /** The content of a NATS credentials file. In a pipeline's file it may be a path, which the command reads. */
  readonly credentials?: string;
  /** How long a webhook may take to answer, such as `10s`. */
  readonly timeout?: string;
  /** A pattern for Kafka's topics or NATS's subjects. */
  readonly topic?: string;
  /** Wraps records in `{schema, payload}`. */
  readonly schemas?: boolean;
  /** The URL of a schema registry, which makes Kafka's records Avro. */
  readonly registry?: string;
  /** How Avro holds decimals: as bytes by default, or as text. */
  readonly decimals?: "precise" | "string";
}

export interface SyncSettings {
  readonly queueCapacity: number;
  readonly batchSize: number;
  readonly maxAttempts: number;
  readonly maxDeadLetters: number;
}

export const DEFAULT_SYNC_SETTINGS: SyncSettings = {
  queueCapacity: 10_000,
  batchSize: 100_000,
  maxAttempts: 3,
  maxDeadLetters: 10_000,
};

export type Mode = "mirror" | "soft-delete" | "append";

export interface Mapping {
  readonly table: string;
  readonly to?: string;
  readonly mode?: Mode | "outbox";
  /** For the mode `outbox`: the columns that are not named as Debezium's. With null, the events lack that part. */
  readonly outbox?: {
    readonly id?: string;
    readonly route?: string | null;
    readonly key?: string | null;
    readonly type?: string | null;
    readonly payload?: string;
  };
  readonly ignore?: readonly ("delete" | "truncate")[];
  readonly unlisted?: "copy" | "drop" | "fail";
  readonly where?: readonly Condition[];
  readonly columns?: Readonly<Record<string, ColumnMapping>>;
}

export interface ColumnMapping {
  readonly to?: string;
  readonly drop?: boolean;
  readonly transforms?: readonly Transform[];
}

/** Hides or changes the columns whose names match, in any table that it covers. */
export interface Rule {
  readonly tables?: readonly string[];
  readonly columns: readonly string[];
  readonly drop?: boolean;
  readonly transforms?: readonly Transform[];
}

export type Scalar = string | number | boolean;

export type Condition =
  | {
      readonly column: string;
      readonly op: "eq" | "ne" | "lt" | "lte" | "gt" | "gte" | "contains" | "startsWith" | "endsWith";
      readonly value: Scalar;
    }
  | { readonly column: string; readonly op: "in" | "notIn"; readonly value: readonly Scalar[] }
  | { readonly column: string; readonly op: "isNull" | "notNull" };

export type Transform =
  | { readonly type: "trim" | "lowercase" | "uppercase" }
  | { readonly type: "replace"; readonly search: string; readonly with: string }
  | { readonly type: "substring"; readonly start: number; readonly length?: number }
  | { readonly type: "default" | "nullIf"; readonly value: Scalar }
  | { readonly type: "constant"; readonly value: Scalar | null; readonly keys?: JsonKeys }
  | { readonly type: "concat"; readonly columns: readonly string[]; readonly separator?: string }
  | { readonly type: "cast"; readonly to: string; readonly format?: string }
  | { readonly type: "mask"; readonly keepLast?: number; readonly keys?: JsonKeys }
  | { readonly type: "hash"; readonly key: string; readonly keys?: JsonKeys }
  | { readonly type: "remove"; readonly keys: JsonKeys };

/** Patterns or paths. With them, a transform applies to those keys inside a JSON document, and not to the whole value. */
type JsonKeys = readonly string[];

/** Everything that a pipeline creates in other systems is named after this. */
export interface PipelineIdentity {
  readonly id: string;
  /** Twelve random hex digits, drawn when the pipeline is created, so that two installations cannot collide. */
  readonly instance: string;
}

export function existingRows({ source, destination }: PipelineDefinition): ExistingRows {
  return destination.existing ?? (source.snapshot === "never" ? "keep" : "fail");
}
