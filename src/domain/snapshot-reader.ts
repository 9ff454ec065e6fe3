import type { RangeReader, Rows } from "./cut.ts";
import type { WholeSum } from "./key-range.ts";
import type { Target } from "./table.ts";

/** Reads the destination as it was at one moment, on a connection of its own. */
export interface SnapshotReader {
  /** Null if the table, or one of its columns, is not there. */
  open(table: ComparedTable): Promise<StoredRows | null>;
  /**
   * Sums many tables whole, in a few round trips. The result is by table id, and any table may be left out of it. No
   * more of a table is read than is needed to see that it holds more than `rows`.
   */
  sumSmall?(tables: readonly (ComparedTable & { readonly rows: number })[]): Promise<Map<string, StoredSum>>;
}

export type StoredSum = WholeSum & Pick<StoredRows, "retyped">;

/** A table to be compared with its source. */
export interface ComparedTable {
  readonly target: Target;
  /** The source's key, as places in `target`. An `append` table has no key of its own. */
  readonly key: readonly number[];
  /** A mapping made some of its values, so they may not be spelled as their type prints them. */
  readonly transformed: boolean;
  /** The pipeline lets a narrower column round its values, so a rounded value is no difference. */
  readonly mayRound?: boolean;
}

export interface RetypedColumn {
  readonly name: string;
  /** The type that the column has, and the one that SyncFlow would give it, as the destination spells them. */
  readonly found: string;
  readonly wanted: string;
}

/**
 * The rows that stand for a source's row, in a snapshot. That leaves out soft-deleted rows. In an `append` table it is
 * each key's newest row since the last truncate, unless that is a delete; without a key, it is all rows but deletes.
 * They have the target's columns, except those that its mode adds.
 */
export interface StoredRows extends RangeReader {
  readonly retyped: readonly RetypedColumn[];
  /**
   * Spells the source's rows, in their order, as `scan` would give them had they been written here. A row that the
   * table's types refuse stays as it is. Null where rows come back as they went in.
   */
  readonly asStored: ((rows: Rows) => Promise<Rows>) | null;
}
