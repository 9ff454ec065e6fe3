import type { Checkpoint, TableState } from "../../domain/checkpoint.ts";
import type {
  DeadLetter,
  DeadLetterIds,
  DeadLetterMarks,
  DeadLetterSize,
  PendingDeadLetter,
} from "../../domain/dead-letter.ts";
import type { FreshnessStore } from "../../domain/destination.ts";
import { type CheckpointUpdate, type StateStore, type StoredState, toStoredState } from "../../domain/state-store.ts";
import { readable } from "../../domain/stored-format.ts";
import { alreadyProcessed } from "../common/sql/state-store.ts";
import type { Client } from "./client.ts";
import { type JournalDeadLetters, PENDING_DEAD_LETTER } from "./dead-letters.ts";
import type { Journal } from "./journal.ts";
import type { SnapshotGate } from "./snapshot.ts";
import type { StorageTables } from "./storage-tables.ts";
import type { Transaction } from "./transaction.ts";

/** Keeps a run's state in the journal, so that it commits with the rows. */
export class JournalStateStore implements StateStore, FreshnessStore {
  /** The last frame that was committed. */
  #frame: number | undefined;

  constructor(
    private readonly client: Client,
    private readonly journal: Journal,
    private readonly transaction: Transaction,
    private readonly tables: StorageTables,
    private readonly deadLetters: JournalDeadLetters,
    private readonly gate: SnapshotGate,
  ) {}

  async load(): Promise<StoredState | null> {
    const { journal } = this;
    const checkpoint = await journal.get<Checkpoint>("checkpoint");
    if (!checkpoint) return null;
    const [states, counts] = [await journal.read<TableState>("table:"), await journal.read<number>("events:")];
    const tables = Array.from(states, ([id, state]) => ({ state, eventCount: counts.get(id) ?? 0 }));
    return toStoredState(readable(checkpoint, "destination", "the checkpoint"), tables);
  }

  async begin(): Promise<DeadLetterMarks> {
    await this.gate.beginWriting(this.client.signal);
    await this.journal.fence();
    this.#frame ??= (await this.journal.get<Checkpoint>("checkpoint"))?.frame ?? 0;
    return this.deadLetters.marks;
  }

  async commit(update: CheckpointUpdate | null): Promise<void> {
    const { transaction } = this;
    if (update?.range && update.range.firstFrame <= this.#frame!) {
      await this.rollback();
      throw alreadyProcessed(update.range);
    }
    if (update) transaction.set("checkpoint", update.checkpoint);
    for (const [id, count] of update?.eventCounts ?? []) transaction.set(`events:${id}`, count);
    for (const [id, state] of update?.states ?? []) {
      transaction.set(`table:${id}`, state);
      if (!state) transaction.set(`events:${id}`, null);
    }
    await transaction.commit().finally(() => this.gate.endWriting());
    this.#frame = update?.checkpoint.frame ?? this.#frame;
    this.deadLetters.transactionEnded(true);
    this.tables.checkAgain();
  }

  async rollback(): Promise<void> {
    this.tables.clear();
    this.deadLetters.transactionEnded(false);
    await this.transaction.rollback().finally(() => this.gate.endWriting());
  }

  async pendingDeadLetters(): Promise<PendingDeadLetter[]> {
    return [...(await this.journal.read<PendingDeadLetter>(PENDING_DEAD_LETTER)).values()];
  }

  deadLetter(id: number): Promise<DeadLetter> {
    return this.deadLetters.get(id);
  }

  saveDeadLetter(deadLetter: DeadLetter): Promise<void> {
    return this.deadLetters.save(deadLetter);
  }

  async settledDeadLetters(): Promise<DeadLetterSize[]> {
    return this.deadLetters.settled();
  }

  async removeDeadLetter(id: number): Promise<void> {
    this.deadLetters.remove(id);
  }

  committedDeadLetters(revision: number): AsyncIterable<DeadLetter[] | DeadLetterIds> {
    return this.deadLetters.committedAbove(revision);
  }

  /** As a fenced write, it also shows an idle pipeline that its destination was restored. */
  async record(time: number | null): Promise<null> {
    await this.journal.write(new Map([["current", time === null ? "" : String(Math.floor(time))]]));
    return null;
  }
}
