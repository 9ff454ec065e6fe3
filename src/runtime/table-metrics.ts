import type { TableProgress } from "../domain/task.ts";

export const DEFAULT_TABLE_LIMIT = 500;

export interface TableFigures extends TableProgress {
  readonly deadLetters: number;
}

/**
 * The tables that get series of their own. Those that need attention come first. The others are taken by name, so that
 * the choice stays the same from one scrape to the next.
 */
export function tablesToReport(
  tables: readonly TableProgress[],
  deadLetters: ReadonlyMap<string, number>,
  limit: number,
): TableFigures[] {
  return tables
    .map((each) => ({ ...each, deadLetters: deadLetters.get(each.table) ?? 0 }))
    .sort((a, b) => urgency(b) - urgency(a) || (a.table < b.table ? -1 : 1))
    .slice(0, limit);
}

function urgency({ state, deadLetters }: TableFigures): number {
  if (state === "suspended") return 3;
  return deadLetters > 0 ? 2 : Number(state === "copying");
}
