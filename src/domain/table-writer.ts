import type { ValueFilter } from "./cascade.ts";
import type { Change, CopyBound } from "./change.ts";
import { type Finding, FlowError } from "./errors.ts";
import type { Leftover, Owe, OwnedTable, Ownership } from "./ownership.ts";
import type { Row } from "./row.ts";
import type { CheckpointUpdate } from "./state-store.ts";
import type { TableName } from "./table-name.ts";
import type { Column, Shape, Target, UserType } from "./table.ts";

/** Takes every change in order, and cannot take one back. */
export interface ChangeWriter {
  /** Resolves to null once all are accepted. It stops at the first row that is rejected. */
  write<Table>(changes: readonly Change<Table>[], shapeOf: (table: Table) => Shape): Promise<PartialWrite | null>;
  /** Tells the readers, if their format has a record for it. Resolves once that is accepted. */
  markCopy(table: Shape, bound: CopyBound): Promise<void>;
  warnings(): readonly Finding[];
}

export interface PartialWrite {
  /** How many rows came before the rejected one. They are written for good. */
  readonly written: number;
  readonly rejection: FlowError;
}

/** Writes tables in a database. The flow decides what happens to a table, and the writer supplies the SQL. */
export interface SetWriter {
  readonly definer: TableDefiner;
  /** Without it, tables are defined and copied one by one. */
  readonly groups?: GroupWriter;
  /** Once a write has succeeded, the writer has no more use for the rows' bytes, so their memory can go at once. */
  readonly keepsNoRows?: boolean | undefined;
  /** All of the writes take effect, or none. After a `rejected` or `contention` error the transaction goes on. */
  write(writes: readonly Write[], tableOf: (target: Target) => OwnedTable): Promise<void>;
  /**
   * Begins a transaction, writes and commits, all in one round trip. It resolves to false, having changed nothing, if
   * anything but an outage is in the way. The flow then takes those steps one by one, which shows what it was.
   */
  commitBatch?(
    writes: readonly Write[],
    tableOf: (target: Target) => OwnedTable,
    commit: BatchCommit,
  ): Promise<boolean>;
  rulesFor(table: OwnedTable): Promise<WriteRules>;
  /** The row with these values in the columns `key`, whole. In an `append` table, the newest that is not a delete. */
  latestRow(table: OwnedTable, key: readonly number[], values: Row): Promise<Row | null>;
  /** Up to `limit` rows that meet all filters, as `StoredRows.scan` would give them. `key` is the source's. */
  findRows(table: OwnedTable, key: readonly number[], filters: readonly ValueFilter[], limit: number): Promise<Row[]>;
  /** If `table.sweeping` is set, every key that is written from now on must be noted. */
  startCopy(table: OwnedTable): Promise<void>;
  /** If `table.sweeping` is set, removes the rows whose keys were not noted. If `keyPending` is, builds the key. */
  finishCopy(table: OwnedTable): Promise<void>;
  /** Ahead of `finishCopy`: makes the rows that a sweep has not noted the list `id`. Resolves to whether there are any. */
  listKeptRows(table: OwnedTable, id: string): Promise<boolean>;
  hasKeptRows(id: string): Promise<boolean>;
  /** Forgets the keys that a sweep has noted. */
  endSweep(tableId: string): Promise<void>;
  warnings(): readonly Finding[];
}

/** The usual steps of a first copy, for many tables in a few round trips. It needs transactional DDL. */
export interface GroupWriter {
  /**
   * Describes each table that takes its target's rows as it is, and gives null for each that can simply be created. The
   * others are left out. The targets' types are defined already.
   */
  survey(targets: readonly Target[]): Promise<Map<Target, TableDescription | null>>;
  /** Resolves to false, having made none, if one is refused. With `deferKeys`, they get no primary key yet. */
  create(targets: readonly Target[], deferKeys: boolean): Promise<boolean>;
  /** For tables that need no sweep. */
  startCopies(tables: readonly OwnedTable[]): Promise<void>;
  /** Builds the keys that are pending. Resolves to false, having built none, if one is refused. */
  buildKeys(tables: readonly OwnedTable[]): Promise<boolean>;
  /** The rest of `SetWriter.finishCopy`, once the tables' records say that their copies have ended. */
  copiesFinished(): Promise<void>;
}

