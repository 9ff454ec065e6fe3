// What a source connector implements. A run uses it in this order:
//
// 1. `Source.connect` opens a session.
// 2. On the first run, `startOver` picks a place in the log. Later runs have an offset from the checkpoint.
// 3. `stream` opens the log there, and capture calls `read` in a loop.
// 4. To copy tables or learn of schema changes, capture takes a `cut`. It reads the stream up to the cut's point, calls
//    `follow` with the cut's tables, copies what is needed, and closes the cut.
// 5. Once the destination has committed an offset, the run calls `acknowledge` with it.
//
// A place in the log has two forms. A point is a number that increases along the log, and is used to compare places. An
// offset is text that only the source understands, from which it can resume. Rows are lines of COPY text (row.ts).
// The stream is declared in change-stream.ts, and the cut in cut.ts.
// test/contract/source-suite.ts tests a source against these rules.
import type { ChangeStream } from "./change-stream.ts";
import type { SourceCounter } from "./counter.ts";
import type { Cut } from "./cut.ts";
import type { Freezer } from "./cutover.ts";
import type { Finding } from "./errors.ts";
import type { LogPoint } from "./position.ts";
import type { SourceListing } from "./source-listing.ts";
import type { SourceTable } from "./source-table.ts";
import type { StructureSource } from "./structure.ts";
import type { TableName } from "./table-name.ts";
import type { TableRules } from "./table-rules.ts";
import type { Shape } from "./table.ts";

export interface ColumnName extends TableName {
  readonly column: string;
  /** As in the table's shape. Absent if the source's catalog does not know those ids. */
  readonly ids?: { readonly table: string; readonly column: number };
}

/** One pair of a foreign key's columns. */
export interface ColumnReference {
  readonly child: ColumnName;
  readonly parent: ColumnName;
}

export interface SourceReport {
  /** Wrong settings, missing privileges, and tables that cannot be captured. An error prevents the start. */
  readonly findings: readonly Finding[];
  /** The tables that would be captured. */
  readonly tables: readonly Shape[];
  /** Those of them that the next start must alter before all their changes are logged, and will then copy. */
  readonly toBeAltered?: readonly TableName[];
  /** Identifies the database, so that two URLs for the same one are recognized. Null if it could not be reached. */
  readonly identity: string | null;
}

/**
 * Whether the destination keeps the table's changes themselves, as a feed, the change topic or an `append` table does.
 * A new copy cannot stand in for those. So the source passes on each logged change of such a table, in the shape that
 * the log gives it.
 */
export type NeedsEveryChange = (table: TableName) => boolean;

/** A database or topic whose log is read. Its methods fail with FlowErrors whose codes start with `source.`. */
export interface Source {
  /** The columns of these tables' foreign keys, of those of every table that they lead to, and perhaps of others'. */
  columnReferences?(tables: readonly Shape[], signal?: AbortSignal): Promise<ColumnReference[]>;
  /**
   * Checks that the pipeline can run, and changes nothing. A failure to connect is a finding, and is not thrown.
   * `selection` is the last run's `SourceSession.selection`. Aborting `signal` closes the check's connections.
   */
  check(selection?: string, signal?: AbortSignal): Promise<SourceReport>;
  /** All that a pipeline could choose here, whether or not the definition does. It changes nothing. */
  list?(signal: AbortSignal): Promise<SourceListing>;
  /**
   * Opens the session of one run, and ends those of runs with a lower epoch. Aborting `signal` must close everything
   * that the session has opened, its stream and cuts included. Without `needsEveryChange`, no table needs that.
   */
  connect(epoch: number, signal: AbortSignal, needsEveryChange?: NeedsEveryChange): Promise<SourceSession>;
  /** How much log the server is keeping for this pipeline alone. Zero if it keeps its log regardless of readers. */
  retainedBytes(): Promise<number>;
  /**
   * Called while no run is active. Repairs anything of the pipeline's that makes the application's writes fail, such as
   * a publication of a table that has lost its primary key.
   */
  unblockWrites?(selection?: string): Promise<void>;
  /** Lets the server drop the log that it keeps for the pipeline. The pipeline must then start over. */
  releaseLog(): Promise<void>;
  /** Removes everything that the pipeline created at the source. It must be safe to call twice. */
  remove(): Promise<void>;
  /** Leave it out if the pipeline creates nothing at the source. */
  readonly footprint?: Footprint;
  /**
   * Set if there is only a log and no tables to read, as in Kafka. The stream then announces its tables through
   * `LogSink.appear`, and `cut` is never called.
   */
  readonly logOnly?: true;
  /** Reads what a cutover needs, without changing anything. Leave it out if the source does not support a cutover. */
  handover?(tables: readonly SourceTable[], signal?: AbortSignal): Promise<Handover>;
  /** Asked when the destination rejects a row. Null if the table is gone. */
  rulesOf?(tableId: string, signal: AbortSignal): Promise<TableRules | null>;
  /** Needed with `handover`. */
  readonly freezer?: Freezer;
  /** For `destination.structure`, and for comparing the two ends. */
  readonly structure?: StructureSource;
}

