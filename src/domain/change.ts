import { formatPosition, type Moment } from "./position.ts";
import { keyOf, type Row } from "./row.ts";

export type Operation = "snapshot" | "insert" | "update" | "delete" | "truncate";

/** One change to a table, or `count` rows that were inserted or copied one after another. */
export interface Change<Table> {
  readonly table: Table;
  readonly operation: Operation;
  readonly moment: Moment;
  /** The place of the first row within its moment. Rows that a filter removed are counted too. */
  readonly ordinal: number;
  readonly count: number;
  /** A delete has it. An update has it where the key changed, or the source logs whole old rows. */
  readonly before: Row | null;
  /** `count` rows, end to end. */
  readonly after: Buffer | null;
  /** Copied rows that are still in Postgres's binary form, in place of `after`. Only a run's delivery meets them. */
  readonly binary?: Buffer | undefined;
  /** `after` lacks a value, such as a large one that the update left alone. */
  readonly partial: boolean;
  /** The destination may or may not hold the row already, as during a copy. Neither is an error. */
  readonly presenceUnknown: boolean;
  /** Identifies the rows of a table's copy, since their positions differ from run to run. */
  readonly copy?: CopyMark;
  /** Worked out from a cascade. All changes of one cascade share its position. */
  readonly derived?: true;
  /** From a dead letter, so it comes later than changes with higher positions. */
  readonly replayed?: true;
  /** Its frame has `UNFIT_MARK` somewhere, so its own rows may have it. */
  readonly markedUnfit?: true;
}

/** Tells one copy of a table from the next. */
export interface CopyMark {
  readonly round: number;
  /** The ordinal that the copy's first row would have, had all rows been read at this cut. */
  readonly firstOrdinal: number;
  /** Set if the table's first row, or its last, is among the rows of this frame. */
  readonly first?: CopyEdge;
  readonly last?: CopyEdge;
}

export interface CopyEdge {
  readonly ordinal: number;
  /** It is also the first or last row of all the tables that are being copied together. */
  readonly ofAll: boolean;
}

/** The beginning or the end of a table's copy. Between the two, every row of the table is sent at least once. */
export interface CopyBound {
  readonly operation: "copy-begin" | "copy-end";
  /** It has no place of its own among the changes, and so shares that of the row before it. */
  readonly position: string;
  /** The time of its cut, and of the cut at which the copy began, in microseconds since 1970. */
  readonly at: number;
  readonly begunAt: number;
}

/** The position of a change's last row. */
export function lastPosition({ moment, ordinal, count }: Change<unknown>): string {
  return formatPosition(moment, ordinal + count - 1);
}

/** Whether an update gives its row other values in the columns `key`. With no key, the whole row counts. */
export function changesKey({ before, after }: Change<unknown>, key: readonly number[]): boolean {
  return before !== null && after !== null && keyOf(before, key) !== keyOf(after, key);
}