export interface BatchCommit {
  /** It changes no table's state. */
  readonly update: CheckpointUpdate;
  /** The revision of the dead letters that the flow knows. With any other, the batch must not be written. */
  readonly deadLetterRevision: number;
}

/** Refuses a write that `splitsMoves`, to a table whose rule `movesInPlace` has come to hold. Nothing was written. */
export class MovesNeeded extends Error {
  constructor(readonly target: Target) {
    super("the table's key changes must be written in place");
  }
}

export interface TableDefiner {
  /** Why this engine can have no such table, as in "the name is too long". Null if it can. */
  whyImpossible(target: Target): Promise<string | null>;
  /** Null if there is no table of the target's name. */
  describe(target: Target): Promise<TableDescription | null>;
  /** With `mayDeferKey`, the primary key may be left until the copy has ended. */
  create(target: Target, mayDeferKey: boolean): Promise<DdlOutcome>;
  /** An engine without transactional DDL first passes to `owe` any statements that must follow even after a crash. */
  alter(change: TableChange, owe: Owe): Promise<DdlOutcome>;
  /** Does nothing if `from` does not exist. */
  rename(from: Target, to: TableName): Promise<void>;
  /**
   * For an engine that has partitions: makes `table` one of its own, if it is a partition of `root`. Resolves to whether
   * `root` is partitioned at all. If so, the rows that `table` holds were written through it.
   */
  detach?(root: TableName, table: TableName): Promise<boolean>;
  /** Sets the columns to NULL in every row, and first lets them take it. Whatever does not exist is passed over. */
  clearColumns(table: TableName, columns: readonly Column[]): Promise<void>;
  /** A deleted row's key stays in storage, so only `removeRows` is rid of a key that is hidden. */
  readonly keepsDeletedKeys?: boolean;
  /** Deletes every row, whatever the table's mode. */
  removeRows(table: TableName): Promise<void>;
  /** Within `work`, DDL whose table is being read fails with `destination.table-in-use`, instead of trying again. */
  withoutWaiting<Result>(work: () => Promise<Result>): Promise<Result>;
  /** For an engine whose DDL commits with the rows. */
  readonly swaps?: TableSwaps;
  /** For an engine whose DDL commits by itself, where a swap must rename the tables. */
  readonly additions?: TableAdditions;
  /** For an engine that has user-defined types: makes or alters the target's, ahead of the table. */
  defineTypes?(target: Target, previous: readonly UserType[]): Promise<void>;
  /** For an engine that keeps such types as text: rewrites stored values after a type changed, or warns that it cannot. */
  convertValues?(previous: Target, table: OwnedTable): Promise<Finding | null>;
}

/** Lets a table that its owner has built on stay in place when another source table takes its name. */
export interface TableSwaps {
  /** Whether the table has anything that SyncFlow did not give it: a view, a grant, an index or a column. */
  hasAdditions(table: Target): Promise<boolean>;
  /** Gives `to` the rows of `from`, which has the same columns, in place of its own. */
  moveRows(from: TableName, to: Target): Promise<void>;
  drop(table: TableName): Promise<void>;
}

/** Copies the columns and indexes that its owner has added to a table, to the table that takes its name. */
export interface TableAdditions {
  /** Those of `from` that `to` lacks, the columns first. Without `to`, all of them. */
  list(from: Ownership, to?: Target): Promise<Addition[]>;
  /** A column gets its values where the key is the same. Resolves to false if the addition does not fit `to`. */
  add(addition: Addition, from: Target, to: Target, owe: Owe): Promise<boolean>;
  /** Gives the columns their values again, in the open transaction, and so also in the rows that it has written. */
  fill(columns: readonly string[], from: Target, to: OwnedTable): Promise<void>;
  /** Makes `to` a copy of `from`, with its rows. */
  clone(from: TableName, to: TableName, owe: Owe): Promise<void>;
}

export interface Addition {
  readonly kind: "column" | "index";
  readonly name: string;
  /** As the engine's DDL has it. */
  readonly definition: string;
}

export interface DdlOutcome {
  /** The table has no primary key for now, and `finishCopy` must build it. */
  readonly keyPending: boolean;
}

