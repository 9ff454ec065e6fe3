import type { Problem } from "./errors.ts";
import type { HiddenColumn } from "./hidden-column.ts";
import type { SourceTable } from "./source-table.ts";
import type { TableName } from "./table-name.ts";
import type { Shape } from "./table.ts";

/** How far a destination has come. Stored as JSON, in the transaction that wrote the rows. */
export interface Checkpoint {
  readonly version: 1;
  /** The last frame delivered. Frames are numbered without gaps, across runs too. */
  readonly frame: number;
  /** Rises whenever the pipeline takes a new place in the source's log, as after a lost slot. */
  readonly generation: number;
  /** The source's own token for where to go on. */
  readonly offset: string;
  readonly eventCount: number;
  /** By table id, the totals of events that are newer than those stored with the tables' states. */
  readonly tableCounts?: Readonly<Record<string, number>> | undefined;
  /** The last resync request taken up. */
  readonly resync: number;
  /** Absent until a frame of this generation is delivered. */
  readonly queued?: QueuedAt;
  /** The latest revision of the definition that has run. Absent until the first start after 0.1.0. */
  readonly revision?: number;
  /** The time of a cutover, in milliseconds since 1970, until a start is forced. */
  readonly cutOver?: number;
}

/** Where the queue has a delivered frame. Replay history is found by going back from there. */
export interface QueuedAt {
  readonly epoch: number;
  readonly sequence: number;
  readonly reach: HighWaterMark;
}

/** How far a generation's changes have come. Neither part ever falls, so a search can bisect on them. */
export interface HighWaterMark {
  /** The position of the last change. Empty before the first. */
  readonly position: string;
  /** The latest time of any change, in microseconds since 1970. */
  readonly time: number;
}

/** The checkpoint's part for one table. Stored as JSON, and written only when it changes. */
export interface TableState {
  readonly source: SourceTable;
  /** A digest of the mapping that its rows went through. */
  readonly mapping: string;
  /** Null once it is only streaming. */
  readonly copy: StoredCopy | null;
  readonly copied: number;
  readonly estimated: number;
  /** Keys to read again at the next cut. */
  readonly rereads: readonly string[];
  /** What that mapping hid. Absent if it hid nothing. */
  readonly hidden?: readonly HiddenColumn[] | undefined;
  /** A digest of what `rules` did with its rows. Absent if they did nothing. */
  readonly rules?: string | undefined;
  readonly ruledNames?: RuledNames | undefined;
  /** An edit has left the table out. The state stays, to tell what of it was shown if a later edit brings it back. */
  readonly leftOut?: true;
  /** Present while the table waits alone. Its changes are skipped, and `copy` asks for a new copy. */
  readonly suspended?: Suspension | undefined;
}

export interface Suspension {
  readonly cause: Problem;
  /** The table as its mapping last fitted it. By this, a hidden column is still known under a later name. */
  readonly shape: Shape;
  /** Present if the source could not read the table: the cursor of that part of the copy. */
  readonly cursor?: string | null;
  /** A resync was asked for, so what is missing of the destination's table is made again. */
  readonly restores?: true;
  /** Why the table may hold rows that another table's mapping hides. It outlasts any later `cause`. */
  readonly unmapped?: Problem;
}

/** The names by which `rules` have matched a table and its columns. They go on counting after a rename. */
export interface RuledNames {
  readonly tables: readonly TableName[];
  readonly columns: readonly RuledColumn[];
}

export interface RuledColumn {
  readonly id: number;
  readonly name: string;
  readonly table: TableName;
  /** `name` is that of a hidden column from which this one was computed. */
  readonly derived?: true;
  /** The column is thought to get these names later in the backlog. */
  readonly guessed?: true;
  /** The column that this one references by a foreign key, as `schema.table.column`. The other names are that one's. */
  readonly references?: string | undefined;
}

/** The stored form of a copy's state. flow/tables/copy-state.ts gives the states their names. */
export interface StoredCopy {
  readonly cursor: string | null;
  readonly again: boolean;
  readonly overlaps: boolean;
  readonly repeat?: true;
  readonly complete?: true;
  readonly missesRows?: true;
  readonly begunAt?: number;
  readonly awaitsFirstRow?: true;
  readonly round?: number;
}

export interface StoredTable {
  readonly state: TableState;
  readonly eventCount: number;
}
