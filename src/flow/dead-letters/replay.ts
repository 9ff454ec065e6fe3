import type { DeadLetter } from "../../domain/dead-letter.ts";
import type { Problem } from "../../domain/errors.ts";
import { hasAbsent } from "../../domain/row.ts";
import type { Target } from "../../domain/table.ts";
import type { WritePath } from "../delivery/write-path.ts";
import { causeOf, type DeadLetters, UNREADABLE } from "./dead-letters.ts";
import { rowsOf } from "./rows.ts";

const NO_MOMENT = { generation: 0, high: 0, low: 0, atCut: false, committedAt: 0 };

const NOT_CAPTURED: Problem = {
  code: "destination.table-not-captured",
  message: "the pipeline no longer writes this dead letter's table.",
  fix: "Discard the dead letter.",
};

/** Tries to write the dead letter's change, and gives the dead letter as it is to be saved. */
export async function replayDeadLetter(path: WritePath, deadLetter: DeadLetter): Promise<DeadLetter> {
  const error = await tryWrite(path, deadLetter);
  const replayed = { ...deadLetter, replayCount: deadLetter.replayCount + 1 };
  return error ? { ...replayed, error } : { ...replayed, status: "replayed" };
}

/**
 * At the end of these tables' copies, gives dead letters another try, which does not count as a replay. A copied row may
 * have clashed with a stale one that is now swept away, and a row that a foreign key rejected may now have its parent.
 */
export async function retryDeadLetters(
  path: WritePath,
  deadLetters: DeadLetters,
  copied: readonly Target[],
): Promise<void> {
  const pending = deadLetters.pending.all();
  const ids = new Set(copied.map(({ id }) => id));
  const rules = pending.some(({ byForeignKey }) => byForeignKey)
    ? await Promise.all(copied.map((target) => path.rulesFor(target)))
    : [];
  const mayBeParent = rules.some(({ keepsOrder }) => keepsOrder);
  for (const { id } of pending.filter(
    ({ tableId, byForeignKey }) => ids.has(tableId) || (byForeignKey && mayBeParent),
  )) {
    const deadLetter = await deadLetters.get(id);
    if (!(await tryWrite(path, deadLetter))) await deadLetters.supersede(deadLetter);
  }
}

async function tryWrite(path: WritePath, deadLetter: DeadLetter): Promise<Problem | null> {
  if (deadLetter.tableId === UNREADABLE) return deadLetter.error;
  const target = await path.tables.target(deadLetter.tableId);
  if (!target) return NOT_CAPTURED;
  const rows = rowsOf(deadLetter, target);
  const rejection = await path.tryWrite({
    ...rows,
    table: { ...(await path.rulesFor(target)), target, table: deadLetter.table },
    moment: NO_MOMENT,
    ordinal: 0,
    count: 1,
    partial: rows.after !== null && hasAbsent(rows.after),
    presenceUnknown: false,
    replayed: true,
    ...deadLetter.origin,
  });
  return rejection && causeOf(rejection);
}
