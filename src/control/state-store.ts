import { and, eq, gt, inArray, max, sql } from "drizzle-orm";
import {
  type DeadLetter,
  type DeadLetterMarks,
  type DeadLetterSize,
  EXAMPLE_REVISION,
  type PendingDeadLetter,
} from "../domain/dead-letter.ts";
import { fenced } from "../domain/destination-errors.ts";
import type { StoredOffset } from "../domain/pipeline-flow.ts";
import type { PipelineIdentity } from "../domain/pipeline.ts";
import {
  type ChangeStateStore,
  type CheckpointUpdate,
  type StoredState,
  toStoredState,
} from "../domain/state-store.ts";
import type { Target } from "../domain/table.ts";
import { chunksOf } from "../lib/chunks.ts";
import { BULK_TIMEOUT_MS, ControlCascadeRows } from "./cascade-row-store.ts";
import { ControlDatabase, type Db } from "./database.ts";
import { ControlDeadLetters } from "./dead-letter-store.ts";
import { newerFormat } from "./errors.ts";
import { belongsTo, isPipeline } from "./pipeline-table.ts";
import { keyOf, offsetKeyOf } from "./rows.ts";
import { deadLetterEvents as deadLetters, debeziumOffsets as offsets, pipelines, recordTables } from "./schema.ts";

const ROWS_PER_STATEMENT = 200;
const TIMEOUT_MS = 30_000;

/**
 * Keeps a run's state in the control database, for a destination that has no transactions. What a transaction saves
 * waits aside until its commit, so no connection is held while records are being sent.
 */
export class ControlStateStore implements ChangeStateStore {
  readonly cascadeRows: ControlCascadeRows;
  readonly #unsavedTargets = new Map<string, Target | null>();
  readonly #deadLetters: ControlDeadLetters;

  constructor(
    private readonly database: ControlDatabase,
    private readonly identity: PipelineIdentity,
    private readonly epoch: number,
  ) {
    this.cascadeRows = new ControlCascadeRows(database, identity, epoch);
    this.#deadLetters = new ControlDeadLetters(database, identity, epoch);
  }

  load(): Promise<StoredState | null> {
    const { identity } = this;
    return this.database.use(async (db) => {
      const [row] = await db.select({ at: offsets.checkpoint }).from(offsets).where(belongsTo(offsets, identity));
      if (!row?.at) return null;
      if (row.at.version > 1) throw newerFormat(`the checkpoint of the pipeline ${identity.id}`);
      const rows = await db.select().from(recordTables).where(belongsTo(recordTables, identity));
      const tables = rows.flatMap(({ state, eventCount }) => (state ? [{ state, eventCount }] : []));
      return toStoredState(row.at, tables);
    }, TIMEOUT_MS);
  }

  async begin(): Promise<DeadLetterMarks> {
    const [row] = await this.database.use((db) =>
      db
        .select({
          id: max(deadLetters.id),
          revision: max(deadLetters.revision),
          epoch: sql`(${this.#latestEpoch(db)})`.mapWith(Number),
        })
        .from(deadLetters)
        .where(and(belongsTo(deadLetters, this.identity), gt(deadLetters.revision, EXAMPLE_REVISION))),
    );
    this.#fence(row?.epoch);
    await this.#deadLetters.begin(row?.id ?? 0);
    return { id: row?.id ?? 0, revision: row?.revision ?? 0 };
  }

  async commit(update: CheckpointUpdate | null): Promise<void> {
    await this.database.use(
      (db) =>
        db.transaction(async (tx) => {
          // The lock holds back the next epoch, so a later run finds this commit whole or not at all.
          const [row] = await this.#latestEpoch(tx).for("share");
          this.#fence(row?.epoch);
          await this.#deadLetters.commit(tx);
          await this.#saveColumn(tx, "target", this.#unsavedTargets);
          await this.cascadeRows.commit(tx);
          if (update) await this.#saveUpdate(tx, update);
        }),
      this.cascadeRows.commitsInBulk || this.#deadLetters.commitsInBulk ? BULK_TIMEOUT_MS : TIMEOUT_MS,
    );
    await this.rollback();
  }

  async rollback(): Promise<void> {
    this.#unsavedTargets.clear();
    this.#deadLetters.reset();
    this.cascadeRows.reset();
  }

  async target(tableId: string): Promise<Target | null> {
    const unsaved = this.#unsavedTargets.get(tableId);
    if (unsaved !== undefined) return unsaved;
    const { target } = recordTables;
    const ofTable = and(belongsTo(recordTables, this.identity), eq(recordTables.tableId, tableId));
    const [row] = await this.database.use((db) => db.select({ target }).from(recordTables).where(ofTable));
    return row?.target ?? null;
  }

  saveTarget(tableId: string, target: Target | null): void {
    this.#unsavedTargets.set(tableId, target);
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
    return this.#deadLetters.save(deadLetter);
  }

  removeDeadLetter(id: number): Promise<void> {
    return this.#deadLetters.remove(id);
  }

  #latestEpoch(db: Db) {
    return db.select({ epoch: pipelines.epoch }).from(pipelines).where(isPipeline(this.identity));
  }

  #fence(latest: number | null | undefined): void {
    if (this.epoch < (latest ?? Infinity)) throw fenced();
  }

  async #saveUpdate(tx: Db, { checkpoint, states, eventCounts }: CheckpointUpdate): Promise<void> {
    await this.#saveColumn(tx, "state", states);
    await this.#saveColumn(tx, "eventCount", eventCounts);
    const removed = [...states].flatMap(([id, state]) => (state ? [] : [id]));
    for (const ids of chunksOf(removed, ROWS_PER_STATEMENT))
      await tx
        .delete(recordTables)
        .where(and(belongsTo(recordTables, this.identity), inArray(recordTables.tableId, ids)));

    // The run keeps `offset_val` current, as with any destination. It only gets its first value here.
    const { epoch } = this;
    const { eventCount, tableCounts: _, ...place } = checkpoint;
    const first: StoredOffset = { ...place, epoch, progress: { eventCount, phase: "snapshot", tables: [] } };
    const offsetVal = Buffer.from(JSON.stringify(first));
    await tx
      .insert(offsets)
      .values({ ...keyOf(this.identity), offsetKey: offsetKeyOf(this.identity), offsetVal, epoch, checkpoint })
      .onConflictDoUpdate({ target: offsets.pipelineId, set: { checkpoint } });
  }

  async #saveColumn<Field extends "target" | "state" | "eventCount">(
    tx: Db,
    field: Field,
    byTableId: ReadonlyMap<string, (typeof recordTables.$inferInsert)[Field]>,
  ): Promise<void> {
    for (const some of chunksOf([...byTableId], ROWS_PER_STATEMENT)) {
      await tx
        .insert(recordTables)
        .values(some.map(([tableId, value]) => ({ ...keyOf(this.identity), tableId, [field]: value })))
        .onConflictDoUpdate({
          target: [recordTables.pipelineId, recordTables.tableId],
          set: { [field]: sql`excluded.${sql.identifier(recordTables[field].name)}` },
        });
    }
  }
}
