// A source's snapshot, and how its rows are read. source.ts tells when a run takes one.
import type { KeyRange, RowSum, WholeSum } from "./key-range.ts";
import type { LogPoint } from "./position.ts";
import type { SourceTable } from "./source-table.ts";
import type { Shape } from "./table.ts";

/** Several rows, back to back. The buffer is valid only until `RowReader.take` resolves. */
export interface Rows {
  readonly bytes: Buffer;
  readonly count: number;
  /** They are in Postgres's binary form, and not lines of text. Only a reader with `takesBinary` gets such rows. */
  readonly binary?: boolean;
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
  /** Whether the catalog proves that the log has each insert between the two. An outbox then needs no new copy. */
  loggedEveryInsert?(known: SourceTable, current: SourceTable): boolean;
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
  /** See `RowReader.takesBinary`. */
  takesBinary?(table: Table): boolean;
  take(table: Table, rows: Rows): Promise<void>;
  ended(table: Table): Promise<void>;
}

/** Receives the rows of a copy. */
export interface RowReader {
  /** The most rows to pass to one call of `take`. */
  readonly maxRows: number;
  /** The table has a binary form (values/binary.ts), and a source that can send its rows in it should. */
  readonly takesBinary?: boolean;
  /** The source must wait for this before it passes more. */
  take(rows: Rows): Promise<void>;
}