/** What a pipeline creates at its source. Each object is named for a message, as in `the slot syncflow_shop_…`. */
export interface Footprint {
  /** All that the pipeline may have created. */
  readonly objects: readonly string[];
  /** Those that exist, and whether the log is kept for the pipeline. `identity` is as in `SourceReport`. */
  find(signal: AbortSignal): Promise<{ identity: string; objects: string[]; keepsLog: boolean }>;
  /** Changes nothing, and fails as `Source.remove` would now. */
  requireRemovable(signal: AbortSignal): Promise<void>;
}

/** What a cutover must know about the source, and cannot learn from the log. */
export interface Handover {
  /** A finding for each selected table that is skipped, or whose changes are only partly captured. */
  readonly gaps: readonly Finding[];
  /** An open transaction has written to one of the tables. */
  readonly writing: boolean;
  /** The counters that these tables use, and those that belong to no table. */
  readonly counters: readonly SourceCounter[];
  /** A moment no later than the pipeline's first start, in the source's own terms. Absent if it cannot tell. */
  readonly began?: string | undefined;
}

/** One run's connection to the source. */
export interface SourceSession {
  /** The same value as `SourceReport.identity`. */
  readonly identity: string;
  /**
   * Abandons any earlier place in the log, and returns the offset of a new one, usually the log's end.
   *
   * A log-only source cannot be copied again, so it stays as close as its log allows to `previous`, the checkpoint's
   * offset. `known` has the tables from an earlier start. A source that assigns ids itself keeps theirs.
   */
  startOver(previous?: string, known?: readonly SourceTable[]): Promise<string>;
  /**
   * Opens the log at `offset`, and follows `tables`. It must throw a fatal error if any of the log after `offset` is
   * gone, and never skip ahead.
   */
  stream(offset: string, tables: readonly SourceTable[]): Promise<ChangeStream>;
  /** Whether a table from the checkpoint is still selected, which an edit can change. It is asked after `stream`. */
  chooses?(table: SourceTable): boolean;
  /**
   * For a source whose log shows no renames: what it needs to know a chosen or excluded table under a new name. The flow
   * stores it when it changes, and hands it to the next session's `recallSelection` before anything else.
   */
  readonly selection?: string | undefined;
  recallSelection?(stored: string | undefined): void;
  /**
   * Keeps the number of the definition's latest revision with the source's own objects, so that it outlasts a restore
   * of the control database and the broker. `note` is called after `stream`, and `read` gives 0 until then.
   */
  readonly revision?: { read(): Promise<number>; note(revision: number): Promise<void> };
  /**
   * Called before `stream` if the log may have transactions with the pipeline's `reverseMark`. Their changes must be
   * skipped. Leave it out if the stream always does so.
   */
  skipReverse?(): void;
  /** The selected tables as they are now. It is called for a pipeline that starts without a copy. */
  tables(): Promise<SourceTable[]>;
  /** The catalog has no ids, so those from `tables` say nothing about the tables that the stream follows. */
  readonly assignsIds?: true;
  /**
   * Whether the catalog differs from the followed tables, so that a cut is needed. It is polled, and should be cheap.
   * It also makes sure that the changes of new tables get logged, as by adding them to a publication.
   */
  catalogChanged(): Promise<boolean>;
  /**
   * As `Source.columnReferences`, together with those that the log has shown since the last cut, which may be gone by
   * now. It is asked after `stream`. Once it was called, a change of the foreign keys must lead to a cut.
   */
  columnReferences?(tables: readonly Shape[]): Promise<ColumnReference[]>;
  /** Returns a point above every commit so far. The stream must reach it even if nothing more is written. */
  mark(): Promise<LogPoint>;
  /**
   * For a source whose `mark` writes: the same without a write, since it is asked every few seconds. The point is above
   * every commit that is older than `behindMs`. The stream must reach it after the next `mark` at the latest.
   */
  logEnd?(): Promise<{ readonly point: LogPoint; readonly behindMs: number }>;
  /** Takes a snapshot. Returns null to be tried again later, as during a long transaction. */
  cut(): Promise<Cut | null>;
  /**
   * Set while a `cut` that returned null is still being taken. The stream may be read meanwhile, with this as its
   * `until`. Call `cut` again after each read: it raises the limit, or gives the cut. The stream is woken when that is ready.
   */
  readonly streamLimit?: LogPoint | undefined;
  /** The current warnings for the pipeline's status, such as tables that are skipped. */
  warnings(): readonly Finding[];
}
