import type { Reference } from "../../domain/cascade.ts";
import type { Unreadable } from "../../domain/change-stream.ts";
import type { Change, CopyBound, CopyMark } from "../../domain/change.ts";
import type { QueuedAt, HighWaterMark, TableState } from "../../domain/checkpoint.ts";
import type { Problem } from "../../domain/errors.ts";
import type { Moment } from "../../domain/position.ts";
import type { Row } from "../../domain/row.ts";
import type { Shape } from "../../domain/table.ts";

/*
 * A frame, little-endian:
 *   "SF", version (u16), CRC-32 of all that follows it (u32), length of the text (u32)
 *   text: the header as JSON, then a line of JSON for each shape that the entries use
 *   entries:
 *     a moment: code (u8), high (u32), low (u32), committedAt (f64)
 *     a step:   code and flags (u8), shape (u16), ordinal (f64), count (u32), two lengths (u32), old row, new rows
 *               A step of a whole table has its time in place of the ordinal. An unreadable entry has JSON in place of rows.
 *               So has a step that begins or ends a copy.
 *               A cascade has its graph in place of a shape, and the parent's values in place of rows.
 */
export const MAGIC = 0x4653;
/** Only a frame that has rows in binary form needs the later version. */
export const [TEXT_VERSION, BINARY_VERSION] = [1, 2];
export const PREFIX_BYTES = 12;
export const MOMENT_BYTES = 17;
export const STEP_BYTES = 23;

export const CODES = {
  snapshot: 0,
  insert: 1,
  update: 2,
  delete: 3,
  truncate: 4,
  define: 5,
  forget: 6,
  "start-copy": 7,
  "start-sweep": 8,
  "finish-copy": 9,
  restore: 10,
  reject: 11,
  cascade: 12,
  clear: 13,
} as const;
export const TRANSACTION = 14;
export const CUT = 15;
export const CODE_MASK = 0x0f;
export const PARTIAL = 0x10;
export const PRESENCE_UNKNOWN = 0x20;
/** The rows are in Postgres's binary form. See values/binary.ts. */
export const BINARY = 0x40;

/** Something that happens to a table as a whole. */
export interface TableStep {
  readonly operation: "define" | "restore" | "forget" | "start-copy" | "start-sweep" | "finish-copy" | "clear";
  readonly table: Shape;
  /** The time of its transaction or cut, in microseconds since 1970. */
  readonly at: number;
  /** Set where a copy of all rows begins or ends. A table that joins without a copy has its `finish-copy` too. */
  readonly bound?: CopyBound;
}

/** The table of a `clear` step, as an edited mapping has it. */
export interface ClearedShape extends Shape {
  /** The ids of the columns that the edit hides. Their old values must go. */
  readonly cleared: readonly number[];
  /** A new copy of the table follows. */
  readonly copied: boolean;
  /** The cause is a rename and not an edit, so the frames of this run have the old values too. */
  readonly inRun?: true;
}

/** An entry of the source's log that could not be read. It becomes a dead letter. */
export interface UnreadableStep {
  readonly operation: "reject";
  readonly table: Shape;
  readonly at: number;
  readonly entry: { readonly position: string; readonly row: Unreadable["content"]; readonly problem: Problem };
}

/** The foreign key that has acted, then those that it can set off, each with its table. */
export interface CascadeGraph {
  readonly links: readonly { readonly reference: Reference; readonly shape: Shape }[];
}

/** Changes that the log leaves out, and that delivery works out from the destination's rows. */
export interface CascadeStep {
  readonly operation: "cascade";
  readonly table: Shape;
  readonly at: number;
  readonly origin: { readonly moment: Moment; readonly ordinal: number };
  readonly graph: CascadeGraph;
  readonly before: Row;
  readonly after: Row | null;
}

export type Step = Change<Shape> | TableStep | UnreadableStep | CascadeStep;

export function isChange(step: Step): step is Change<Shape> {
  return "moment" in step;
}

/** Where a run's frames begin. They replace any that an earlier run left with those numbers. */
export interface RunStart {
  readonly epoch: number;
  readonly frame: number;
  readonly sequence: number;
  /** The last frame that was delivered before the run. Absent where history begins. */
  readonly previous?: QueuedAt;
  /** The revision of the definition that the run has. Absent in frames of 0.1.0. */
  readonly revision?: number;
}

export interface FrameHeader {
  readonly run: RunStart;
  readonly number: number;
  readonly generation: number;
  /** How far the changes had come before the frame. */
  readonly from: HighWaterMark;
  /** How far they have come with it. */
  readonly reach: HighWaterMark;
  /** Rows and row changes in the frame. */
  readonly events: number;
  /** By table id, the source's events that it stands for. That includes those which a filter removed. */
  readonly counted: Readonly<Record<string, number>>;
  /** Present where its snapshot rows are of a table's copy, rather than keys read again. */
  readonly copy?: CopyMark;
  /** Present where it defines or restores a table. */
  readonly alters?: true;
  /** Present where the frame ends between transactions, so that the destination may commit. */
  readonly closing?: Closing;
}

export interface Closing {
  readonly offset: string;
  readonly resync: number;
  /** By table id, the states that changed since the last closing frame. Null for a table that is gone. */
  readonly states: Readonly<Record<string, TableState | null>>;
}
