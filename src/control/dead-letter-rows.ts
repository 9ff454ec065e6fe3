import { and, gt, lte, type SQL, sql } from "drizzle-orm";
import type { AnyPgColumn } from "drizzle-orm/pg-core";
import { DEAD_LETTER_PAGE_BYTES, type DeadLetter, sizeOf } from "../domain/dead-letter.ts";
import type { PipelineIdentity } from "../domain/pipeline.ts";
import { readable } from "../domain/stored-format.ts";
import { chunksByWeight } from "../lib/chunks.ts";
import type { ControlDatabase, Db } from "./database.ts";
import { belongsTo } from "./pipeline-table.ts";
import { keyOf } from "./rows.ts";
import { deadLetterEvents } from "./schema.ts";

/** For statements on dead letters, which may be many and large. */
export const DEAD_LETTER_TIMEOUT_MS = 30_000;
const PAGE_LENGTH = 500;

export const storedBytes =
  sql`coalesce(${deadLetterEvents.bytes}, octet_length(${deadLetterEvents.letter}::text))`.mapWith(Number);

/** What an upsert sets. */
export const NEW_VALUES = {
  revision: sql`excluded.revision`,
  tableName: sql`excluded.table_name`,
  status: sql`excluded.status`,
  replayCount: sql`excluded.replay_count`,
  letter: sql`excluded.letter`,
  bytes: sql`excluded.bytes`,
};

/** One parameter holds the ids, however many they are. */
export function isAmong(column: AnyPgColumn, ids: readonly number[]): SQL {
  return sql`${column} = any(${sql.param(ids)}::bigint[])`;
}

export function rowOf(identity: PipelineIdentity, letter: DeadLetter) {
  const { id, revision, table, status, replayCount } = letter;
  return { ...keyOf(identity), id, revision, tableName: table, status, replayCount, letter, bytes: sizeOf(letter) };
}

/** The first `limit` dead letters that meet the condition, oldest first. Only a few are in memory at once. */
export async function* readDeadLetters(
  database: ControlDatabase,
  identity: PipelineIdentity,
  condition: SQL | undefined,
  limit = Infinity,
): AsyncGenerator<DeadLetter> {
  const { id, letter } = deadLetterEvents;
  const chosen = (also: SQL) => and(belongsTo(deadLetterEvents, identity), condition, also);
  for (let after = 0, left = limit; left > 0;) {
    const length = Math.min(left, PAGE_LENGTH);
    const sizes = await database.use(
      (db) =>
        db
          .select({ id, bytes: storedBytes })
          .from(deadLetterEvents)
          .where(chosen(gt(id, after)))
          .orderBy(id)
          .limit(length),
      DEAD_LETTER_TIMEOUT_MS,
    );
    for (const some of chunksByWeight(sizes, DEAD_LETTER_PAGE_BYTES, ({ bytes }) => bytes)) {
      const inPage = chosen(
        isAmong(
          id,
          some.map((each) => each.id),
        ),
      );
      const rows = await database.use(
        (db) => db.select({ letter }).from(deadLetterEvents).where(inPage).orderBy(id),
        DEAD_LETTER_TIMEOUT_MS,
      );
      for (const row of rows) yield readable(row.letter, "control", `the dead letter ${row.letter.id}`);
      left -= rows.length;
    }
    if (sizes.length < length) return;
    after = sizes.at(-1)!.id;
  }
}

/** Stores each dead letter, unless the stored one has a higher revision. No id may appear twice in `written`. */
export async function upsertDeadLetters(db: Db, identity: PipelineIdentity, written: readonly DeadLetter[]) {
  await db
    .insert(deadLetterEvents)
    .values(written.map((letter) => rowOf(identity, letter)))
    .onConflictDoUpdate({
      target: [deadLetterEvents.pipelineId, deadLetterEvents.id],
      set: NEW_VALUES,
      setWhere: and(belongsTo(deadLetterEvents, identity), lte(deadLetterEvents.revision, NEW_VALUES.revision)),
    });
}
