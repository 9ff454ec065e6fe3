import type { SourceSession } from "../../domain/source.ts";
import type { CapturedTables } from "./captured-tables.ts";

/** Before the backlog is read, ties the names in each outbox's mapping to the columns that have them today. */
export async function adoptOutboxes(tables: CapturedTables, source: SourceSession): Promise<void> {
  const { planner } = tables;
  if (!planner.hasOutbox || tables.logOnly) return;
  for (const { shape } of await source.tables()) planner.outboxOf(shape)?.adopt(shape);
  // An edit of those names brings no new copy. Dead letters are replayed by the stored definition, so it is renewed.
  for (const table of tables.all()) if (table.plan && planner.outboxOf(table.source.shape)) tables.redefine(table);
}
