import type { ValueFilter } from "../../domain/cascade.ts";
import type { Change, CopyBound } from "../../domain/change.ts";
import type { Finding, FlowError } from "../../domain/errors.ts";
import { eachRow, type Row } from "../../domain/row.ts";
import type { WriteRules } from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import type { DestinationTables } from "../tables/table-keeper.ts";

export interface Route extends WriteRules {
  readonly target: Target;
  /** The source's name for the table. */
  readonly table: string;
  /** It comes to hold if the table gains a column of its own. */
  movesInPlace: boolean;
}

export type RoutedChange = Change<Route>;

/** How changes get into one kind of destination. All of it happens in the open transaction. */
export interface WritePath {
  readonly tables: DestinationTables;
  rulesFor(target: Target): Promise<WriteRules>;
  /** Writes them all, except those that it hands to `singleRows`, in their order. */
  write(changes: readonly RoutedChange[], singleRows: SingleRows): Promise<void>;
  /** For a destination that cannot sweep a table itself, and leaves that to its readers. */
  markCopy?(target: Target, bound: CopyBound): Promise<void>;
  /** One attempt at one row. Resolves to the rejection, if there is one. */
  tryWrite(change: RoutedChange): Promise<FlowError | null>;
  /** These look at a table's rows, and find none where the destination keeps no tables. */
  latestRow(target: Target, key: readonly number[], values: Row): Promise<Row | null>;
  findRows(target: Target, key: readonly number[], filters: readonly ValueFilter[], limit: number): Promise<Row[]>;
  /** Removes the row with this key if the destination allows it, though the source had no such change. */
  removeRow(target: Target, key: string): Promise<void>;
  warnings(): readonly Finding[];
}

/** Takes the rows that cannot go with the others. */
export interface SingleRows {
  /** Whether the change must be written by itself, because its row has a pending dead letter or an unfit value. */
  needs(change: RoutedChange): boolean;
  /** `rejection` is that of an attempt which was made already. Resolves to false if the row was rejected for good. */
  write(change: RoutedChange, rejection?: FlowError): Promise<boolean>;
}

/** Where the rows from `start` on that can go together end: after `most` of them, or at one that must go alone. */
export function endOfGroup(rows: readonly RoutedChange[], start: number, most: number, singleRows: SingleRows): number {
  let end = start;
  while (end < Math.min(rows.length, start + most) && !singleRows.needs(rows[end]!)) end++;
  return end;
}

/** Splits each change of several rows into a change for each. */
export function rowByRow<Table>(changes: readonly Change<Table>[]): Change<Table>[] {
  return changes.flatMap((change) => {
    if (change.count === 1) return change;
    let { ordinal } = change;
    return Array.from(eachRow(change.after!), (after) => ({ ...change, after, count: 1, ordinal: ordinal++ }));
  });
}