export const KEY_BUILT: DdlOutcome = { keyPending: false };

/** A table as it is in the destination, whoever made it. */
export interface TableDescription {
  /** False for a view, a sequence and the like. */
  readonly isTable: boolean;
  /** `required`: an insert that leaves the column out fails. */
  readonly columns: readonly { readonly name: string; readonly required: boolean }[];
  readonly namesIgnoreCase: boolean;
  /** An index finds rows by the target's key. */
  readonly keyIsIndexed: boolean;
  /** A reason of the engine's own why the table cannot take the target's rows. */
  readonly defect: FlowError | null;
  /** Statements that SyncFlow suggests to the user. */
  readonly advice: { addColumn(column: Column): string; allowNull(column: string): string; indexKey(): string };
  holdsRows(): Promise<boolean>;
}

/** What must happen to a table that was `previous`, so that it can take the rows of `target`. */
export interface TableChange {
  readonly previous: Target;
  readonly target: Target;
  /** SyncFlow made the table. */
  readonly created: boolean;
  /** The columns that both have. The name, the type or anything else may differ. */
  readonly kept: readonly { readonly old: Column; readonly column: Column }[];
  /** The table's owner may have added one of them already. */
  readonly added: readonly Column[];
  readonly dropped: readonly Column[];
  /** Columns that the source no longer has. They stay in the table, and must allow NULL. */
  readonly leftovers: readonly Leftover[];
  /** Such columns whose name another column now needs. They get a former name. */
  readonly displaced: readonly Leftover[];
  /** No copy follows, so the change must fail rather than lose or alter a value. */
  readonly keepsValues?: boolean;
}

/** How freely the changes to a table may be rearranged. */
export interface WriteRules {
  /** They must be written in the source's order, as with a foreign key that is enforced. */
  readonly keepsOrder: boolean;
  /** A row that gets a new key must be updated in place, as with columns that only the destination has. */
  readonly movesInPlace: boolean;
  /** New rows can be written in Postgres's binary form, as they are. */
  readonly takesBinary?: boolean;
}

/** A set of rows, each key at most once. `rows` holds `count` of them, several to a buffer. */
interface RowSet {
  readonly target: Target;
  readonly rows: readonly Buffer[];
  readonly count: number;
  /** It comes of a fold that turned a change of key into a delete and an insert. */
  readonly splitsMoves?: boolean;
}

export interface BinaryRows {
  readonly bytes: Buffer;
  readonly count: number;
}

export type RowWrite =
  /**
   * Rows that should be new. The write may be rejected if one is not. Under the rule `takesBinary`, they may be in
   * `binary` instead of `rows`.
   */
  | (RowSet & { readonly kind: "insert"; readonly binary?: readonly BinaryRows[] | undefined })
  /** Only for a table with a key. */
  | (RowSet & { readonly kind: "upsert" })
  /** Each row holds only the key. Without a key it is whole, and removes one of the rows equal to it. */
  | (RowSet & { readonly kind: "delete" })
  /** Each row holds the key, then the values for `columns`. A missing row rejects the write, unless `presenceUnknown`. */
  | (RowSet & { readonly kind: "update"; readonly columns: readonly number[]; readonly presenceUnknown: boolean });

export type Write =
  | RowWrite
  /** A soft-delete table has its rows marked with the time `at`. */
  | { readonly kind: "truncate"; readonly targets: readonly Target[]; readonly at: string };

export function targetsOf(writes: readonly Write[]): Target[] {
  const targets = new Set<Target>();
  for (const write of writes) {
    if (write.kind !== "truncate") targets.add(write.target);
    else for (const target of write.targets) targets.add(target);
  }
  return [...targets];
}

/** For each field of the write's rows, its place among the target's columns. */
export function placesIn(write: RowWrite): readonly number[] {
  const { key, columns } = write.target;
  if (write.kind === "update") return [...key, ...write.columns];
  return write.kind === "delete" && key.length > 0 ? key : columns.map((_, place) => place);
}

export function rowCountOf(writes: readonly Write[]): number {
  return writes.reduce((sum, write) => sum + (write.kind === "truncate" ? 0 : write.count), 0);
}
