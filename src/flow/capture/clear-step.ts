import type { TableState } from "../../domain/checkpoint.ts";
import type { HiddenColumn } from "../../domain/hidden-column.ts";
import type { Shape } from "../../domain/table.ts";
import type { ClearedShape } from "../frames/format.ts";
import { newlyHidden } from "../tables/hidden-columns.ts";
import type { TablePlan } from "../tables/planner.ts";

type Shown = Pick<TablePlan, "shape" | "hidden">;

/** Ids below this belong to no column, not even one that a mode adds. */
const NO_COLUMN = -100;

/** The step that clears the old values of each column of which less is shown now. Null if there is none. */
export function clearStep(
  before: readonly HiddenColumn[],
  { shape, hidden }: Shown,
  copied: boolean,
): ClearedShape | null {
  const cleared = newlyHidden(before, hidden).filter((id) => id > NO_COLUMN);
  return cleared.length > 0 ? { ...shape, cleared, copied } : null;
}

/**
 * Gives a returning table's plan the ids under which its old values are stored. They are found by name, since a source
 * may number a table and its columns anew.
 */
export function withEarlierIds({ shape, hidden }: Shown, source: Shape, earlier: TableState): Shown {
  const idsByName = new Map(earlier.source.shape.columns.map(({ id, name }) => [name, id]));
  const ids = new Map(source.columns.map(({ id, name }) => [id, idsByName.get(name)]));
  const renumbered = <Column extends { readonly id: number }>(column: Column): Column => ({
    ...column,
    id: ids.get(column.id) ?? NO_COLUMN - Math.abs(column.id),
  });
  const columns = shape.columns.map(renumbered);
  return { shape: { ...shape, id: earlier.source.shape.id, columns }, hidden: hidden.map(renumbered) };
}
