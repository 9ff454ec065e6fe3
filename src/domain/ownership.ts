import type { TableName } from "./table-name.ts";
import type { Column, Target } from "./table.ts";

/**
 * Which pipeline owns which of a database's tables, and what each pipeline must remember about its own. There are two
 * records for a table, because in some engines DDL commits by itself: `Ownership` changes with the DDL, and `TableUse`
 * with the rows.
 */
export interface OwnershipStore {
  /** This pipeline's records. No two ownerships, and no two uses, have the same table id. */
  load(): Promise<{ readonly ownerships: readonly Ownership[]; readonly uses: readonly TableUse[] }>;
  ownerOf(table: TableName): Promise<TableOwner | undefined>;
  /** As `ownerOf`, ahead of taking the table. An ownership that another pipeline has retired is removed first. */
  reserve(table: TableName): Promise<TableOwner | undefined>;
  /** Replaces `before` with `after` as `ddl` runs. After a crash at any point, the record tells what the table is. */
  change<Outcome>(before: Ownership | null, after: Ownership, ddl: Ddl<Outcome>): Promise<Outcome>;
  /** `ownership` is undefined if the table has gone to another source table. */
  saveUse(use: TableUse, ownership: Ownership | undefined): Promise<void>;
  /** Needed if the writer has `groups`. */
  readonly groups?: GroupOwnership;
}

/** The records of many tables, in one round trip. */
export interface GroupOwnership {
  /** As `reserve`. Resolves to the tables that no pipeline has a record of. */
  reserveUnowned(targets: readonly Target[]): Promise<Target[]>;
  saveAll(records: readonly TableRecord[], tables: "new" | "known"): Promise<void>;
}

export interface TableRecord {
  readonly ownership: Ownership;
  readonly use: TableUse;
}

/** Stores statements that are run after the DDL, even if the process dies in between. */
export type Owe = (statements: readonly string[]) => Promise<void>;

export type Ddl<Outcome> = (owe: Owe) => Promise<Outcome>;

/** What a table is now. Without transactional DDL, that can be some definitions ahead of the checkpoint. */
export interface Ownership {
  /** The id is empty once the source table is written elsewhere. */
  readonly target: Target;
  /** SyncFlow made the table. */
  readonly created: boolean;
  /** The rows that it held when it was taken are to be replaced. */
  readonly stale: boolean;
  readonly leftovers: readonly Leftover[];
  /** It held rows that were to be kept when it was taken. The writer lists them under this id. */
  readonly keptRows?: string | undefined;
  /**
   * A merged table gets a new one whenever it loses values that only a copy can bring back. A tenant's record has the
   * one that its rows were copied into. Absent until that first happens.
   */
  readonly generation?: string | undefined;
  /** A digest of each definition that it was given, in order. One that comes again after a crash is known by it. */
  readonly definitions: readonly string[];
}

/** A column that the source dropped and the table keeps. A later column of that name must not get its values. */
export type Leftover = Pick<Column, "id" | "name">;

/** How far the pipeline has come with a table, as of its rows. */
export interface TableUse {
  readonly target: Target;
  /** The place of that definition in `Ownership.definitions`. */
  readonly definition: number;
  /** Its source is no longer captured, so another pipeline may take the table. */
  readonly retired: boolean;
  readonly copying: boolean;
  /** It holds rows that the next copy replaces. */
  readonly stale: boolean;
  /** The keys being written are noted, so that the other rows can be removed when the copy ends. */
  readonly sweeping: boolean;
  /** Its primary key is built when the copy ends. */
  readonly keyPending: boolean;
  /** `unlisted`: the next copy finds out which rows are the destination's own. Absent if it has none. */
  readonly keptRows?: "unlisted" | "listed" | undefined;
}

/** What a writer is told about a table. */
export interface OwnedTable extends Pick<TableUse, "sweeping" | "keyPending"> {
  /** The shape of the rows being written. */
  readonly target: Target;
  /** What the table is now. If that is a later definition, the rows find their columns by id. */
  readonly current: Target;
  /** The id of a list of rows that no sweep removes. A row leaves the list when its key is written. */
  readonly keptRows?: string | undefined;
}

export interface TableOwner {
  readonly pipelineId: string;
  readonly isThisPipeline: boolean;
  readonly retired: boolean;
  readonly ownership: Ownership;
  /** The statement by which a person can free the tables of a pipeline that no longer exists. */
  readonly removal: string;
}
