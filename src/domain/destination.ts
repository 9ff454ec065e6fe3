import type { ValueFilter } from "./cascade.ts";
import type { Change } from "./change.ts";
import type { Checkpoint, StoredTable, TableState } from "./checkpoint.ts";
import type { TargetCounter } from "./counter.ts";
import type { DeadLetter } from "./dead-letter.ts";
import type { Finding, FlowError } from "./errors.ts";
import type { ExistingRows } from "./pipeline.ts";
import type { Row } from "./row.ts";
import type { RowReader, Rows } from "./source.ts";
import type { TableName } from "./table-name.ts";
import type { Shape, TableOutline, Target } from "./table.ts";

/** A set of rows, each key at most once. `rows` holds `count` of them, several to a buffer. */
interface RowSet {
  readonly target: Target;
  readonly rows: readonly Buffer[];
  readonly count: number;
}

export type Write =
  /** Rows that should be new. It may be rejected if one is not. */
  | (RowSet & { readonly kind: "insert" })
  | (RowSet & { readonly kind: "upsert" })
  /** Each row holds only the key. Without a key it is whole, and removes one of the rows equal to it. */
  | (RowSet & { readonly kind: "delete" })
  /** Each row holds the key to find, then the values for `columns`. Rejected if one is not found, unless `unsure`. */
  | (RowSet & { readonly kind: "update"; readonly columns: readonly number[]; readonly unsure: boolean })
  /** A soft-delete table has its rows marked with the time `at`. */
  | { readonly kind: "truncate"; readonly targets: readonly Target[]; readonly at: string };

export interface DestinationPlan {
  readonly targets: readonly Target[];
  readonly existing: ExistingRows;
}

export interface DestinationReport {
  readonly findings: readonly Finding[];
  /** As a source would give it for the same database; null if it could not be reached. */
  readonly identity: string | null;
}

/** How destinations differ, as far as the flow must know. */
export interface Capabilities {
  /**
   * For a generated column that the log lacks. `compute`: it evaluates `Column.generated`. `reread`: it needs the
   * value, so each changed row is read again and no column is marked as generated. `omit`: it leaves the column out.
   */
  readonly unloggedColumns: "compute" | "reread" | "omit";
  /** `sets`: a batch folded to each key's last state. `changes`: every change in order, so only the mode `mirror`. */
  readonly takes: "sets" | "changes";
  /** Nothing of a transaction that is never committed is seen by anyone. */
  readonly atomic: boolean;
}

/** Where rows go. Failures are FlowErrors of the side `destination`. */
export interface Destination {
  readonly capabilities: Capabilities;
  /** Changes nothing. */
  check(plan: DestinationPlan): Promise<DestinationReport>;
  /**
   * With an epoch, ends the sessions of lower ones and fences them off. Without one, the session may only work on
   * dead letters, in turns with the run. Aborting `signal` closes it.
   */
  connect(epoch: number | null, signal: AbortSignal): Promise<DestinationSession>;
  probe(): Promise<void>;
  /** Removes the checkpoint, the claims and the dead letters. */
  remove(): Promise<void>;
  /** For a source whose log lacks types. Null if there is no such table. */
  outline?(table: TableName): Promise<TableOutline | null>;
  /** Shows what is committed now, until `signal` is aborted. Absent where rows cannot be read back. */
  snapshot?(signal: AbortSignal): Promise<DestinationSnapshot>;
  /**
   * Moves counters on to their source's, never back. Resolves, for each one given, to the names of those here that
   * stand for it, which may be none. Absent where there can be no cutover to this destination.
   */
  advanceCounters?(counters: readonly TargetCounter[]): Promise<string[][]>;
}

/** A table to be compared with its source. */
export interface ComparedTable {
  readonly target: Target;
  /** The source's key as places in `target`, which an append table does not have as its own. */
  readonly key: readonly number[];
  /** A mapping made some of its values, so they may not be spelled as their type prints them. */
  readonly transformed: boolean;
}

export interface DestinationSnapshot {
  pendingLetters(): Promise<PendingLetter[]>;
  /** "changed" if it was altered since the snapshot; "absent" if the table, or one of its columns, is not there. */
  open(table: ComparedTable): Promise<StoredRows | "changed" | "absent">;
}

