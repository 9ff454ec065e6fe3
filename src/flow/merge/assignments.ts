import type { Assignment } from "../../domain/merge.ts";
import type { Column, Target } from "../../domain/table.ts";
import { widestType } from "../../values/widest-type.ts";

/**
 * What a schema change does to one tenant's rows, in a table whose columns stay as they are. A renamed column's values
 * move, a new column gets its fill, and a column that is gone becomes NULL, except in a history.
 */
export function assignmentsFor(previous: Target, target: Target): Assignment[] {
  const before = new Map(previous.columns.map((column) => [column.id, column]));
  const changed = target.columns.flatMap((column): Assignment[] => {
    const old = before.get(column.id);
    if (column.id < 0 || old?.name === column.name) return [];
    // After a change to another kind of type, the source sends the rows again.
    if (old && widestType(old.type, column.type) !== null) return [{ column, from: old.name }];
    return [{ column, value: (old ? undefined : column.fill) ?? null }];
  });
  const emptied = goneColumns(previous, target).filter(
    ({ id }) => target.mode !== "append" || target.columns.some((column) => column.id === id),
  );
  return [...changed, ...emptied.map((column) => ({ column, value: null }))];
}

/** The columns whose names the target no longer has. */
export function goneColumns(previous: Target, target: Target): Column[] {
  const names = new Set(target.columns.map(({ name }) => name));
  return previous.columns.filter(({ id, name }) => id > 0 && !names.has(name));
}

/** Where an engine ignores case in names, a rename that changes only that is none. */
export function respelledAs(previous: Target, target: Target): Target {
  const names = new Map(target.columns.map(({ name }) => [name.toLowerCase(), name]));
  const columns = previous.columns.map((old) => ({ ...old, name: names.get(old.name.toLowerCase()) ?? old.name }));
  return { ...previous, columns };
}
