import type { Reference } from "./cascade.ts";
// What a source connector implements. A run uses it in this order:
//
// 1. `Source.connect` opens a session.
// 2. On the first run, `startOver` picks a place in the log. Later runs have an offset from the checkpoint.
// 3. `stream` opens the log there, and capture calls `read` in a loop.
// 4. To copy tables or learn of schema changes, capture takes a `cut`. It reads the stream up to the cut's point, calls
//    `follow` with the cut's tables, copies what is needed, and closes the cut.
// 5. Once the destination has committed an offset, the run calls `acknowledge` with it.
//
// A place in the log has two forms. A point is a number that increases along the log, and is used to compare places. An
// offset is text that only the source understands, from which it can resume. Rows are lines of COPY text (row.ts).
// test/contract/source-suite.ts tests a source against these rules.
import type { SourceCounter } from "./counter.ts";
import type { Freezer } from "./cutover.ts";
import type { Finding, Problem } from "./errors.ts";
import type { KeyRange, RowSum, WholeSum } from "./key-range.ts";
import type { LogPoint } from "./position.ts";
import type { Row } from "./row.ts";
import type { StructureSource } from "./structure.ts";
import type { TableName } from "./table-name.ts";
import type { TableRules } from "./table-rules.ts";
import type { Shape, TableOutline } from "./table.ts";

/** A table as its source knows it. It is stored with the checkpoint, and handed back to the source in later runs. */
export interface SourceTable {
  /** The ids of the table and its columns must stay the same when they are renamed. */
  readonly shape: Shape;
  /**
   * The source's own record of what the catalog said about the table, in any format. The flow only stores and compares
   * it. The source uses it later to tell how the table has changed.
   */
  readonly basis: string;
  /** For a partitioned table, the ids that its partitions would have as tables of their own, once detached. */
  readonly parts?: readonly string[];
}

export interface SourceReport {
  /** Wrong settings, missing privileges, and tables that cannot be captured. An error prevents the start. */
  readonly findings: readonly Finding[];
  /** The tables that would be captured. */
  readonly tables: readonly Shape[];
  /** Those of them that the next start must alter before all their changes are logged, and will then copy. */
  readonly toBeAltered?: readonly TableName[];
  /** Identifies the database, so that two URLs for the same one are recognized. Null if it could not be reached. */
  readonly identity: string | null;
}

/**
 * Whether the destination keeps the table's changes themselves, as a feed, the change topic or an `append` table does.
 * A new copy cannot stand in for those. So the source passes on each logged change of such a table, in the shape that
 * the log gives it.
 */
export type NeedsEveryChange = (table: TableName) => boolean;

/** A database or topic whose log is read. Its methods fail with FlowErrors whose codes start with `source.`. */
export interface Source {
  /**
   * Checks that the pipeline can run, and changes nothing. A failure to connect is a finding, and is not thrown.
   * `selection` is the last run's `SourceSession.selection`. Aborting `signal` closes the check's connections.
   */
  check(selection?: string, signal?: AbortSignal): Promise<SourceReport>;
  /**
   * Opens the session of one run, and ends those of runs with a lower epoch. Aborting `signal` must close everything
   * that the session has opened, its stream and cuts included. Without `needsEveryChange`, no table needs that.
   */
  connect(epoch: number, signal: AbortSignal, needsEveryChange?: NeedsEveryChange): Promise<SourceSession>;
  /** How much log the server is keeping for this pipeline alone. Zero if it keeps its log regardless of readers. */
  retainedBytes(): Promise<number>;
  /**
   * Called while no run is active. Repairs anything of the pipeline's that makes the application's writes fail, such as
   * a publication of a table that has lost its primary key.
   */
  unblockWrites?(selection?: string): Promise<void>;
  /** Lets the server drop the log that it keeps for the pipeline. The pipeline must then start over. */
  releaseLog(): Promise<void>;
  /** Removes everything that the pipeline created at the source. It must be safe to call twice. */
  remove(): Promise<void>;
  /** Leave it out if the pipeline creates nothing at the source. */
  readonly footprint?: Footprint;
  /**
   * Set if there is only a log and no tables to read, as in Kafka. The stream then announces its tables through
   * `LogSink.appear`, and `cut` is never called.
   */
  readonly logOnly?: true;
  /** Reads what a cutover needs, without changing anything. Leave it out if the source does not support a cutover. */
  handover?(tables: readonly SourceTable[], signal?: AbortSignal): Promise<Handover>;
  /** Asked when the destination rejects a row. Null if the table is gone. */
  rulesOf?(tableId: string, signal: AbortSignal): Promise<TableRules | null>;
  /** Needed with `handover`. */
  readonly freezer?: Freezer;
  /** For `destination.structure`, and for comparing the two ends. */
  readonly structure?: StructureSource;
}

