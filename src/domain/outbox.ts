import type { Mapping, SourceDefinition } from "./pipeline.ts";
import { parseTableName, sameTable, type TableName } from "./table-name.ts";
import type { Shape } from "./table.ts";

/** The parts of an event, each with the column that Debezium's router takes it from. */
export const OUTBOX_COLUMNS = {
  id: "id",
  route: "aggregatetype",
  key: "aggregateid",
  type: "type",
  payload: "payload",
} as const;

export type EventPart = keyof typeof OUTBOX_COLUMNS;

/** The index of each part's column. It is null if the mapping does without the part, and -1 if the table lacks it. */
export type OutboxPlaces = Readonly<Record<EventPart, number | null>>;

/** The target of a mapping with the mode `outbox`, at a destination that takes records. */
export interface OutboxTable extends Shape {
  readonly outbox: OutboxPlaces;
}

export function isOutboxTable(table: object): table is OutboxTable {
  return "outbox" in table;
}

export function outboxesOf(mappings: readonly Mapping[] = []): string[] {
  return mappings.flatMap(({ mode, table }) => (mode === "outbox" ? table : []));
}

/** For a source, which then needs only the table's inserts. */
export function isOutbox({ outboxes = [] }: SourceDefinition, table: TableName): boolean {
  return outboxes.some((name) => sameTable(parseTableName(name)!, table));
}
