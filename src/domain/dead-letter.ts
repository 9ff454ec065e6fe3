import type { Change, Operation } from "./change.ts";
import type { Problem } from "./errors.ts";
import type { Column } from "./table.ts";

export type LetterStatus = "pending" | "replayed" | "superseded" | "discarded";

/** A change that the destination refused. Stored as JSON. */
export interface DeadLetter {
  readonly version: 1;
  /** Counts from 1 within its pipeline, in the order of the changes. */
  readonly id: number;
  /** Rises within the pipeline with each write of any letter, so that a copy can tell what it lacks. */
  readonly revision: number;
  readonly tableId: string;
  /** The source's name for the table. */
  readonly table: string;
  readonly operation: Operation;
  readonly position: string;
  /** Lets a replay be the same record as the change was. */
  readonly origin?: Pick<Change<unknown>, "moment" | "ordinal" | "copy">;
  /** The destination's columns at the time, which `before` and `after` follow. */
  readonly columns: readonly Pick<Column, "id" | "name">[];
  /** Rows as text; `decodeRow(Buffer.from(text))` gives the values. */
  readonly before: string | null;
  readonly after: string | null;
  /** The key that a later change must have to supersede the letter; null if none can. */
  readonly key: string | null;
  /** The key that the row had, where the change gave it a new one. */
  readonly formerKey: string | null;
  /** Unlike other problems, its message may quote the row. */
  readonly error: Problem;
  readonly attempts: number;
  readonly replayCount: number;
  readonly status: LetterStatus;
  readonly createdAt: string;
}