/** What a pipeline creates at its source. Each object is named for a message, as in `the slot syncflow_shop_…`. */
export interface Footprint {
  /** All that the pipeline may have created. */
  readonly objects: readonly string[];
  /** Those that exist, and whether the log is kept for the pipeline. `identity` is as in `SourceReport`. */
  find(signal: AbortSignal): Promise<{ identity: string; objects: string[]; keepsLog: boolean }>;
  /** Changes nothing, and fails as `Source.remove` would now. */
  requireRemovable(signal: AbortSignal): Promise<void>;
}

/** What a cutover must know about the source, and cannot learn from the log. */
export interface Handover {
  /** A finding for each selected table that is skipped, or whose changes are only partly captured. */
  readonly gaps: readonly Finding[];
  /** An open transaction has written to one of the tables. */
  readonly writing: boolean;
  /** The counters that these tables use, and those that belong to no table. */
  readonly counters: readonly SourceCounter[];
  /** A moment no later than the pipeline's first start, in the source's own terms. Absent if it cannot tell. */
  readonly began?: string | undefined;
}

/** One run's connection to the source. */
export interface SourceSession {
  /** The same value as `SourceReport.identity`. */
  readonly identity: string;
  /**
   * Abandons any earlier place in the log, and returns the offset of a new one, usually the log's end.
   *
   * A log-only source cannot be copied again, so it stays as close as its log allows to `previous`, the checkpoint's
   * offset. `known` has the tables from an earlier start. A source that assigns ids itself keeps theirs.
   */
  startOver(previous?: string, known?: readonly SourceTable[]): Promise<string>;
  /**
   * Opens the log at `offset`, and follows `tables`. It must throw a fatal error if any of the log after `offset` is
   * gone, and never skip ahead.
   */
  stream(offset: string, tables: readonly SourceTable[]): Promise<ChangeStream>;
  /** Whether a table from the checkpoint is still selected, which an edit can change. It is asked after `stream`. */
  chooses?(table: SourceTable): boolean;
  /**
   * For a source whose log shows no renames: what it needs to know a chosen or excluded table under a new name. The flow
   * stores it when it changes, and hands it to the next session's `recallSelection` before anything else.
   */
  readonly selection?: string | undefined;
  recallSelection?(stored: string | undefined): void;
  /**
   * Called before `stream` if the log may have transactions with the pipeline's `reverseMark`. Their changes must be
   * skipped. Leave it out if the stream always does so.
   */
  skipReverse?(): void;
  /** The selected tables as they are now. It is called for a pipeline that starts without a copy. */
  tables(): Promise<SourceTable[]>;
  /**
   * Whether the catalog differs from the followed tables, so that a cut is needed. It is polled, and should be cheap.
   * It also makes sure that the changes of new tables get logged, as by adding them to a publication.
   */
  catalogChanged(): Promise<boolean>;
  /** Returns a point above every commit so far. The stream must reach it even if nothing more is written. */
  mark(): Promise<LogPoint>;
  /**
   * For a source whose `mark` writes: the same without a write, since it is asked every few seconds. The point is above
   * every commit that is older than `behindMs`. The stream must reach it after the next `mark` at the latest.
   */
  logEnd?(): Promise<{ readonly point: LogPoint; readonly behindMs: number }>;
  /** Takes a snapshot. Returns null to be tried again later, as during a long transaction. */
  cut(): Promise<Cut | null>;
  /**
   * Set while a `cut` that returned null is still being taken. The stream may be read meanwhile, with this as its
   * `until`. Call `cut` again after each read: it raises the limit, or gives the cut. The stream is woken when that is ready.
   */
  readonly streamLimit?: LogPoint | undefined;
  /** The current warnings for the pipeline's status, such as tables that are skipped. */
  warnings(): readonly Finding[];
}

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
  /** Whether the destination keeps the table's rows, and so needs a new copy after a gap. It may need every change too. */
  holdsRows(tableId: string): boolean;
  /** Whether a mapping goes by the names of the table's columns, so that a wrong name could expose a hidden value. */
  mapsColumns(tableId: string): boolean;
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

/** Several rows, back to back. The buffer is valid only until `RowReader.take` resolves. */
export interface Rows {
  readonly bytes: Buffer;
  readonly count: number;
}

