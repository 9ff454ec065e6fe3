// What a change of a table's shape means for its plan, its old values and its copy.

import type { HiddenColumn } from "../../domain/hidden-column.ts";
import { sameTable } from "../../domain/table-name.ts";
import type { Column, Shape } from "../../domain/table.ts";
import type { ClearedShape } from "../frames/format.ts";
import { goneColumns } from "../tables/hidden-columns.ts";
import type { Planner, TablePlan } from "../tables/planner.ts";
import type { CapturedTable } from "./captured-table.ts";
import { clearStep } from "./clear-step.ts";

export function planChange(
  planner: Planner,
  { source, ruledNames, plan }: CapturedTable,
  known: Shape,
  hidden: readonly HiddenColumn[],
): TablePlan {
  const changed = planner.plan(source.shape, goneColumns(hidden, known, source.shape), ruledNames);
  planner.checkRenames(known, source.shape, plan?.ruling);
  return changed;
}

/** `changed` has the columns that the rules now treat differently. */
export function clearStepOfChange(
  before: TablePlan,
  plan: TablePlan,
  changed: readonly Pick<Column, "id">[],
  copies: boolean,
): ClearedShape | null {
  // What a column is computed from, or will be named, may be only a guess, for which no history must be cleared.
  const isGuessed = ({ ruling }: TablePlan, id: number) => ruling.columns.get(id)?.matched.guessed;
  const named = changed.filter(({ id }) => !isGuessed(plan, id));
  const isCertain = named.some(({ id }) => !plan.ruling.columns.get(id)?.matched.derived);
  const hidden = plan.hidden.filter(({ id }) => named.some((column) => column.id === id));
  const cleared = before.hidden.filter(({ id }) => !isGuessed(before, id));
  return isCertain ? clearStep(cleared, { shape: plan.shape, hidden }, copies) : null;
}

/** Whether the rows that a feed's readers hold now lack a value, or are under a name that has gone. No record tells that. */
export function outdatesSentRows(before: Shape, after: Shape): boolean {
  const names = new Map(before.columns.map(({ id, name }) => [id, name]));
  return (
    !sameTable(before, after) ||
    after.columns.some(({ id, name, fill }) => (names.has(id) ? names.get(id) !== name : fill !== undefined))
  );
}

export function keyColumns({ key, columns }: Shape): string {
  return key
    .map((place) => columns[place]!)
    .map(({ id, type, native }) => JSON.stringify([id, type, native]))
    .join();
}
