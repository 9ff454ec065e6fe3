import type { Finding } from "./errors.ts";
import type { RecordStyle } from "./pipeline.ts";
import type { TableName } from "./table-name.ts";
import type { Shape } from "./table.ts";

/** A change as others read it. */
export interface ChangeRecord {
  /** The same on every retry. */
  readonly id: string;
  readonly table: Shape;
  readonly position: string;
  /** A string is sent as UTF-8. Null for a truncate, and for a table without a key. */
  readonly key: string | Buffer | null;
  /** Null in a tombstone. */
  readonly value: string | Buffer | null;
  /** Only an outbox's event has it, empty for NULL. It stands for `{route}` in the name of its topic or subject. */
  readonly route?: string;
  readonly truncates: boolean;
  /** It concerns all rows of its table, so it goes to each partition, in order with the records of every key. */
  readonly toAll?: boolean;
  /** Facts that Debezium's envelope has no field for. */
  readonly headers: Readonly<Record<string, string>> | null;
}

export interface RecordFormat {
  /** The default is `debezium`. */
  readonly style?: RecordStyle | undefined;
  /** Names the origin in `source.name` and in schemas. */
  readonly name: string;
  /** `row`: the key's columns. `table-and-row`: also the table, for a topic that several tables share. */
  readonly keys: "none" | "row" | "table-and-row";
  readonly tombstones: boolean;
  /** Wraps keys and values in `{schema, payload}`. */
  readonly schemas: boolean;
}

/** Something without transactions that takes records. Failures are FlowErrors of the side `destination`. */
export interface RecordSink {
  readonly format: RecordFormat;
  /** Equal for two URLs of one place, and free of credentials. */
  readonly identity: string;
  /** Set where each table must have a topic to itself, because the records' keys do not name their table. */
  readonly topicOf?: (table: TableName) => string;
  /** Sends no record. With no tables, it only tells whether the receiver can be reached. */
  check(tables: readonly TableName[]): Promise<Finding[]>;
  /** Aborting `signal` closes the sender and fails whatever waits on it. */
  open(signal: AbortSignal): Promise<RecordSender>;
}

export interface RecordSender {
  /** A batch ends when it reaches either. They may change from one batch to the next. */
  readonly limits: { readonly records: number; readonly bytes: number };
  /** Resolves once all are accepted, in order per key. After a `rejected` error, none was. */
  send(records: readonly ChangeRecord[]): Promise<void>;
  /** If a sender has this, `send` may resolve before its records are accepted, and this waits for all of them. */
  flush?(): Promise<void>;
  warnings?(): readonly Finding[];
  /** Only a sender with `flush` can have this. */
  readonly direct?: DirectSender;
}

/** Takes records that have no headers of their own as bytes, in order with those that `send` has resolved for. */
export interface DirectSender {
  /** Copies the record. Returns false, having taken nothing, if it must go through `send`, which may reject it. */
  trySend(table: Shape, id: Buffer, position: Buffer, key: Buffer | null, value: Buffer | null): boolean;
  /** Await it after each batch's worth of records. */
  waitForRoom(): Promise<void>;
}
