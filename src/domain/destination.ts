import type { TargetCounter } from "./counter.ts";
import type { Finding, Problem } from "./errors.ts";
import type { Merging } from "./merge.ts";
import type { OwnedTable, OwnershipStore, TableOwner } from "./ownership.ts";
import type { ShortfallReader } from "./shortfall.ts";
import type { SnapshotReader } from "./snapshot-reader.ts";
import type { StateStore } from "./state-store.ts";
import type { StructureBuilder, StructureDestination } from "./structure.ts";
import type { TableName } from "./table-name.ts";
import type { RulesAtSource } from "./table-rules.ts";
import type { ChangeWriter, RowWrite, SetWriter, TableDescription } from "./table-writer.ts";
import type { TableOutline, Target } from "./table.ts";

/** Where a pipeline's changes go. Its failures are FlowErrors of the side `destination`. */
export interface Destination {
  readonly capabilities: Capabilities;
  /** Looks at the server and at the targets' tables, and changes nothing. Aborting `signal` ends the inspection. */
  inspect(targets: readonly Target[], signal: AbortSignal): Promise<Inspection>;
  /** Ends the sessions of lower epochs, so that they can commit nothing more. Aborting `signal` closes the session. */
  connect(epoch: number, signal: AbortSignal, rulesAtSource?: RulesAtSource): Promise<DestinationSession>;
  /** Resolves if the destination would take a write now. */
  probe(): Promise<void>;
  /** Removes all that the pipeline has stored here, except its tables and their rows. */
  remove(signal?: AbortSignal): Promise<void>;
  /** For verify. The reader shows what is committed now, until `signal` is aborted. */
  snapshot?(signal: AbortSignal): Promise<SnapshotReader>;
  /** For a source whose log lacks types. Null if there is no such table. */
  outline?(table: TableName): Promise<TableOutline | null>;
  /**
   * For a cutover. Moves counters forward to their source's values, never back. Resolves, for each counter, to the
   * names of those that stand for it here, which may be none.
   */
  advanceCounters?(counters: readonly TargetCounter[], signal?: AbortSignal): Promise<string[][]>;
  /** For a cutover. As `Freezer.lift`, for a database that another pipeline's cutover froze. */
  liftFreeze?(): Promise<boolean>;
  /** After `remove`: drops SyncFlow's own tables too, unless another pipeline uses them. */
  dropOwnTables?(): Promise<void>;
  readonly structure?: StructureDestination;
  /** For a cutover. It needs `structure`. */
  readonly shortfall?: ShortfallReader;
}

/** How destinations differ, as far as the flow must know. */
export interface Capabilities {
  /** `sets`: each batch is folded to every key's last state. `changes`: every change is passed on, in order. */
  readonly takes: DestinationSession["takes"];
  /** Nobody sees any write of a transaction that is never committed. */
  readonly atomicWrites: boolean;
  /** Every change also goes to the change topic, which is a feed. The flow sets this, and no destination does. */
  readonly hasChangeTopic?: true;
  /** A table can be altered in the transaction that writes its rows. */
  readonly transactionalDdl: boolean;
  /**
   * What to do about a generated column that the log lacks. `compute`: the destination evaluates `Column.generated`.
   * `reread`: it needs the value, so each changed row is read from the source again. `omit`: it leaves the column out.
   */
  readonly unloggedColumns: "compute" | "reread" | "omit";
  /** Its sessions have `lanes`. */
  readonly copiesAhead?: boolean;
  /** Its tables may have the rule `takesBinary`. */
  readonly takesBinary?: boolean;
  /** The least time between two commits under steady traffic, where many small ones would do harm. */
  readonly commitEveryMs?: number;
  /** For an engine without schemas: the name that a table of this name gets there. */
  readonly tableName?: (table: TableName) => TableName;
  /** A feed whose records hold whole rows, and tell where each copy begins and ends. */
  readonly wholeRows?: boolean;
  /** See `RecordSink.topicOf`. */
  readonly topicOf?: (table: TableName) => string;
}

export type DestinationSession = SetSession | ChangeSession;

/** A database. Its three parts work in one transaction, which `state` begins and commits. */
export interface SetSession {
  readonly takes: "sets";
  /** Equals the source's identity if both ends are one database. */
  readonly identity: string;
  readonly writer: SetWriter;
  readonly state: StateStore;
  readonly ownership: OwnershipStore;
  /** Needed if the connector takes the option `merge`. */
  readonly merging?: Merging;
  readonly freshness?: FreshnessStore;
  readonly lanes?: CopyLanes | undefined;
  /** Needed if the destination has `structure`, and its definition asks for more than keys. */
  readonly structure?: StructureBuilder | undefined;
}

/** Shows the destination's readers how current the copy is. It is written between transactions. */
export interface FreshnessStore {
  /**
   * `time` is in milliseconds since 1970, or null while a table is being copied. The dead letters need counting again
   * only if their revision has changed. Resolves to a warning if the server refuses.
   */
  record(time: number | null, deadLetterRevision: number): Promise<Finding | null>;
}

/** Further connections that share the writing of a large copy. They are fenced as the session's transaction is. */
export interface CopyLanes {
  /**
   * Writes the rows and commits them, apart from the open transaction. It resolves to false, having written none, if
   * anything is in the way. If it fails, some may be committed.
   */
  tryCommit(write: RowWrite, table: OwnedTable): Promise<boolean>;
}

/** Something that only takes messages. The flow keeps its state in the control database. */
export interface ChangeSession {
  readonly takes: "changes";
  readonly identity: string;
  readonly writer: ChangeWriter;
}

/** The facts from which the flow decides whether a pipeline may start. */
export interface Inspection {
  readonly identity: string;
  /** What is wrong with the server, or with the user's rights there. */
  readonly findings: readonly Finding[];
  /** Empty where the destination has no tables, or the server is unusable. */
  readonly tables: readonly InspectedTable[];
}

export interface InspectedTable {
  readonly target: Target;
  /** Why this server can never write the table, such as a name that is too long or a missing right. */
  readonly obstacle: Problem | null;
  readonly owner: TableOwner | undefined;
  /** Null if the table does not exist. */
  readonly description: TableDescription | null;
  /** The engine's own warnings, which count only for a table that someone else made. */
  readonly warnings: readonly Finding[];
  /** It is a partition of one of this pipeline's tables, so its rows were written through that. */
  readonly isOwnPartition?: boolean;
}
