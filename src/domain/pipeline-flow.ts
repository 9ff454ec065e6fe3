import type { Abilities } from "./abilities.ts";
import type { Checkpoint, TableState } from "./checkpoint.ts";
import type { CutoverRequest, Freezer, PreparedCutover, WayBack } from "./cutover.ts";
import type { DeadLetter, DeadLetterIds, DeadLetterRequest } from "./dead-letter.ts";
import type { PlannedCopy, PlannedTable } from "./edit-plan.ts";
import type { Finding, FlowError } from "./errors.ts";
import type { PipelineDefinition } from "./pipeline.ts";
import type { ChangeListing, ChangePage, ReplayPlan, ReplayReport, ReplayRequest } from "./replay.ts";
import type { ChangeStateStore } from "./state-store.ts";
import type { StructureReport, StructureStage } from "./structure.ts";
import type { TableName } from "./table-name.ts";
import type { TableProgress, Watch } from "./task.ts";
import type { VerifyReport, VerifyRequest, VerifyWatch } from "./verification.ts";
import type { NamedWait } from "./waits.ts";

/** What the data path offers to the pipeline's actor and to the API. Failures are FlowErrors. */
export interface PipelineFlow {
  readonly abilities: Abilities;
  /** Changes nothing, and reports a server that cannot be reached as a finding. Its waits are named under `signal`. */
  check(signal?: AbortSignal): Promise<Finding[]>;
  /** The check, and what a start would do differently than under the `stored` definition. Changes nothing. */
  plan(stored: PipelineDefinition, signal: AbortSignal): Promise<EditPlan>;
  /** What a resync would do with these captured tables. Asks no server. */
  planCopies(tables: readonly string[]): PlannedCopy[];
  survey(signal?: AbortSignal): Promise<Survey>;
  /** Compares the structures of the two ends. Changes nothing, and needs no run. */
  structure(signal?: AbortSignal): Promise<StructureReport>;
  /** Warns of what the pipeline still has at the sources that edits have replaced. */
  leftBehind(signal?: AbortSignal): Promise<Finding[]>;
  /** `epoch` is a safe integer above that of every earlier run. */
  run(epoch: number, listener: RunListener): Run;
  /** Resolves if the destination takes a write now. */
  probe(): Promise<void>;
  /** Bytes of log that the source holds for this pipeline. Needs no run. */
  retainedBytes(): Promise<number>;
  /** While there is no run: undoes anything of the pipeline's that has come to block the application's writes. */
  unblockWrites?(): Promise<void>;
  /** Lets go of the source's log. Only a resync brings the pipeline back. No run may be active. */
  releaseLog(): Promise<void>;
  /** Changes nothing, and fails as `remove` would now. A run may be active. */
  requireRemovable(): Promise<void>;
  /** Removes all that the pipeline made, except rows. With `force`, passes over servers that fail, and warns of each. */
  remove(options: RemoveOptions): Promise<Finding[]>;
  /** As `Run.replayOrDiscard`, while there is no run. It needs an epoch of its own, as a run does. */
  replayOrDiscard(
    request: DeadLetterRequest,
    epoch: number,
    signal: AbortSignal,
    abandoned: AbortSignal,
  ): Promise<number[]>;
  /** These three read the kept changes, up to the stored offset. They need no run, and work on any node. */
  changes(range: ChangeListing, limit: number, signal?: AbortSignal): Promise<ChangePage>;
  planReplay(request: ReplayRequest, signal: AbortSignal): Promise<ReplayPlan>;
  /** `leftBehind` is told if the destination could not be cleaned up, since a replay that fails has no report. */
  replay(request: ReplayRequest, watch: Watch, leftBehind: (warning: Finding) => void): Promise<ReplayReport>;
  readonly afterCutover: AfterCutover;
  /** The source's. It needs no run, and fails for a source that is not a database. */
  readonly freezer: Freezer;
  /**
   * For a reverse pipeline that has never run: it will begin with what its source commits from now on. The first call
   * makes its slot, and later ones are quick. Each needs an epoch of its own.
   */
  beginAtLogEnd(epoch: number, signal: AbortSignal): Promise<void>;
}

export interface RemoveOptions {
  readonly force: boolean;
  /** SyncFlow's own tables go from the destination too, unless another pipeline uses them. */
  readonly finish?: boolean | undefined;
}

export interface EditPlan {
  readonly findings: readonly Finding[];
  readonly tables: readonly PlannedTable[];
}

/** Where a pipeline's rows come from and go to. */
export interface Survey {
  /** The identities of the two databases. Null for one that does not answer. */
  readonly source: string | null;
  readonly destination: string | null;
  readonly tables: readonly TableName[];
  /** Where a table of this name is written, whether or not it exists yet. Null if it is not chosen. */
  targetOf(table: TableName): TableName | null;
}

/** For a pipeline that was cut over, and so has no run. None of these writes a row. Each needs an epoch of its own. */
export interface AfterCutover {
  /** Stores the cutover's time with the destination's checkpoint. */
  mark(time: number, epoch: number, signal: AbortSignal): Promise<void>;
  /** Lifts a freeze from the destination. It needs no epoch. */
  unfreezeDestination(): Promise<void>;
  /** A warning if the source was written after the checkpoint that `mark` found. */
  lateWrite(epoch: number, signal: AbortSignal): Promise<Finding | null>;
  verify(request: VerifyRequest, epoch: number, watch: Watch): Promise<VerifyReport>;
}

/** How far the control database has come. A destination that has seen more shows that it was restored. */
export interface ControlMarks {
  /** The definition's revision. After an edit it is the edit's time, in milliseconds since 1970. */
  readonly revision: number;
  /** The time of the latest cutover in the event log, or 0. */
  lastCutOver(): number;
  /** Whether a cutover has ever started a reverse pipeline, whose writes are then in the source's log. */
  hadReverse?(): boolean;
}

