import type { Reference } from "./cascade.ts";
import type { SourceCounter } from "./counter.ts";
import type { Finding, Problem } from "./errors.ts";
import type { LogPoint } from "./position.ts";
import type { Row } from "./row.ts";
import type { TableName } from "./table-name.ts";
import type { Shape, TableOutline } from "./table.ts";

/** A table as its source knows it. Stored with the checkpoint. */
export interface SourceTable {
  readonly shape: Shape;
  /** The source's own record of the catalog, from which it can tell later what happened to the table. */
  readonly basis: string;
  /** The ids that its partitions would have as tables of their own. */
  readonly parts?: readonly string[];
}

export interface SourceReport {
  readonly findings: readonly Finding[];
  readonly tables: readonly Shape[];
  /** Equal for two URLs of one database; null if it could not be reached. */
  readonly identity: string | null;
}

/** A database whose log is read. Failures are FlowErrors of the side `source`. */
export interface Source {
  /** Changes nothing. */
  check(): Promise<SourceReport>;
  /** Ends the sessions of lower epochs. Aborting `signal` closes all that the session opened. */
  connect(epoch: number, signal: AbortSignal): Promise<SourceSession>;
  retainedBytes(): Promise<number>;
  /** Between runs: undoes whatever of the pipeline's has come to stand in the way of the application's writes. */
  unblockWrites?(): Promise<void>;
  releaseLog(): Promise<void>;
  remove(): Promise<void>;
  /** It has changes but no tables to read: they appear in its stream, and it is never asked for a cut. */
  readonly logOnly?: true;
  /** Changes nothing. Absent where there can be no cutover from this source. */
  handover?(tables: readonly SourceTable[]): Promise<Handover>;
}

/** What a cutover must know that the log does not tell. */
export interface Handover {
  /** One for each chosen table that is skipped, or of which some changes are not captured. */
  readonly gaps: readonly Finding[];
  /** An open transaction has written to one of the tables. */
  readonly writing: boolean;
  /** Those of the tables, and those that belong to no table. */
  readonly counters: readonly SourceCounter[];
}

export interface SourceSession {
  readonly identity: string;
  /**
   * Gives up any earlier place in the log, and returns the offset of a new one. A log-only source, which cannot be
   * copied again, stays as near to the checkpoint's offset `previous` as its log allows. `known` are the
   * tables of an earlier start, whose ids a source keeps if it makes them itself.
   */
  startOver(previous?: string, known?: readonly SourceTable[]): Promise<string>;
  /** Fails with a fatal error unless the log is whole from `offset` on. */
  stream(offset: string, tables: readonly SourceTable[]): Promise<ChangeStream>;
  /** The chosen tables as they are now, for a pipeline that starts without a copy. */
  tables(): Promise<SourceTable[]>;
  /** Whether the catalog has moved away from the tables being followed. Also puts new tables in the log. */
  catalogChanged(): Promise<boolean>;
  /** A point above every commit so far, which the stream is sure to reach. */
  mark(): Promise<LogPoint>;
  /** Null if open transactions are in the way for now. */
  cut(): Promise<Cut | null>;
  warnings(): readonly Finding[];
}

export interface ChangeStream {
  readonly inTransaction: boolean;
  /** Every commit below it has been read. */
  readonly point: LogPoint;
  /** The source is waiting for an acknowledgement, as when it shuts down. */
  readonly urgent: boolean;
  /** It has read a schema change that a cut must settle. False again after `follow`. */
  readonly needsCut?: boolean;
  /**
   * Waits for the log, or for `wake`, then passes on what has arrived. It returns early when the sink is full,
   * and reads no commit at or above `until`.
   */
  read(sink: LogSink, until: LogPoint | null): Promise<void>;
  wake(): void;
  /** Where to go on from `point`. Valid between transactions, and during `sink.commit`. */
  offset(): string;
  /** Changes to other tables are passed over. */
  follow(tables: readonly SourceTable[]): void;
  /** The log below this offset is no longer needed. */
  acknowledge(offset: string): void;
  close(): Promise<void>;
}

