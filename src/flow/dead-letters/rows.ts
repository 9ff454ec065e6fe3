import type { Change } from "../../domain/change.ts";
import { type DeadLetter, shortKey } from "../../domain/dead-letter.ts";
import { isOutboxTable } from "../../domain/outbox.ts";
import { ABSENT_FIELD, encodeValue, joinFields, keyOf, type Row, splitFields } from "../../domain/row.ts";
import type { Shape, Target } from "../../domain/table.ts";

export type ChangedRows = Pick<Change<unknown>, "operation" | "before" | "after">;

/** The dead letter's rows, in the table's present columns. */
export function rowsOf({ operation, columns, before, after }: DeadLetter, target: Shape): ChangedRows {
  const places = new Map(columns.map(({ id }, place) => [id, place]));
  const reshape = (text: string | null): Row | null => {
    if (text === null) return null;
    const fields = splitFields(Buffer.from(text));
    return joinFields(target.columns.map(({ id, fill }) => fields[places.get(id) ?? -1] ?? encodeValue(fill ?? null)));
  };
  return { operation, before: reshape(before), after: reshape(after) };
}

/** The keys by which later changes supersede a dead letter with these rows. */
export function keysOf({ before, after }: ChangedRows, target: Target): Pick<DeadLetter, "key" | "formerKey"> {
  const { key, mode } = target;
  // An event or a row of history stays true whatever comes after it.
  if (mode === "append" || isOutboxTable(target)) return { key: null, formerKey: null };
  // In a table without a key, the whole row stands for one. A rejected delete gets a key that no row has, so that only
  // a truncate or a new copy supersedes it.
  if (key.length === 0) return { key: after ? shortKey(keyOf(after, key)) : ABSENT_FIELD, formerKey: null };
  const [last, first] = [shortKey(keyOf(after ?? before!, key)), shortKey(keyOf(before ?? after!, key))];
  return { key: last, formerKey: first === last ? null : first };
}