/**
 * What a table needs after the catalog changed: no copy, a whole one, or one from a cursor (a new partition). `gap` is
 * a whole one for a table whose changes were left out of the log for a while.
 */
export type CopyNeed = null | "whole" | "gap" | { readonly cursor: string };

/** A snapshot that shows exactly the commits below `point`. The stream delivers exactly the rest. */
export interface Cut {
  readonly point: LogPoint;
  /** Microseconds since 1970. */
  readonly takenAt: number;
  /**
   * The selected tables in the snapshot. Read this only once the stream has reached `point`, because their ids may
   * depend on the DDL that the stream has seen.
   */
  readonly tables: readonly SourceTable[];
  /**
   * Set if the cut has left out tables or partitions whose changes are not yet sure to be logged, so another cut must
   * follow. It lists the whole tables among them. None of them is followed yet.
   */
  readonly postponed?: readonly Shape[] | undefined;
  /** A rough count, used to show a copy's progress. */
  estimateRows(table: SourceTable): number;
  /**
   * Compares a table as it was last known with how this cut shows it. `cursor` is that of a copy that is under way. The
   * result is "whole" if that copy could miss rows, and a cursor in the result covers what it has left too.
   */
  copyNeed(known: SourceTable, current: SourceTable, cursor: string | null): Promise<CopyNeed>;
  /** Returns `known` without the `parts` that `current` has lost, so that `copyNeed` passes over their loss. */
  withoutLostParts?(known: SourceTable, current: SourceTable): SourceTable;
  /**
   * Copies the next part of a table, about a fraction of a second's work. A null `cursor` means the start. The result's
   * `next` is the cursor for the following part, or null at the end. A cursor is stored, and must work in a later cut,
   * whatever has become of the table, as long as its key is the same.
   *
   * It resolves to "changed", having read nothing, if the table is locked or was altered since the cut. A table without
   * a key is read whole, because the stream could not tell which of its rows were already copied.
   */
  copy(
    table: SourceTable,
    cursor: string | null,
    reader: RowReader,
    limits?: PartLimits,
  ): Promise<{ next: string | null } | "changed">;
  /**
   * Copies many tables whole, one after another, in a few round trips. It passes over those that are locked or altered,
   * or do not fit into one part or into `maxBytes`.
   */
  copySmall?(tables: readonly SourceTable[], reader: TablesReader<SourceTable>, maxBytes: number): Promise<void>;
  /** For verify: the sums, by table id, of the tables that `copySmall` would copy. */
  sumSmall?(tables: readonly SourceTable[], maxBytes: number): Promise<Map<string, WholeSum>>;
  /** Reads the rows with these keys, each in the form that `keyOf` returns. A key that has no row is skipped. */
  reread(table: SourceTable, keys: readonly string[], reader: RowReader): Promise<"done" | "changed">;
  /** For verify, which reads a table several times from one cut, while the stream goes on. */
  ranges(table: SourceTable): SourceRanges;
  close(): Promise<void>;
}

/** Reads one table in a snapshot. A read resolves to "changed" if the table is locked or was altered since. */
export interface RangeReader {
  /** The most columns that a bound may have. With 0, the table can only be read whole. */
  readonly boundColumns: number;
  /** Two readers with the same method have equal sums only for equal rows. Null if `sum` must not be called. */
  readonly sumMethod: string | null;
  /** Reads the rows in any order, as often as asked. */
  scan(range: KeyRange, reader: RowReader): Promise<"done" | "changed">;
  /** Has the database add up the hashes of the rows that `scan` would read. */
  sum(range: KeyRange): Promise<RowSum | "changed">;
}

export interface SourceRanges extends RangeReader {
  /** The range of about `rows` rows that follows `after`, with a bound of so many columns. The last is open. */
  next(after: string | null, rows: number, columns: number): Promise<KeyRange | "changed">;
}

export interface PartLimits {
  /** About the most that a part should hold, if that is less than the source's own choice. */
  readonly maxBytes: number;
  /** The rows may come in another order each time, as they do from several connections. */
  readonly anyOrder: boolean;
}

/** Receives the rows of several tables. Each table ends before the next begins. */
export interface TablesReader<Table> {
  readonly maxRows: number;
  take(table: Table, rows: Rows): Promise<void>;
  ended(table: Table): Promise<void>;
}

/** Receives the rows of a copy. */
export interface RowReader {
  /** The most rows to pass to one call of `take`. */
  readonly maxRows: number;
  /** The source must wait for this before it passes more. */
  take(rows: Rows): Promise<void>;
}