export type Phase = "snapshot" | "streaming";

/** How many of a table's changes were rejected with one code. */
export interface DeadLetterTally {
  readonly table: string;
  readonly code: Finding["code"];
  readonly count: number;
}

export interface RunListener {
  /** Every server answered, and the run has its position. Called once. */
  connected(phase: Phase): void;
  phaseChanged(phase: Phase): void;
  /** Only for a pipeline that carries a structure. A run begins in `rows`, without a call. */
  stageChanged?(stage: StructureStage): void;
  /** The run has shown that it works: it committed changes, or found none to deliver. Called once. */
  healthy(): void;
  /** The queue has stayed full for about a second, or has had room again for some time. */
  pressureChanged(throttled: boolean): void;
  /** These became dead letters in the last commit. */
  deadLettered(tallies: readonly DeadLetterTally[]): void;
  /** The run is over and has released everything. Not called after `stop`. */
  ended(error: FlowError): void;
}

export interface Run {
  /** Once this resolves, nothing more is written and the offset's copy is current. Never rejects. */
  stop(): Promise<void>;
  /**
   * Resolves once copies and stored resync requests are done, and all that the source had committed is delivered.
   * May be called at any time after `run`. Rejects if the run ends first, or with the signal's reason.
   *
   * Suspended tables are tried again, except those that have failed since `askedAt`. `progress` tells which remain.
   */
  catchUp(signal: AbortSignal, askedAt?: number): Promise<void>;
  /** Like `catchUp`, these reject if the run ends first. A fatal error of the side `pipeline` is a refusal. */
  verify(request: VerifyRequest, watch: VerifyWatch): Promise<VerifyReport>;
  /** Does the part of a cutover that needs no quiet source. Resolves to the way back, if one is asked for. */
  checkCutover(request: CutoverRequest, signal: AbortSignal): Promise<WayBack | null>;
  /** Does the rest but for the stop. `delivered` is awaited after the last write to the destination. */
  prepareCutover(
    request: CutoverRequest,
    delivered: () => Promise<unknown>,
    signal: AbortSignal,
  ): Promise<PreparedCutover>;
  /**
   * Replays or discards pending dead letters between batches, in order. Resolves to the ids of those it took. Aborting
   * `signal` ends the work after the transaction that is open.
   */
  replayOrDiscard(request: DeadLetterRequest, signal: AbortSignal): Promise<number[]>;
  /** Tells the run that the store has a new resync request. */
  resyncRequested(): void;
  /** Null until the run is connected. */
  progress(): Progress | null;
  gauges(): RunGauges;
}

/** What is committed in the destination. */
export interface Progress {
  readonly eventCount: number;
  readonly phase: Phase;
  readonly tables: readonly TableProgress[];
  /** A warning for each suspended table. Absent if there is none. */
  readonly suspended?: readonly Finding[];
  /** When the copy was last known to be current, in milliseconds since 1970. Absent if it never was. */
  readonly caughtUpAt?: number;
  /** Present while a run carries a structure. */
  readonly stage?: StructureStage | undefined;
}

export interface RunGauges {
  readonly queueDepth: number;
  /** Age of the oldest change that is read and not yet committed; 0 when there is none. Null while that is unknown. */
  readonly lagMs: number | null;
  readonly warnings: readonly Finding[];
  /** Absent from a node of an earlier release. */
  readonly waits?: readonly NamedWait[];
}

/** The checkpoint's copy in `debezium_offsets`, stored as JSON. */
export interface StoredOffset extends Omit<Checkpoint, "eventCount" | "tableCounts"> {
  readonly epoch: number;
  readonly progress: Progress;
  /** See `SourceSession.selection`. */
  readonly selection?: string | undefined;
  /** By name, the tables whose mappings hide a column. The check lets a left-out column be missing by this. */
  readonly hiding?: Readonly<Record<string, Pick<TableState, "mapping" | "hidden" | "rules" | "ruledNames">>>;
  /** By name, each table's `TableState.mapping`. A plan tells by this which tables an edit copies again. */
  readonly digests?: Readonly<Record<string, string>>;
  /** The run failed on something in the log. A resync of all tables then starts at a new place, also after a restart. */
  readonly logUnreadable?: true;
}

export interface ResyncRequest {
  /** Positive, and above that of every earlier request of this pipeline. */
  readonly id: number;
  /** Names or patterns; null for every table. */
  readonly tables: readonly string[] | null;
}

/** One pipeline's part of the control database, as the data path needs it. Fails with outages of the side `control`. */
export interface FlowStore {
  loadOffset(): Promise<StoredOffset | null>;
  /** Ignored if the stored one has a higher epoch. */
  saveOffset(offset: StoredOffset): Promise<void>;
  resyncRequests(afterId: number): Promise<ResyncRequest[]>;
  /** The highest revision among the dead letters that were copied here. 0 with none. */
  deadLetterRevision(): Promise<number>;
  /** Stores each by its id, unless the stored one has a higher revision. */
  copyDeadLetters(deadLetters: readonly DeadLetter[]): Promise<void>;
  /** Removes the copies of all others, unless they are newer than the list, or are examples. */
  keepOnlyDeadLetters(existing: DeadLetterIds): Promise<void>;
  /** See `EXAMPLE_REVISION`. */
  removeExampleDeadLetters(): Promise<void>;
  /** For a destination that has lost its own. */
  clearDeadLetters(): Promise<void>;
  /** For a destination that cannot keep a run's state itself. */
  stateStore(epoch: number): ChangeStateStore;
}
