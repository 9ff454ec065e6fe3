import { createHash } from "node:crypto";
import type { Change, Operation } from "./change.ts";
import type { Problem } from "./errors.ts";
import type { Column } from "./table.ts";

export type DeadLetterStatus = "pending" | "replayed" | "superseded" | "discarded";

/** A change that the destination refused. Stored as JSON. */
export interface DeadLetter {
  readonly version: 1;
  /** Counts from 1 within its pipeline, in the order of the changes. */
  readonly id: number;
  /** Rises within the pipeline whenever any dead letter is saved, so that a copy can tell which ones it lacks. */
  readonly revision: number;
  readonly tableId: string;
  /** The source's name for the table. */
  readonly table: string;
  readonly operation: Operation;
  readonly position: string;
  /** Gives a replayed change the same record id as the first attempt had. */
  readonly origin?: Pick<Change<unknown>, "moment" | "ordinal" | "copy">;
  /** The destination's columns at the time. `before` and `after` hold a value for each. */
  readonly columns: readonly Pick<Column, "id" | "name">[];
  /** Rows as text; `decodeRow(Buffer.from(text))` gives the values. */
  readonly before: string | null;
  readonly after: string | null;
  /** A later change with this key supersedes the dead letter. Null if none can. */
  readonly key: string | null;
  /** The key that the row had, where the change gave it a new one. */
  readonly formerKey: string | null;
  /** Unlike other problems, its message may quote the row. */
  readonly error: Problem;
  readonly attempts: number;
  readonly replayCount: number;
  readonly status: DeadLetterStatus;
  readonly createdAt: string;
  /** The id of the dead letter that this one's change superseded. */
  readonly replaces?: number;
  /** A foreign key rejected the change, so the end of another table's copy may let it through. */
  readonly byForeignKey?: true;
}

/** The most bytes of dead letters that are read, written or held at once, unless a single one is larger. */
export const DEAD_LETTER_PAGE_BYTES = 2 * 1024 * 1024;

/** The revision of a dead letter that only shows a row of a batch which has not committed. No real one has it. */
export const EXAMPLE_REVISION = 0;

const LONGEST_KEY = 1024;

/** About how many bytes it takes. */
export function sizeOf({ before, after, error, columns }: DeadLetter): number {
  return 500 + (before?.length ?? 0) + (after?.length ?? 0) + error.message.length + 40 * columns.length;
}

/** The key as dead letters spell it. A long one, such as a whole row, gives way to its digest, since a run keeps them all. */
export function shortKey(key: string): string {
  return key.length > LONGEST_KEY ? `\\#${createHash("sha256").update(key).digest("base64")}` : key;
}

export interface DeadLetterSize {
  readonly id: number;
  readonly bytes: number;
}

/** The part of a pending dead letter that a run keeps in memory. Stored as JSON too. */
export type PendingDeadLetter = Pick<DeadLetter, "id" | "tableId" | "table" | "key" | "formerKey" | "byForeignKey">;

export function asPending({ id, tableId, table, key, formerKey, byForeignKey }: PendingDeadLetter): PendingDeadLetter {
  const keys = { key: key && shortKey(key), formerKey: formerKey && shortKey(formerKey) };
  return { id, tableId, table, ...keys, ...(byForeignKey && { byForeignKey }) };
}

/** The highest id and revision among a pipeline's dead letters. */
export interface DeadLetterMarks {
  readonly id: number;
  readonly revision: number;
}

/** The dead letters that exist at one moment. `revision` is the highest among them. */
export interface DeadLetterIds {
  readonly ids: readonly number[];
  readonly revision: number;
}

/** With neither `id` nor `table`, it is about every pending dead letter. */
export interface DeadLetterRequest {
  readonly action: "replay" | "discard";
  readonly id?: number;
  readonly table?: string;
}
