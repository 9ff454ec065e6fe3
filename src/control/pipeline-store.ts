import { and, count, desc, eq, gt, lt, lte, max, sql, type SQL } from "drizzle-orm";
import { type DeadLetter, type DeadLetterIds, type DeadLetterStatus, EXAMPLE_REVISION } from "../domain/dead-letter.ts";
import type { FlowStore, ResyncRequest, StoredOffset } from "../domain/pipeline-flow.ts";
import type { PipelineIdentity } from "../domain/pipeline.ts";
import type { ChangeStateStore } from "../domain/state-store.ts";
import { type ControlDatabase, nextByClock } from "./database.ts";
import { DEAD_LETTER_TIMEOUT_MS, isAmong, readDeadLetters, upsertDeadLetters } from "./dead-letter-rows.ts";
import { newerFormat } from "./errors.ts";
import { belongsTo, isPipeline } from "./pipeline-table.ts";
import { keyOf, offsetKeyOf } from "./rows.ts";
import { deadLetterEvents, debeziumOffsets as offsets, pipelines, resyncRequests } from "./schema.ts";
import { ControlStateStore } from "./state-store.ts";

export interface DeadLetterFilter {
  readonly ids?: readonly number[];
  readonly status?: DeadLetterStatus;
  readonly table?: string;
  readonly after?: number;
  /** With this, `limit` counts back from it. */
  readonly before?: number;
  readonly limit: number;
}

/** One pipeline's offset, resync requests and dead letters. */
export class PipelineStore implements FlowStore {
  constructor(
    private readonly database: ControlDatabase,
    private readonly identity: PipelineIdentity,
  ) {}

  async loadOffset(): Promise<StoredOffset | null> {
    const [row] = await this.database.use((db) =>
      db.select({ value: offsets.offsetVal }).from(offsets).where(belongsTo(offsets, this.identity)),
    );
    if (!row) return null;
    const offset = JSON.parse(row.value.toString()) as StoredOffset;
    if (offset.version > 1) throw newerFormat(`the offset of the pipeline ${this.identity.id}`);
    return offset;
  }

  async saveOffset(offset: StoredOffset): Promise<void> {
    const value = { offsetVal: Buffer.from(JSON.stringify(offset)), epoch: offset.epoch, updatedAt: sql`now()` };
    await this.database.use((db) =>
      db
        .insert(offsets)
        .values({ ...keyOf(this.identity), offsetKey: offsetKeyOf(this.identity), ...value })
        .onConflictDoUpdate({
          target: offsets.pipelineId,
          set: value,
          setWhere: and(belongsTo(offsets, this.identity), lte(offsets.epoch, offset.epoch)),
        }),
    );
  }

  /** Returns the request's id, or null if the pipeline has been deleted. */
  requestResync(tables: readonly string[] | null): Promise<number | null> {
    return this.database.use((db) =>
      db.transaction(async (tx) => {
        const [request] = await tx
          .update(pipelines)
          .set({ lastResync: nextByClock(pipelines.lastResync) })
          .where(isPipeline(this.identity))
          .returning({ id: pipelines.lastResync });
        if (!request) return null;
        await tx
          .insert(resyncRequests)
          .values({ ...keyOf(this.identity), id: request.id, tables: tables && [...tables] });
        return request.id;
      }),
    );
  }

  resyncRequests(afterId: number): Promise<ResyncRequest[]> {
    const { id, tables } = resyncRequests;
    const later = and(belongsTo(resyncRequests, this.identity), gt(id, afterId));
    return this.database.use((db) => db.select({ id, tables }).from(resyncRequests).where(later).orderBy(id));
  }

  async deadLetterRevision(): Promise<number> {
    const revision = max(deadLetterEvents.revision);
    const [row] = await this.database.use((db) =>
      db.select({ revision }).from(deadLetterEvents).where(belongsTo(deadLetterEvents, this.identity)),
    );
    return row?.revision ?? 0;
  }

  async copyDeadLetters(deadLetters: readonly DeadLetter[]): Promise<void> {
    // One statement cannot write a row twice, so only each id's highest revision is kept.
    const latest = new Map(deadLetters.toSorted((a, b) => a.revision - b.revision).map((each) => [each.id, each]));
    await this.database.use((db) => upsertDeadLetters(db, this.identity, [...latest.values()]), DEAD_LETTER_TIMEOUT_MS);
  }

  keepOnlyDeadLetters({ ids, revision: highest }: DeadLetterIds): Promise<void> {
    const { id, revision } = deadLetterEvents;
    const stored = sql`select ${id} from ${deadLetterEvents} where ${belongsTo(deadLetterEvents, this.identity)}`;
    // EXCEPT cannot be planned as a loop within a loop, whatever the statistics say.
    const isGone = sql`${id} = any(array(${stored} except select unnest(${sql.param(ids)}::bigint[])))`;
    return this.#removeDeadLetters(and(gt(revision, EXAMPLE_REVISION), lte(revision, highest), isGone));
  }

  removeExampleDeadLetters(): Promise<void> {
    return this.#removeDeadLetters(eq(deadLetterEvents.revision, EXAMPLE_REVISION));
  }

  clearDeadLetters(): Promise<void> {
    return this.#removeDeadLetters();
  }

  stateStore(epoch: number): ChangeStateStore {
    return new ControlStateStore(this.database, this.identity, epoch);
  }

  countPendingDeadLetters(): Promise<number> {
    const pending = and(belongsTo(deadLetterEvents, this.identity), eq(deadLetterEvents.status, "pending"));
    return this.database.use((db) => db.$count(deadLetterEvents, pending));
  }

  async countPendingDeadLettersByTable(): Promise<Map<string, number>> {
    const { tableName, status } = deadLetterEvents;
    const pending = and(belongsTo(deadLetterEvents, this.identity), eq(status, "pending"));
    const rows = await this.database.use((db) =>
      db.select({ tableName, pending: count() }).from(deadLetterEvents).where(pending).groupBy(tableName),
    );
    return new Map(rows.map((row) => [row.tableName, row.pending]));
  }

  async *deadLetters({ ids, status, table, after = 0, before, limit }: DeadLetterFilter): AsyncIterable<DeadLetter> {
    const chosen = and(
      gt(deadLetterEvents.id, after),
      ids === undefined ? undefined : isAmong(deadLetterEvents.id, ids),
      status === undefined ? undefined : eq(deadLetterEvents.status, status),
      table === undefined ? undefined : eq(deadLetterEvents.tableName, table),
    );
    const among = before === undefined ? undefined : await this.#lastBefore(before, chosen, limit);
    yield* readDeadLetters(this.database, this.identity, and(chosen, among), limit);
  }

  /** A condition that holds for the last `limit` of the chosen dead letters ahead of the id `before`. */
  async #lastBefore(before: number, chosen: SQL | undefined, limit: number): Promise<SQL> {
    const { id } = deadLetterEvents;
    const earlier = and(belongsTo(deadLetterEvents, this.identity), chosen, lt(id, before));
    const rows = await this.database.use(
      (db) => db.select({ id }).from(deadLetterEvents).where(earlier).orderBy(desc(id)).limit(limit),
      DEAD_LETTER_TIMEOUT_MS,
    );
    const ids = rows.map((row) => row.id);
    return isAmong(id, ids);
  }

  async #removeDeadLetters(condition?: SQL): Promise<void> {
    const chosen = and(belongsTo(deadLetterEvents, this.identity), condition);
    await this.database.use((db) => db.delete(deadLetterEvents).where(chosen), DEAD_LETTER_TIMEOUT_MS);
  }
}
