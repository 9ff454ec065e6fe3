import type { CopyBound } from "../../../domain/change.ts";
import type { Finding } from "../../../domain/errors.ts";
import type { ChangeRecord, DirectSender, RecordFormat } from "../../../domain/record.ts";
import type { Shape } from "../../../domain/table.ts";
import type { RowCursor } from "./row-cursor.ts";

/** Where a pipeline's records come from. */
export interface RecordOrigin {
  /** Keeps the ids of two pipelines apart. */
  readonly instance: string;
  /** As Debezium names its connectors: `postgresql`, `mysql`. */
  readonly connector: string;
  /** Null where a table's schema is its database. */
  readonly database: string | null;
}

/** Turns the changes to one shape of a table into records. `formats/encoders.ts` chooses it. */
export interface TableEncoder {
  /**
   * The records of one row, which are accepted or rejected together. There may be none. `part` is appended to their
   * position. A `rejected` error makes the row a dead letter.
   */
  encode(row: RowCursor, part: string): readonly ChangeRecord[];
  /**
   * Hands a usual row's records to the context's `direct` sender. Returns the size of the value, or 0 if nothing was
   * sent, and the row must go through `encode`.
   */
  trySend?(row: RowCursor): number;
  /** For a format that has a record for the beginning and the end of a copy. */
  encodeBound?(bound: CopyBound): ChangeRecord;
}

export interface EncoderContext {
  readonly origin: RecordOrigin;
  readonly format: RecordFormat;
  readonly direct: DirectSender | undefined;
  /** The warning stays for the rest of the run. */
  readonly warn: (warning: Finding) => void;
  /** Aborted when the run ends. */
  readonly signal: AbortSignal;
}

/** The columns that a record is keyed by. A replica identity comes first, since a delete carries nothing else. */
export function recordKey({ key, primaryKey }: Shape): readonly number[] {
  return key.length > 0 ? key : primaryKey;
}

/** The indexes of the columns that a record has. */
export function recordColumns({ columns }: Shape): number[] {
  return [...columns.keys()].filter((column) => !columns[column]!.unlogged);
}
