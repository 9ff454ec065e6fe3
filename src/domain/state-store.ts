import type { CascadeRowStore } from "./cascade-rows.ts";
import type { Checkpoint, StoredTable, TableState } from "./checkpoint.ts";
import type { DeadLetter, DeadLetterIds, DeadLetterMarks, DeadLetterSize, PendingDeadLetter } from "./dead-letter.ts";
import type { Target } from "./table.ts";

/**
 * A run's own bookkeeping: the checkpoint, the processed ranges and the dead letters. It lives in the rows' own
 * transaction where the destination is a database, and in the control database otherwise.
 */
export interface StateStore {
  /** Null where this pipeline has committed nothing. */
  load(): Promise<StoredState | null>;
  /** Begins a transaction. Fails with `pipeline.fenced` if a later epoch has taken over. */
  begin(): Promise<DeadLetterMarks>;
  /** The open transaction is sending rows in the background, so a further batch costs less in it than after it. */
  readonly takesMore?: boolean;
  /**
   * Durable once it resolves. It fails with `destination.already-processed` if the range was committed before, and with
   * a `rejected` error if a deferred constraint failed. In both cases the transaction was rolled back.
   */
  commit(update: CheckpointUpdate | null): Promise<void>;
  rollback(): Promise<void>;
  pendingDeadLetters(): Promise<PendingDeadLetter[]>;
  deadLetter(id: number): Promise<DeadLetter>;
  saveDeadLetter(deadLetter: DeadLetter): Promise<void>;
  /** Those that are no longer pending, as the open transaction has them. The one saved last comes first. */
  settledDeadLetters(): Promise<DeadLetterSize[]>;
  removeDeadLetter(id: number): Promise<void>;
  /**
   * Pages through the committed dead letters above `revision`, in the order of their revisions, so that the control
   * database can keep a copy. Last come the ids of all, by which the copy learns of removals. It does not disturb an open
   * transaction. Absent where the control database has the originals.
   */
  committedDeadLetters?(revision: number): AsyncIterable<DeadLetter[] | DeadLetterIds>;
  /** Present where the destination has no tables in which rows could be looked up. */
  readonly cascadeRows?: CascadeRowStore;
}

/** The state of a destination that takes changes. Having no tables, it also needs their definitions kept for it. */
export interface ChangeStateStore extends StateStore {
  target(tableId: string): Promise<Target | null>;
  /** Takes effect with the commit. Null is for a table that is no longer captured. */
  saveTarget(tableId: string, target: Target | null): void;
}

export interface StoredState {
  readonly checkpoint: Checkpoint;
  readonly tables: readonly StoredTable[];
  /** See `TableState.leftOut`. These are not among `tables`. */
  readonly leftOut?: readonly TableState[] | undefined;
}

export function toStoredState(checkpoint: Checkpoint, all: readonly StoredTable[]): StoredState {
  const leftOut = all.flatMap(({ state }) => (state.leftOut ? state : []));
  const carried = new Map(Object.entries(checkpoint.tableCounts ?? {}));
  const tables = all
    .filter(({ state }) => !state.leftOut)
    .map(({ state, eventCount }) => ({
      state,
      eventCount: Math.max(eventCount, carried.get(state.source.shape.id) ?? 0),
    }));
  return { checkpoint, tables, ...(leftOut.length > 0 && { leftOut }) };
}

export interface CheckpointUpdate {
  readonly checkpoint: Checkpoint;
  /** Null where the transaction wrote no change. */
  readonly range: ProcessedRange | null;
  /** By table id, the states that changed. Null removes the table. */
  readonly states: ReadonlyMap<string, TableState | null>;
  /** By table id, the totals to store with the states. Newer ones may be in `Checkpoint.tableCounts`. */
  readonly eventCounts: ReadonlyMap<string, number>;
}

/** The frames that one transaction wrote. One row for the range costs far less than a row for each change. */
export interface ProcessedRange {
  readonly firstFrame: number;
  readonly lastFrame: number;
  readonly firstPosition: string;
  readonly lastPosition: string;
  readonly events: number;
}
