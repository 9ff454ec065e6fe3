import type { Checkpoint, TableState } from "../../../domain/checkpoint.ts";
import {
  asPending,
  type DeadLetter,
  type DeadLetterMarks,
  type PendingDeadLetter,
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
import { asciiJson, type OwnTables, type SqlClient, type SqlDialect, type SqlTransaction } from "./dialect.ts";

/** The checkpoint makes older ranges needless. Some are kept for people to read. */
const FRAMES_KEPT = 10_000;
const PRUNE_EVERY_FRAMES = 1000;
const COUNTS_PER_STATEMENT = 100;
const DEAD_LETTERS_PER_PAGE = 100;

/** Keeps a run's state in the destination itself, so that it commits with the rows. */
export class SqlStateStore implements StateStore {
  readonly #table: SqlDialect["ownTable"];
  #marks: DeadLetterMarks = { id: 0, revision: 0 };

  constructor(
    private readonly own: OwnTables,
    private readonly epoch: number,
    private readonly transaction: SqlTransaction,
    /** Opens a second connection, which sees only what is committed. */
    private readonly connectReader: () => Promise<SqlClient & { close(): void }>,
  ) {
    this.#table = own.dialect.ownTable;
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
    const [row] = await this.transaction.query<Record<"epoch" | "id" | "revision", string>>(`${this.own.dialect.begin};
      select epoch, letter_id as id, letter_revision as revision from ${this.#table("checkpoints")} where ${this.own.ours} for update`);
    if (!row || Number(row.epoch) !== this.epoch) throw fenced();
    return (this.#marks = { id: Number(row.id), revision: Number(row.revision) });
  }

  async commit(update: CheckpointUpdate | null): Promise<void> {
    const { own, transaction } = this;
    const range = update?.range;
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
    return this.transaction.rollback();
  }

  async pendingDeadLetters(): Promise<PendingDeadLetter[]> {
    const rows = await this.transaction.query<{ pending: string }>(
      `select pending from ${this.#table("dead_letters")} where ${this.own.ours} and pending is not null order by id`,
    );
    return rows.map(({ pending }) => JSON.parse(pending) as PendingDeadLetter);
  }

  async deadLetter(id: number): Promise<DeadLetter> {
    return (await this.#readDeadLetters(this.transaction, `id = ${id}`))[0]!;
  }

  async saveDeadLetter(deadLetter: DeadLetter): Promise<void> {
    const { dialect, instance, ours } = this.own;
    const { id, revision, status } = deadLetter;
    const table = this.#table("dead_letters");
    const text = asciiJson(deadLetter);
    const partLength = dialect.deadLetterPartLength ?? text.length;
    for (let part = 0; part * partLength < text.length; part++) {
      const values = [
        instance,
        id,
        ...(dialect.deadLetterPartLength ? [part] : []),
        revision,
        part === 0 && status === "pending" ? this.own.json(asPending(deadLetter)) : "null",
        dialect.literal(text.slice(part * partLength, (part + 1) * partLength)),
      ];
      const removal = part === 0 ? `delete from ${table} where ${ours} and id = ${id};` : "";
      await this.transaction.execute(`${removal} insert into ${table} values (${values.join()})`);
    }
    this.#marks = { id: Math.max(this.#marks.id, id), revision };
  }

  async *committedDeadLetters(revision: number): AsyncIterable<DeadLetter[]> {
    const reader = await this.connectReader();
    try {
      for (let after = revision; ;) {
        const nextRevisions = `select distinct revision from ${this.#table("dead_letters")}
          where ${this.own.ours} and revision > ${after} order by revision limit ${DEAD_LETTERS_PER_PAGE}`;
        const inPage = `revision > ${after} and revision <= (select max(revision) from (${nextRevisions}) next_page)`;
        const page = await this.#readDeadLetters(reader, inPage);
        if (page.length === 0) return;
        yield page;
        after = page.at(-1)!.revision;
      }
    } finally {
      reader.close();
    }
  }

  async #readDeadLetters(client: SqlClient, condition: string): Promise<DeadLetter[]> {
    const parts = await client.query<{ revision: string; part?: string; letter: string }>(
      `select * from ${this.#table("dead_letters")} where ${this.own.ours} and ${condition}`,
    );
    // Sorted here, since a server's sort buffer may be too small for long values.
    parts.sort((a, b) => Number(a.revision) - Number(b.revision) || Number(a.part) - Number(b.part));
    const texts = new Map<string, string>();
    for (const { revision, letter } of parts) texts.set(revision, (texts.get(revision) ?? "") + letter);
    return Array.from(texts.values(), (text) =>
      readable(JSON.parse(text) as DeadLetter, "destination", "a dead letter"),
    );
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

function alreadyProcessed({ firstFrame }: ProcessedRange): FlowError {
  return new FlowError(
    "destination.already-processed",
    `the batch from frame ${firstFrame} on is in processed_events already, so it was not written.`,
    "SyncFlow reads its checkpoint again. If this repeats, the checkpoint was changed by hand: resync the pipeline.",
  );
}