/** The rows of one change, end to end in a buffer that the source uses again. */
export interface RowImage {
  bytes: Buffer;
  /** The old row is at 0..beforeEnd, the new one at beforeEnd..afterEnd. Either may be empty. */
  beforeEnd: number;
  afterEnd: number;
  /** The new row lacks a value. */
  partial: boolean;
  /** The log may have given this change before. */
  repeatable?: boolean;
}

/** An entry of a log that cannot be made into a change. */
export interface Unreadable {
  /** Or what stands in for one, where the entry does not tell. */
  readonly table: TableName;
  readonly problem: Problem;
  /** Where to find it. */
  readonly place: Readonly<Record<string, string>>;
  /** What it holds. It has passed no mapping, so it is left out where one hides values. */
  readonly content: Readonly<Record<string, string | null>>;
}

export interface ChangeSink {
  readonly full: boolean;
  /** The two halves of the commit's point, and its time in microseconds since 1970. */
  begin(high: number, low: number, committedAt: number): void;
  change(tableId: string, operation: "insert" | "update" | "delete", image: RowImage): void;
  truncate(tableId: string): void;
  /**
   * A foreign key has acted, and the log leaves that out. The first reference is that key, and the others are those
   * that its action can set off. The rows hold only the values that it refers to; there is no `after` for a delete.
   */
  cascade(references: readonly Reference[], before: Row, after: Row | null): void;
  /** Later changes to the table have this shape. */
  reshape(table: SourceTable): void;
  /** The log does not tell what happened to the table, so it must be copied again. */
  invalidate(tableId: string): void;
  commit(): void;
}

/** What a log-only source may ask of its sink besides. */
export interface LogSink extends ChangeSink {
  /** The rows of a snapshot are changes in such a log. */
  change(tableId: string, operation: "snapshot" | "insert" | "update" | "delete", image: RowImage): void;
  /** The table is met for the first time. */
  appear(table: SourceTable): void;
  /** Makes a dead letter. */
  reject(entry: Unreadable): void;
  /** What the destination has for the table, in the source's names; null if nothing, or if it cannot tell. */
  outline(table: TableName): Promise<TableOutline | null>;
}

/** Rows end to end. The buffer is valid only until the next one is asked for. */
export interface Rows {
  readonly bytes: Buffer;
  readonly count: number;
}

/** What a table needs after the catalog changed: nothing, a whole new copy, or a copy of the part at a cursor. */
export type CopyNeed = null | "whole" | { readonly cursor: string };

/** A snapshot that shows exactly the commits below `point`. */
export interface Cut {
  readonly point: LogPoint;
  /** Microseconds since 1970. */
  readonly takenAt: number;
  /** To be read once the stream has reached `point`, since their ids may rest on what it has seen. */
  readonly tables: readonly SourceTable[];
  estimateRows(table: SourceTable): number;
  /** `copying`: a cursor into `known` is in use. */
  copyNeed(known: SourceTable, current: SourceTable, copying: boolean): Promise<CopyNeed>;
  /**
   * Reads the next part of a table, a fraction of a second's worth, in pieces of at most `maxRows`. A null cursor
   * is the start. Resolves to "changed", having read nothing, if the table was altered since the cut or is locked.
   * A table without a key is read whole, since the stream could not tell its copied rows from the others.
   * Verify reads a table several times at one cut, while the stream goes on.
   */
  copy(table: SourceTable, cursor: string | null, reader: RowReader): Promise<{ next: string | null } | "changed">;
  /** Reads the rows with these keys, each as `keyOf` gives it. */
  reread(table: SourceTable, keys: readonly string[], reader: RowReader): Promise<"done" | "changed">;
  close(): Promise<void>;
}

export interface RowReader {
  readonly maxRows: number;
  take(rows: Rows): Promise<void>;
}
