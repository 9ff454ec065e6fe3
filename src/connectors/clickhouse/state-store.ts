import type { Checkpoint, TableState } from "../../domain/checkpoint.ts";
import type { DeadLetterMarks } from "../../domain/dead-letter.ts";
import type { FreshnessStore } from "../../domain/destination.ts";
import { type CheckpointUpdate, type StateStore, type StoredState, toStoredState } from "../../domain/state-store.ts";
import { readable } from "../../domain/stored-format.ts";
import { alreadyProcessed } from "../common/sql/state-store.ts";
import { JournalDeadLetters } from "./dead-letters.ts";
import type { SnapshotGate } from "./snapshot.ts";
import type { StorageTables } from "./storage-tables.ts";
import type { Transaction } from "./transaction.ts";

/** Keeps a run's state in the journal, so that it commits with the rows. */
export class JournalStateStore extends JournalDeadLetters implements StateStore, FreshnessStore {
  constructor(
    transaction: Transaction,
    private readonly tables: StorageTables,
    private readonly gate: SnapshotGate,
  ) {
    super(transaction);
  }

  async load(): Promise<StoredState | null> {
    const { journal } = this.transaction;
    const checkpoint = journal.get<Checkpoint>("checkpoint");
    if (!checkpoint) return null;
    const tables = Array.from(journal.read<TableState>("table:"), ([id, state]) => ({
      state,
      eventCount: journal.get<number>(`events:${id}`) ?? 0,
    }));
    return toStoredState(readable(checkpoint, "destination", "the checkpoint"), tables);
  }

  async begin(): Promise<DeadLetterMarks> {
    await this.gate.beginWriting(this.transaction.client.signal);
    await this.transaction.journal.fence();
    return this.marks;
  }

  get takesMore(): boolean {
    return this.transaction.takesMore;
  }

  async commit(update: CheckpointUpdate | null): Promise<void> {
    const { transaction } = this;
    if (update?.range && update.range.firstFrame <= (transaction.get<Checkpoint>("checkpoint")?.frame ?? 0)) {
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
    this.tables.checkAgain();
  }

  async rollback(): Promise<void> {
    this.tables.clear();
    this.forgetUnlisted();
    await this.transaction.rollback().finally(() => this.gate.endWriting());
  }

  /** As a fenced write, it also shows an idle pipeline that its destination was restored. */
  async record(time: number | null): Promise<null> {
    await this.transaction.journal.write(new Map([["current", time === null ? "" : String(Math.floor(time))]]));
    return null;
  }
}
