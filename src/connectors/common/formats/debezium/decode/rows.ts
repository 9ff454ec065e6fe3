import type { RowImage } from "../../../../../domain/change-stream.ts";
import { ABSENT_FIELD, encodeValue, NULL_FIELD, UNFIT_MARK } from "../../../../../domain/row.ts";
import { memberOf, textOf, type Json, type JsonObject } from "../../../../../values/json.ts";
import type { ChangeEvent } from "./event.ts";
import type { LearnedTable } from "./learned-table.ts";
import { Malformed } from "./malformed.ts";
import { isPlaceholder } from "./placeholder.ts";

const NEEDS_OLD_ROW =
  "Give the table a primary key at its origin, or have whole old rows logged, as with REPLICA IDENTITY FULL, and publish them in Debezium's envelope.";

/** The rows of an event that the table was fitted to. In a key change, `moved` is the delete of the old key. */
export function rowsOf(table: LearnedTable, event: ChangeEvent, moved?: ChangeEvent): RowImage {
  const keyed = table.shape.key.length > 0;
  if (event.mayUpdate && !keyed) {
    const fix = "Give the table a primary key, or add op to the transform's add.fields. Then publish the table again.";
    throw new Malformed("it has no key and no __op, so it may be a new row or a changed one", fix);
  }
  const after = event.after && newFields(table, event, moved ?? event);
  let before: string[] | null = null;
  if (moved || event.operation === "delete" || event.operation === "update")
    before = keyed ? oldKey(table, moved ?? event, after) : wholeOldRow(table, event);
  const [old, now] = [line(before), line(after)];
  const bytes = Buffer.from(old + now);
  const partial = after?.includes(ABSENT_FIELD) ?? false;
  // A partial row needs the existing row to complete it, so it is never marked as repeatable.
  return { bytes, beforeEnd: Buffer.byteLength(old), afterEnd: bytes.length, partial, repeatable: keyed && !partial };
}

function newFields(table: LearnedTable, event: ChangeEvent, earlier: ChangeEvent): string[] {
  const { operation, own, otherKey, after, mayUpdate } = event;
  const mayBePartial = operation === "update" || (operation === "insert" && (!own || !!mayUpdate || otherKey !== null));
  return table.shape.columns.map(({ name }, index) => {
    const value = after!.get(name) ?? null;
    const isAbsent = mayBePartial && isPlaceholder(value) && exactText(event, "after", name) === undefined;
    if (!isAbsent) return fieldOf(table, event, "after", index, value);
    const old = earlier.before?.get(name) ?? null;
    const isKnown = old !== null && !isPlaceholder(old) && (own !== null || table.shape.key.length === 0);
    return isKnown ? fieldOf(table, earlier, "before", index, old) : ABSENT_FIELD;
  });
}

/**
 * The old row's key, or null if it is unchanged. Other columns may hold nulls or zeros for values that were not logged.
 */
function oldKey(table: LearnedTable, event: ChangeEvent, after: readonly string[] | null): string[] | null {
  const { columns, key } = table.shape;
  const holdsKey = (row: JsonObject | null) => key.every((index) => (row?.get(columns[index]!.name) ?? null) !== null);
  const row = [event.before, event.key].find(holdsKey);
  if (!row && after) return null;
  if (!row) throw new Malformed("it deletes a row without naming its key", NEEDS_OLD_ROW);
  const fields = columns.map(({ name }, index) =>
    key.includes(index) ? fieldOf(table, event, "before", index, row.get(name)!) : ABSENT_FIELD,
  );
  return after && key.every((index) => fields[index] === after[index]) ? null : fields;
}

function wholeOldRow(table: LearnedTable, event: ChangeEvent): string[] {
  const { before } = event;
  if (!before) throw new Malformed("it changes a row of a table without a key, and has no old row", NEEDS_OLD_ROW);
  return table.shape.columns.map(({ name }, index) => fieldOf(table, event, "before", index, before.get(name) ?? null));
}

function fieldOf(
  table: LearnedTable,
  event: ChangeEvent,
  side: "before" | "after",
  index: number,
  value: Json,
): string {
  const column = table.shape.columns[index]!;
  try {
    const text = exactText(event, side, column.name) ?? (value === null ? null : table.readerOf(column, event)(value));
    if (text === null) return NULL_FIELD;
    return (table.rounds(column, text) ? UNFIT_MARK : "") + encodeValue(text);
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
    throw new Malformed(`the value of ${column.name} is not a valid ${column.type}: ${error.message}`, error.fix);
  }
}

function exactText({ own }: ChangeEvent, side: "before" | "after", column: string): string | undefined {
  return textOf(memberOf(memberOf(own?.exact, side), column));
}

function line(fields: readonly string[] | null): string {
  return fields ? `${fields.join("\t")}\n` : "";
}
