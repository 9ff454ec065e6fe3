// A source's log, and the sink that receives it. source.ts tells how a run opens and reads it.
import type { Reference } from "./cascade.ts";
import type { Problem } from "./errors.ts";
import type { LogPoint } from "./position.ts";
import type { Row } from "./row.ts";
import type { SourceTable } from "./source-table.ts";
import type { TableName } from "./table-name.ts";
import type { TableOutline } from "./table.ts";

/** The source's committed transactions, whole and in commit order. */
export interface ChangeStream {
  /** The sink has had a `begin`, and not yet its `commit`. */
  readonly inTransaction: boolean;
  /** Every commit below this point has been read. It should also advance over log that holds no captured change. */
  readonly point: LogPoint;
  /**
   * The server is waiting for an acknowledgement, as when it shuts down, or the next read may take long. Capture then
   * sends its changes and the offset on at once.
   */
  readonly urgent: boolean;
  /** It is known to be far behind, so large batches are about to come. */
  readonly hasBacklog?: boolean;
  /** The stream has read a schema change that a cut must confirm. `follow` resets it. */
  readonly needsCut?: boolean;
  /**
   * Waits until more log arrives or `wake` is called, then passes what has arrived to the sink. It returns early when
   * the sink is full, even within a transaction. It does not begin a transaction whose point is at or above `until`.
   */
  read(sink: LogSink, until: LogPoint | null): Promise<void>;
  /** Makes a waiting `read` return. */
  wake(): void;
  /** The offset from which a later stream continues at `point`. Valid between transactions and in `sink.commit`. */
  offset(): string;
  /** Replaces the set of followed tables. Changes to any other table are skipped. */
  follow(tables: readonly SourceTable[]): void;
  /** The destination has committed everything below this offset, so the server may drop that part of the log. */
  acknowledge(offset: string): void;
  close(): Promise<void>;
}

/** The old and new row of one change, back to back. The source may reuse the buffer once `sink.change` returns. */
export interface RowImage {
  bytes: Buffer;
  /**
   * The old row is at 0..beforeEnd, and the new one at beforeEnd..afterEnd. An insert has no old row, and a delete no
   * new one. An update may leave out the old row if its key is unchanged.
   */
  beforeEnd: number;
  afterEnd: number;
  /** The new row lacks a value, such as an unchanged TOAST value. That field is written as `\U`. */
  partial: boolean;
  /** The log may have delivered this change before, so applying it twice must be harmless. */
  repeatable?: boolean;
}

/** A log entry that cannot be turned into a change, such as a malformed Kafka record. */
export interface Unreadable {
  /** The entry's table. If the entry does not tell, a name that stands in for it. */
  readonly table: TableName;
  readonly problem: Problem;
  /** Where the entry is in the log, such as its topic, partition and offset. */
  readonly place: Readonly<Record<string, string>>;
  /** The entry's raw content. It is not masked, so the dead letter leaves it out if a mapping hides values. */
  readonly content: Readonly<Record<string, string | null>>;
}

/** Receives a stream's transactions: `begin`, any number of the other calls, and `commit`. */
export interface ChangeSink {
  /** The sink has enough for now, and `read` should return. */
  readonly full: boolean;
  /** Nothing that is read would be passed on sooner than this, so a stream may let its log gather meanwhile. */
  readonly patienceMs?: number;
  /**
   * `high` and `low` are the 32-bit halves of the transaction's point, which saves a bigint for each transaction.
   * `committedAt` is in microseconds since 1970.
   */
  begin(high: number, low: number, committedAt: number): void;
  change(tableId: string, operation: "insert" | "update" | "delete", image: RowImage): void;
  truncate(tableId: string): void;
  /**
   * Reports a foreign key action that the log leaves out. The first reference is the key that acted, and the rest are
   * those that it can trigger in turn. `before` and `after` hold only the parent's referenced columns. `after` is null
   * if the parent row was deleted.
   */
  cascade(references: readonly Reference[], before: Row, after: Row | null): void;
  /** The table was altered, and its later changes have this shape. */
  reshape(table: SourceTable): void;
  /** The log does not show what happened to the table, so it must be copied again. */
  invalidate(tableId: string): void;
  /** The table must be copied again, but none of its changes is left out meanwhile. `current` is how it is by now. */
  outdate(current: SourceTable): void;
  /** Something happened to the table that neither the log nor a copy can show, as when a partition is truncated. */
  gap(tableId: string): void;
  /** Whether the destination or its readers keep the table's rows, so that a new copy mends a gap. It may need every change too. */
  holdsRows(tableId: string): boolean;
  /** Whether a mapping goes by the names of the table's columns, so that a wrong name could expose a hidden value. */
  mapsColumns(tableId: string): boolean;
  /** Any column may have to be hidden because it references a hidden one. */
  readonly followsForeignKeys?: boolean;
  /** The log has added a foreign key. The sink is then full until it has asked for `SourceSession.columnReferences`. */
  foreignKeyAdded?(): void;
  commit(): void;
}

/** The further calls that a log-only source needs. */
export interface LogSink extends ChangeSink {
  /** Such a log can also carry the rows of an initial copy, as the operation `snapshot`. */
  change(tableId: string, operation: "snapshot" | "insert" | "update" | "delete", image: RowImage): void;
  /** Announces a table before its first change. */
  appear(table: SourceTable): void;
  /** Turns an unreadable entry into a dead letter. */
  reject(entry: Unreadable): void;
  /** The destination's columns and key for this table, under the source's names. Null if there is none to be read. */
  outline(table: TableName): Promise<TableOutline | null>;
}
