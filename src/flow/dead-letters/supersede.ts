import { type DeadLetter, shortKey } from "../../domain/dead-letter.ts";
import { fillAbsent, hasAbsent, keyOf, pickFields } from "../../domain/row.ts";
import type { Target } from "../../domain/table.ts";
import type { RoutedChange, WritePath } from "../delivery/write-path.ts";
import type { DeadLetters } from "./dead-letters.ts";
import { type ChangedRows, rowsOf } from "./rows.ts";

type Rows = Pick<WritePath, "latestRow" | "removeRow">;

export interface Superseding {
  /** The change as it must be written to a destination that never got the dead letters. Null if nothing is left of it. */
  readonly change: RoutedChange | null;
  /** The dead letter of the change's row that it has superseded. */
  readonly replaces?: number | undefined;
}

/**
 * Supersedes the dead letters that a newer change to one row overtakes, so that no replay can overwrite newer data.
 */
export async function supersede(deadLetters: DeadLetters, rows: Rows, change: RoutedChange): Promise<Superseding> {
  const { operation, before, after } = change;
  const { target } = change.table;
  if (operation === "truncate") {
    await deadLetters.supersedeTable(target.id);
    return { change };
  }

  // The change goes on from a row that a dead letter should have written.
  let merged: RoutedChange | null = change;
  const oldKey = operation === "update" || operation === "delete" ? keyOf(before ?? after!, target.key) : null;
  const earlier =
    oldKey !== null && deadLetters.pending.withKey(target.id, oldKey).find(({ key }) => key === shortKey(oldKey));
  let replaces = earlier ? earlier.id : undefined;
  if (earlier) {
    const deadLetter = await deadLetters.get(earlier.id);
    await deadLetters.supersede(deadLetter);
    merged = merge(rowsOf(deadLetter, target), change);
  }
  if (target.key.length === 0 || !after) return { change: merged, replaces };

  // The change puts its row at a key that other dead letters are about.
  const newKey = keyOf(after, target.key);
  const displaced = deadLetters.pending.withKey(target.id, newKey);
  for (const { id, key } of displaced) {
    const deadLetter = await deadLetters.get(id);
    if (key === shortKey(newKey)) {
      await deadLetters.supersede(deadLetter);
      replaces ??= id;
    } else {
      await deadLetters.save(await withoutOldRow(deadLetter, target, rows));
    }
  }
  // The row that such a dead letter failed to move or delete is still there, in the way of one that moves to its key.
  const moves = merged?.before && keyOf(merged.before, target.key) !== newKey;
  if (moves && displaced.length > 0) await rows.removeRow(target, newKey);
  return { change: merged && { ...merged, presenceUnknown: merged.presenceUnknown || !merged.partial }, replaces };
}

/** One change that has the effect of the rejected one and of the one after it. */
function merge(rejected: ChangedRows, change: RoutedChange): RoutedChange | null {
  const keyed = change.table.target.key.length > 0;
  // The destination still has the row as it was before the rejected change, if it has it at all.
  const before = keyed ? (rejected.before ?? change.before) : rejected.before;
  if (!change.after) return before && { ...change, before };
  const after = change.partial && rejected.after ? fillAbsent(change.after, rejected.after) : change.after;
  const operation = before || keyed ? "update" : "insert";
  return { ...change, operation, before, after, partial: hasAbsent(after) };
}

/**
 * The rejected change moved a row from id 1 to id 2, and a new row with id 1 arrives. A replay must then leave id 1
 * alone, so the dead letter now takes from the old row any values that it lacks.
 */
async function withoutOldRow(deadLetter: DeadLetter, target: Target, rows: Rows): Promise<DeadLetter> {
  const { before, after } = rowsOf(deadLetter, target);
  const old = hasAbsent(after!) ? await rows.latestRow(target, target.key, pickFields(before!, target.key)) : null;
  return {
    ...deadLetter,
    columns: target.columns.map(({ id, name }) => ({ id, name })),
    before: null,
    after: (old ? fillAbsent(after!, old) : after!).toString(),
    formerKey: null,
  };
}
