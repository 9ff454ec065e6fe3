import type { Checkpoint, TableState } from "../../../domain/checkpoint.ts";
import type {
  DeadLetter,
  DeadLetterIds,
  DeadLetterMarks,
  DeadLetterSize,
  PendingDeadLetter,
} from "../../../domain/dead-letter.ts";
import { fenced } from "../../../domain/destination-errors.ts";
import { FlowError, isKind } from "../../../domain/errors.ts";
import {
  type CheckpointUpdate,
  type ProcessedRange,
  type StateStore,
  type StoredState,
  toStoredState,
} from "../../../domain/state-store.ts";
import { readable } from "../../../domain/stored-format.ts";
import { chunksOf } from "../../../lib/chunks.ts";
import { DeadLetterTable } from "./dead-letter-table.ts";
import type { OwnTables, SqlClient, SqlDialect, SqlTransaction } from "./dialect.ts";

/** The checkpoint makes older ranges needless. Some are kept for people to read. */
const FRAMES_KEPT = 10_000;
const PRUNE_EVERY_FRAMES = 1000;
const COUNTS_PER_STATEMENT = 100;

/** Keeps a run's state in the destination itself, so that it commits with the rows. */
export class SqlStateStore implements StateStore {
  readonly #table: SqlDialect["ownTable"];
  readonly #deadLetters: DeadLetterTable;
  #marks: DeadLetterMarks = { id: 0, revision: 0 };

  constructor(
    private readonly own: OwnTables,
    private readonly epoch: number,
    private readonly transaction: SqlTransaction,
    /** Opens a second connection, which sees only what is committed. */
    private readonly connectReader: () => Promise<SqlClient & { close(): void }>,
  ) {
    this.#table = own.dialect.ownTable;
    this.#deadLetters = new DeadLetterTable(own, transaction);
  }