/** A table's rows in a snapshot. They have the target's columns, less those of its mode, whose ids are negative. */
export interface StoredRows {
  /**
   * Reads, in any order and as often as asked, those that stand for a source's row: not the soft-deleted ones; of an
   * append table each key's newest since the last truncate, unless it is a delete, and without a key all but deletes.
   */
  scan(reader: RowReader): Promise<"done" | "changed">;
  /**
   * The source's rows, in their order, as `scan` would give them had they been written here. One that the table's
   * types refuse stays as it is. Null where rows come back as they went in.
   */
  readonly asStored: ((rows: Rows) => Promise<Rows>) | null;
}

export interface DestinationSession {
  readonly identity: string;
  /** The letters in the control database are the originals, not a copy. */
  readonly lettersInControl?: true;
  /** Null where this pipeline has committed nothing here. */
  load(): Promise<{ readonly checkpoint: Checkpoint; readonly tables: readonly StoredTable[] } | null>;
  /** Locks the checkpoint and checks the epoch. */
  begin(): Promise<DestinationTransaction>;
  /** The next few letters, in the order of their revisions. */
  lettersAfter(revision: number): Promise<DeadLetter[]>;
  warnings(): readonly Finding[];
}

export interface DestinationTransaction {
  /** The highest id and revision among the letters when the transaction began. */
  readonly letterMarks: LetterMarks;
  /** Told of a batch's definitions before any of its rows, where a table cannot be altered once it has been written. */
  expect?(targets: readonly Target[]): Promise<void>;
  /** Claims the table, and creates or alters it to fit. `existing` is for rows that it holds when first claimed. */
  define(target: Target, existing: ExistingRows): Promise<void>;
  /** Ahead of a resync: makes again what is missing of a table that was defined before. */
  restore(target: Target): Promise<void>;
  /** The table stays, but no longer follows its source. */
  forget(tableId: string): Promise<void>;
  /** The target as it was last defined. */
  target(tableId: string): Promise<Target | null>;
  /**
   * With `sweep`, or if `define` found rows to replace, those not written between now and `finishCopy` are removed
   * then. A table without a key is emptied at once: its copy ends in this transaction.
   */
  startCopy(target: Target, sweep: boolean): Promise<void>;
  finishCopy(target: Target): Promise<void>;
  /** Whether changes to the table must be written in the source's order, as with a foreign key that is enforced. */
  keepsOrder(target: Target): Promise<boolean>;
  /** Whether a row that gets a new key must be updated in place, as with columns that only the destination has. */
  movesInPlace(target: Target): Promise<boolean>;
  /** All of the writes take effect or none. After a `rejected` or `contention` error the transaction goes on. */
  writeBatch(writes: readonly Write[]): Promise<void>;
  /** In place of `writeBatch`, where the destination takes changes. It stops at the first row that is rejected. */
  writeChanges?(changes: readonly Change<{ readonly target: Target }>[]): Promise<Shortfall | null>;
  /** Shown each change once, as the queue has it, before any attempt to write it. */
  announce?(changes: readonly Change<Shape>[]): Promise<void>;
  /** The newest row that a table with history holds for a key, which is given as the values of `key`. */
  latestRow(target: Target, key: readonly number[], values: Row): Promise<Row | null>;
  /** Up to `limit` of the rows, as `StoredRows.scan` gives them, that meet all filters. For a source's cascades. */
  rowsMatching(
    table: Omit<ComparedTable, "transformed">,
    filters: readonly ValueFilter[],
    limit: number,
  ): Promise<Row[]>;
  pendingLetters(): Promise<PendingLetter[]>;
  letter(id: number): Promise<DeadLetter>;
  saveLetter(letter: DeadLetter): Promise<void>;
  /** Claims a range of frames. False if it was claimed before. */
  markProcessedIfAbsent(range: FrameRange): Promise<boolean>;
  /** Durable once it resolves. A `rejected` error means that a deferred constraint failed, and nothing was kept. */
  commit(advance: Advance | null): Promise<void>;
}

export interface Shortfall {
  /** How many rows came before the rejected one. They are written for good. */
  readonly written: number;
  readonly rejection: FlowError;
}

export interface LetterMarks {
  readonly id: number;
  readonly revision: number;
}

export type PendingLetter = Pick<DeadLetter, "id" | "tableId" | "table" | "key" | "formerKey">;

export interface FrameRange {
  readonly firstFrame: number;
  readonly lastFrame: number;
  readonly firstPosition: string;
  readonly lastPosition: string;
  readonly events: number;
}

export interface Advance {
  readonly checkpoint: Checkpoint;
  /** By table id; null removes the table. */
  readonly states: ReadonlyMap<string, TableState | null>;
  /** By table id, the new totals of those that changed. */
  readonly eventCounts: ReadonlyMap<string, number>;
}
