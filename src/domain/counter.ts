import type { TableName } from "./table-name.ts";

/** How far a sequence or an AUTO_INCREMENT column has counted. No log carries this. */
export interface CounterState {
  /** A whole number, in digits. */
  readonly value: string;
  /** `value` has been handed out. If not, it is the next one. */
  readonly used: boolean;
  readonly descending: boolean;
}

export interface SourceCounter extends CounterState {
  /** Null where it is a mere property of its column. */
  readonly name: TableName | null;
  /** The captured columns that it fills. None for a free-standing sequence. */
  readonly columns: readonly { readonly tableId: string; readonly column: string }[];
}

/** A source's counter under the destination's names. */
export interface TargetCounter extends CounterState {
  /** The sequence to set if none of the columns has one. */
  readonly name: TableName | null;
  readonly columns: readonly { readonly table: TableName; readonly column: string }[];
}