  /** Stores this epoch. Every transaction compares its own with it, so a frozen run that wakes up writes nothing. */
  async takeOver(): Promise<void> {
    const { dialect, pipeline, instance, ours } = this.own;
    const row = `(instance, pipeline_id, epoch) values (${instance}, ${dialect.literal(pipeline.id)}, -1)`;
    const taken = await this.transaction.execute(`${dialect.insertIfAbsent(`${this.#table("checkpoints")} ${row}`)};
      update ${this.#table("checkpoints")} set epoch = ${this.epoch} where ${ours} and epoch < ${this.epoch}`);
    if (taken === 0) throw fenced();
  }

  async load(): Promise<StoredState | null> {
    const { ours } = this.own;
    const [row] = await this.transaction.query<{ checkpoint: string | null }>(
      `select checkpoint from ${this.#table("checkpoints")} where ${ours}`,
    );
    if (!row?.checkpoint) return null;
    const tables = await this.transaction.query<{ state: string; events: string }>(
      `select state, event_count as events from ${this.#table("table_states")} where ${ours} order by length(table_id), table_id`,
    );
    return toStoredState(
      readable(JSON.parse(row.checkpoint) as Checkpoint, "destination", "the checkpoint"),
      tables.map(({ state, events }) => ({ state: JSON.parse(state) as TableState, eventCount: Number(events) })),
    );
  }

  async begin(): Promise<DeadLetterMarks> {
    const begin = [this.own.dialect.begin, ...this.own.opening].join("; ");
    const [row] = await this.transaction.query<Record<"epoch" | "id" | "revision", string>>(`${begin};
      select epoch, letter_id as id, letter_revision as revision from ${this.#table("checkpoints")} where ${this.own.ours} for update`);
    if (!row || Number(row.epoch) !== this.epoch) throw fenced();
    return (this.#marks = { id: Number(row.id), revision: Number(row.revision) });
  }

  async commit(update: CheckpointUpdate | null): Promise<void> {
    const { own, transaction } = this;
    const range = update?.range;
    await this.#deadLetters.flush();
    try {
      await transaction.commit([
        ...(update ? progressStatements(own, update) : []),
        `update ${this.#table("checkpoints")} set checkpoint = ${update ? own.json(update.checkpoint) : "checkpoint"},
           letter_id = ${this.#marks.id}, letter_revision = ${this.#marks.revision} where ${own.ours}`,
      ]);
    } catch (error) {
      if (!isKind(error, "rejected")) throw error;
      await transaction.rollback();
      throw range && (await this.#isProcessed(range)) ? alreadyProcessed(range) : error;
    }
  }

  rollback(): Promise<void> {
    this.#deadLetters.forgetUnwritten();
    return this.transaction.rollback();
  }

  pendingDeadLetters(): Promise<PendingDeadLetter[]> {
    return this.#deadLetters.pending();
  }

  settledDeadLetters(): Promise<DeadLetterSize[]> {
    return this.#deadLetters.settled();
  }

  deadLetter(id: number): Promise<DeadLetter> {
    return this.#deadLetters.get(id);
  }

  saveDeadLetter(deadLetter: DeadLetter): Promise<void> {
    this.#marks = { id: Math.max(this.#marks.id, deadLetter.id), revision: deadLetter.revision };
    return this.#deadLetters.set(deadLetter.id, deadLetter);
  }

  removeDeadLetter(id: number): Promise<void> {
    return this.#deadLetters.set(id, null);
  }

  async *committedDeadLetters(revision: number): AsyncIterable<DeadLetter[] | DeadLetterIds> {
    const reader = await this.connectReader();
    try {
      const committed = new DeadLetterTable(this.own, reader);
      yield* committed.pagesAbove(revision);
      yield await committed.ids();
    } finally {
      reader.close();
    }
  }

  async #isProcessed({ firstFrame }: ProcessedRange): Promise<boolean> {
    const found = await this.transaction.query(
      `select 1 from ${this.#table("processed_events")} where ${this.own.ours} and first_frame = ${firstFrame}`,
    );
    return found.length > 0;
  }
}

/** The statements that store all of an update but its checkpoint. */
export function progressStatements(own: OwnTables, update: CheckpointUpdate): string[] {
  return [...(update.range ? rangeStatements(own, update.range) : []), ...tableStatements(own, update)];
}

/** The INSERT fails on the table's key if the range is there already, and so the COMMIT behind it never runs. */
function rangeStatements(own: OwnTables, range: ProcessedRange): string[] {
  const { firstFrame, lastFrame, firstPosition, lastPosition, events } = range;
  const { dialect, instance, ours } = own;
  const table = dialect.ownTable("processed_events");
  const positions = [firstPosition, lastPosition].map(dialect.literal);
  const below = prunedBelow(range);
  return [
    `insert into ${table} values (${[instance, firstFrame, lastFrame, ...positions, events, dialect.now].join()})`,
    ...(below === null ? [] : [`delete from ${table} where ${ours} and first_frame < ${below}`]),
  ];
}

function* tableStatements(own: OwnTables, { states, eventCounts }: CheckpointUpdate): Generator<string> {
  const { dialect, instance, ours } = own;
  const { literal } = dialect;
  const table = dialect.ownTable("table_states");
  for (const [id, state] of states) {
    const row = `${ours} and table_id = ${literal(id)}`;
    if (state) yield dialect.insertIfAbsent(`${table} values (${instance}, ${literal(id)}, '', 0)`);
    yield state ? `update ${table} set state = ${own.json(state)} where ${row}` : `delete from ${table} where ${row}`;
  }
  for (const counts of chunksOf([...eventCounts], COUNTS_PER_STATEMENT)) {
    const cases = counts.map(([id, count]) => `when ${literal(id)} then ${count}`);
    yield `update ${table} set event_count = case table_id ${cases.join(" ")} end
        where ${ours} and table_id in (${counts.map(([id]) => literal(id)).join()})`;
  }
}

/** The frame below which the commit of this range removes older ranges. Null for most commits, which remove none. */
export function prunedBelow({ firstFrame, lastFrame }: ProcessedRange): number | null {
  const prunes = Math.floor((firstFrame - 1) / PRUNE_EVERY_FRAMES) < Math.floor(lastFrame / PRUNE_EVERY_FRAMES);
  return prunes ? firstFrame - FRAMES_KEPT : null;
}

export function alreadyProcessed({ firstFrame }: ProcessedRange): FlowError {
  return new FlowError(
    "destination.already-processed",
    `the batch from frame ${firstFrame} on is in processed_events already, so it was not written.`,
    "SyncFlow reads its checkpoint again. If this repeats, the checkpoint was changed by hand: resync the pipeline.",
  );
}
