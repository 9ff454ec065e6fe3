import type { DeadLetter } from "../../domain/dead-letter.ts";
import { ABSENT_FIELD, joinFields, NULL_FIELD, splitFields } from "../../domain/row.ts";
import type { Target } from "../../domain/table.ts";
import { type DeadLetters, UNREADABLE } from "./dead-letters.ts";
import { keysOf, rowsOf } from "./rows.ts";

type IsHidden = (column: DeadLetter["columns"][number]) => boolean;

const CAUSE_REMOVED = "the change was rejected. The cause may have quoted a column that an edit has hidden since.";

/**
 * Takes the values of hidden columns out of a table's dead letters, pending or not. `table` is the source's name, and
 * `target` is from before the edit.
 */
export async function clearDeadLetters(
  deadLetters: DeadLetters,
  table: string,
  target: Target,
  columnIds: readonly number[],
): Promise<void> {
  const names = target.columns.filter(({ id }) => columnIds.includes(id)).map(({ name }) => name);
  for (const id of await deadLetters.ids()) {
    const deadLetter = await deadLetters.get(id);
    // A record that could not be read may be of any table, and any part of it may be that column.
    if (deadLetter.tableId === UNREADABLE) {
      await deadLetters.save(withNulls(deadLetter, () => true));
      continue;
    }
    // A table or a column that was dropped and made again has left dead letters with the same names and other ids.
    const isOwn = deadLetter.tableId === target.id;
    const isHidden: IsHidden = (column) => names.includes(column.name) || (isOwn && columnIds.includes(column.id));
    if (!(isOwn || deadLetter.table === table) || !deadLetter.columns.some(isHidden)) continue;
    const cleared = withNulls(deadLetter, isHidden);
    await deadLetters.save({
      ...cleared,
      ...(isOwn && cleared.key !== null ? keysOf(rowsOf(cleared, target), target) : { key: null, formerKey: null }),
      error: { ...cleared.error, message: CAUSE_REMOVED },
    });
  }
}

function withNulls(deadLetter: DeadLetter, isHidden: IsHidden): DeadLetter {
  const clear = (row: string | null): string | null => {
    if (row === null) return null;
    const fields = splitFields(Buffer.from(row)).map((field, place) =>
      field !== ABSENT_FIELD && isHidden(deadLetter.columns[place]!) ? NULL_FIELD : field,
    );
    return joinFields(fields).toString();
  };
  return { ...deadLetter, before: clear(deadLetter.before), after: clear(deadLetter.after) };
}
