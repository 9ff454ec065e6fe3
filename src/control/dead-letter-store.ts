import { and, eq, getTableColumns, lte, ne, type SQL } from "drizzle-orm";
import {
  asPending,
  DEAD_LETTER_PAGE_BYTES,
  type DeadLetter,
  type DeadLetterSize,
  type PendingDeadLetter,
  sizeOf,
} from "../domain/dead-letter.ts";
import { FlowError } from "../domain/errors.ts";
import type { PipelineIdentity } from "../domain/pipeline.ts";
import { readable } from "../domain/stored-format.ts";
import { BULK_TIMEOUT_MS } from "./cascade-row-store.ts";
import type { ControlDatabase, Db } from "./database.ts";
import {
  DEAD_LETTER_TIMEOUT_MS,
  isAmong,
  NEW_VALUES,
  readDeadLetters,
  rowOf,
  storedBytes,
  upsertDeadLetters,
} from "./dead-letter-rows.ts";
import { belongsTo } from "./pipeline-table.ts";
import { deadLetterEvents as committed, stagedDeadLetters as staged } from "./schema.ts";

const MOST_IN_MEMORY = 500;

type Summary = DeadLetterSize & Pick<DeadLetter, "revision" | "status">;

/**
 * A feed's dead letters. Those of the open transaction wait in memory while they are few and small, and otherwise in a
 * table of their own, from which the commit takes them.
 */
export class ControlDeadLetters {
  /** All three by id. One that is in memory may have an older form among the staged. */
  readonly #inMemory = new Map<number, DeadLetter>();
  readonly #staged = new Map<number, Summary>();
  readonly #removed = new Set<number>();
  #bytesInMemory = 0;
  #lastCommittedId = 0;
  /** A transaction that never committed, of this run or an earlier one, may have left staged rows. */
  #mayHaveLeftovers = true;

  constructor(
    private readonly database: ControlDatabase,
    private readonly identity: PipelineIdentity,
    private readonly epoch: number,
  ) {}

  get commitsInBulk(): boolean {
    return this.#staged.size > 0;
  }

  async begin(lastCommittedId: number): Promise<void> {
    this.#lastCommittedId = lastCommittedId;
    if (!this.#mayHaveLeftovers) return;
    const leftovers = and(belongsTo(staged, this.identity), lte(staged.stagedBy, this.epoch));
    await this.database.use((db) => db.delete(staged).where(leftovers), BULK_TIMEOUT_MS);
    this.#mayHaveLeftovers = false;
  }

  async commit(tx: Db): Promise<void> {
    if (this.#staged.size > 0) {
      const { stagedBy: _, ...columns } = getTableColumns(staged);
      await tx
        .insert(committed)
        .select(tx.select(columns).from(staged).where(this.#isStaged()))
        .onConflictDoUpdate({ target: [committed.pipelineId, committed.id], set: NEW_VALUES });
      await tx.delete(staged).where(this.#isStaged());
    }
    if (this.#inMemory.size > 0) await upsertDeadLetters(tx, this.identity, [...this.#inMemory.values()]);
    if (this.#removed.size > 0)
      await tx
        .delete(committed)
        .where(and(belongsTo(committed, this.identity), isAmong(committed.id, [...this.#removed])));
  }

  /** Call it when the transaction has ended, in either way. */
  reset(): void {
    for (const each of [this.#inMemory, this.#staged, this.#removed]) each.clear();
    this.#bytesInMemory = 0;
  }

  // Whole dead letters are read, because Postgres's JSON operators refuse some escapes that a row may hold.
  async pending(): Promise<PendingDeadLetter[]> {
    const pending: PendingDeadLetter[] = [];
    for await (const deadLetter of readDeadLetters(this.database, this.identity, eq(committed.status, "pending")))
      pending.push(asPending(deadLetter));
    return pending;
  }

  /** The one saved last comes first. */
  async settled(): Promise<DeadLetterSize[]> {
    const { id, revision, status } = committed;
    const isSettled = and(belongsTo(committed, this.identity), ne(status, "pending"));
    const stored = await this.database.use(
      (db) => db.select({ id, revision, status, bytes: storedBytes }).from(committed).where(isSettled),
      DEAD_LETTER_TIMEOUT_MS,
    );
    const all = [...stored, ...this.#staged.values(), ...Array.from(this.#inMemory.values(), summaryOf)];
    return [...new Map(all.map((each) => [each.id, each])).values()]
      .filter((each) => each.status !== "pending" && !this.#removed.has(each.id))
      .toSorted((a, b) => b.revision - a.revision);
  }

  async get(id: number): Promise<DeadLetter> {
    const found =
      this.#inMemory.get(id) ??
      (await this.database.use((db) => this.#select(db, id), DEAD_LETTER_TIMEOUT_MS))[0]?.letter;
    if (found) return readable(found, "control", `the dead letter ${id}`);
    const fix = "None is needed, unless this repeats.";
    throw new FlowError("control.letter-missing", `the dead letter ${id} is gone.`, fix);
  }

  async save(deadLetter: DeadLetter): Promise<void> {
    this.#inMemory.set(deadLetter.id, deadLetter);
    this.#bytesInMemory += sizeOf(deadLetter);
    if (this.#inMemory.size >= MOST_IN_MEMORY || this.#bytesInMemory >= DEAD_LETTER_PAGE_BYTES) await this.#stage();
  }

  async remove(id: number): Promise<void> {
    this.#inMemory.delete(id);
    if (id <= this.#lastCommittedId) this.#removed.add(id);
    if (this.#staged.delete(id))
      await this.database.use((db) => db.delete(staged).where(this.#isStaged(id)), DEAD_LETTER_TIMEOUT_MS);
  }

  async #stage(): Promise<void> {
    const deadLetters = [...this.#inMemory.values()];
    const rows = deadLetters.map((each) => ({ ...rowOf(this.identity, each), stagedBy: this.epoch }));
    const target = [staged.pipelineId, staged.stagedBy, staged.id];
    this.#mayHaveLeftovers = true;
    await this.database.use(
      (db) => db.insert(staged).values(rows).onConflictDoUpdate({ target, set: NEW_VALUES }),
      DEAD_LETTER_TIMEOUT_MS,
    );
    for (const each of deadLetters) this.#staged.set(each.id, summaryOf(each));
    this.#inMemory.clear();
    this.#bytesInMemory = 0;
  }

  #select(db: Db, id: number): PromiseLike<{ letter: DeadLetter }[]> {
    if (this.#staged.has(id)) return db.select({ letter: staged.letter }).from(staged).where(this.#isStaged(id));
    return db
      .select({ letter: committed.letter })
      .from(committed)
      .where(and(belongsTo(committed, this.identity), eq(committed.id, id)));
  }

  #isStaged(id?: number): SQL | undefined {
    return and(
      belongsTo(staged, this.identity),
      eq(staged.stagedBy, this.epoch),
      id === undefined ? undefined : eq(staged.id, id),
    );
  }
}

function summaryOf(deadLetter: DeadLetter): Summary {
  const { id, revision, status } = deadLetter;
  return { id, revision, status, bytes: sizeOf(deadLetter) };
}
