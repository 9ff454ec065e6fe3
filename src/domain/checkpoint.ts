import type { SourceTable } from "./source.ts";

/** How far a destination has come. Stored as JSON, in the transaction that wrote the rows. */
export interface Checkpoint {
  readonly version: 1;
  /** The last frame delivered. Frames are numbered without gaps, across runs too. */
  readonly frame: number;
  readonly generation: number;
  readonly offset: string;
  readonly eventCount: number;
  /** The last resync request taken up. */
  readonly resync: number;
  /** Absent until a frame of this generation is delivered. */
  readonly queued?: QueuedAt;
}

/** Where the queue has a delivered frame. Replay history is found by going back from there. */
export interface QueuedAt {
  readonly epoch: number;
  readonly sequence: number;
  readonly reach: Reach;
}

/** How far a generation's changes have come. Neither part ever falls, so a search can bisect on them. */
export interface Reach {
  /** Of the last change; empty before the first. */
  readonly position: string;
  /** The latest time of any change, in microseconds since 1970. */
  readonly time: number;
}

/** The checkpoint's part for one table, stored as JSON and written only when it changes. */
export interface TableState {
  readonly source: SourceTable;
  /** A digest of the mapping that its rows went through. */
  readonly mapping: string;
  readonly copy: CopyState | null;
  readonly copied: number;
  readonly estimated: number;
  /** Keys to read again at the next cut. */
  readonly rereads: readonly string[];
}

export interface CopyState {
  /** Null until the copy has begun. */
  readonly cursor: string | null;
  /** The destination holds rows of this table that the stream must keep current, and that may be stale. */
  readonly again: boolean;
  /** The copy may meet rows that are there already. */
  readonly overlaps: boolean;
  /** Rows that it has passed may have changed unseen, so another copy follows it. */
  readonly repeat?: true;
  /** It follows another, so the destination holds every row throughout. */
  readonly complete?: true;
  /** When it was asked for, in milliseconds since 1970. */
  readonly round?: number;
}

export interface StoredTable {
  readonly state: TableState;
  readonly eventCount: number;
}
