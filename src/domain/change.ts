import type { Moment } from "./position.ts";
import type { Row } from "./row.ts";

export type Operation = "snapshot" | "insert" | "update" | "delete" | "truncate";

/** One change to a table, or a run of `count` inserted or copied rows. */
export interface Change<Table> {
  readonly table: Table;
  readonly operation: Operation;
  readonly moment: Moment;
  /** Of the first row, within its moment, counted before filtering. */
  readonly ordinal: number;
  readonly count: number;
  /** A delete has it. An update has it where the key changed or the source logs whole old rows. */
  readonly before: Row | null;
  /** `count` rows, end to end. */
  readonly after: Buffer | null;
  /** `after` lacks a value. */
  readonly partial: boolean;
  /** The destination may or may not hold the row already, and neither is an error. */
  readonly unsure: boolean;
  /** Only for rows of a table's copy, which get another position each time that a run reads them. */
  readonly copy?: CopyMark;
  /** Worked out from a cascade, whose position it shares with others. */
  readonly derived?: true;
  /** From a dead letter, so it comes out of turn. */
  readonly replayed?: true;
}

/** Tells one copy of a table from the next. */
export interface CopyMark {
  readonly round: number;
  /** The ordinal of its first row, if all of them were read at this cut. */
  readonly firstOrdinal: number;
}
