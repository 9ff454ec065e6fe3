import type { Reference } from "../../domain/cascade.ts";
import type { Shape } from "../../domain/table.ts";
import type { CapturedTable } from "../capture/captured-table.ts";
import type { CapturedTables } from "../capture/captured-tables.ts";
import { cascadeUnseen, childrenUnknown } from "../capture/table-warnings.ts";
import type { CascadeGraph } from "../frames/format.ts";
import { holdsAllRows } from "../tables/copy-state.ts";
import { inputColumns } from "../tables/planner.ts";
import { keptColumns } from "./cascade-row-layout.ts";

/** Readers choose frames by their shapes' names, and a graph is stored among those. So it takes its first table's name. */
type NamedGraph = CascadeGraph & Pick<Shape, "id" | "schema" | "name">;

/**
 * The part of a cascade that delivery can work out from the destination's rows. Null if there is none. A table is
 * copied again if the result could be wrong, because of a mapping, an unfinished copy or the foreign key itself. A feed
 * gets a warning instead, unless a copy tells its readers which rows are gone.
 */
export function planCascade(tables: CapturedTables, all: readonly Reference[], deletes: boolean): NamedGraph | null {
  const toFeed = tables.planner.capabilities.takes === "changes";
  const giveUp = (table: CapturedTable): void => {
    if (tables.planner.outboxOf(table.source.shape)) return;
    const { shape } = table.source;
    if (!toFeed || tables.planner.sendsWholeRows(shape)) return tables.copies.invalidateAfterCopy(table);
    tables.warn(shape.cascades ? cascadeUnseen(shape) : childrenUnknown(shape));
  };
  for (const { tableId, unreachable } of all) {
    const table = unreachable && tables.get(tableId);
    if (table) giveUp(table);
  }
  const references = all.filter(({ unreachable }) => !unreachable);
  if (references.length === 0) return null;

  const links = new Map<Reference, CascadeGraph["links"][number]>();
  // One step for each way in which the cascade reaches a foreign key. The list grows as it is walked.
  const steps = [{ reference: references[0]!, deletes, followed: true, exact: true }];
  for (const { reference, deletes: parentDeleted, followed: reached, exact: exactSoFar } of steps) {
    const exact = exactSoFar && !reference.inexact;
    const table = tables.get(reference.tableId);
    const removes = parentDeleted && reference.onDelete === "cascade";
    const ignored = removes && (table?.plan?.mapping?.ignore?.includes("delete") ?? false);
    const followed =
      reached &&
      table !== undefined &&
      !ignored &&
      canFollow(table, reference, removes) &&
      (!toFeed || hasCascadeRows(table, removes));
    const unfinished = table !== undefined && !holdsAllRows(table.copy);
    if (followed) links.set(reference, { reference, shape: table.plan!.shape });
    // A row can move to a key that the copy has passed.
    const movesPastCopy = unfinished && !removes && reference.columns.some(({ id }) => inKey(table!, id));
    if (table && !ignored && (!followed || !exact)) giveUp(table);
    if (table && !ignored && movesPastCopy) tables.copies.invalidateAfterCopy(table);

    // Rows that the destination lacks cannot pass the cascade on to their children.
    const staysExact = exact && !unfinished && !table?.plan?.rows?.filters;
    for (const next of references) {
      if (next.parent?.tableId !== reference.tableId || !(removes ? next.onDelete : next.onUpdate)) continue;
      if (!removes && !next.parent.columns.some((id) => reference.columns.some((column) => column.id === id))) continue;
      const followsNext =
        followed && next.parent.columns.every((id) => isIntact(table, id) && (!toFeed || isKept(table, id)));
      const step = { reference: next, deletes: removes, followed: followsNext, exact: staysExact };
      const same = (other: typeof step): boolean =>
        other.reference === next &&
        other.deletes === removes &&
        other.followed === followsNext &&
        other.exact === staysExact;
      if (!steps.some(same)) steps.push(step);
    }
  }
  const first = links.get(references[0]!)?.shape;
  return first ? { id: first.id, schema: first.schema, name: first.name, links: [...links.values()] } : null;
}

/** Whether delivery can find the child rows, and change them without putting them through the mapping again. */
function canFollow(table: CapturedTable, { columns }: Reference, removes: boolean): boolean {
  if (!columns.every(({ id }) => isIntact(table, id))) return false;
  const inputs = inputColumns(table.plan!.mapping);
  const changed = table.source.shape.columns.filter(({ id }) => columns.some((column) => column.id === id));
  return removes || !changed.some(({ name }) => inputs.includes(name));
}

/** Until a new copy has replaced them, cascade rows may have values of an earlier type, which an update would send. */
function hasCascadeRows({ plan, copy }: CapturedTable, removes: boolean): boolean {
  const recopies = copy.name === "awaitingRecopy" || (copy.name === "copying" && copy.isRecopy);
  return plan!.shape.cascades !== undefined && (removes || !recopies);
}

function isKept({ plan }: CapturedTable, columnId: number): boolean {
  return keptColumns(plan!.shape).some(({ id }) => id === columnId);
}

/** The destination has the column's values as the source has them. */
function isIntact({ source, plan }: CapturedTable, columnId: number): boolean {
  const column = source.shape.columns.find(({ id }) => id === columnId);
  if (!column || !plan?.shape.columns.some(({ id }) => id === columnId)) return false;
  return !new Map(Object.entries(plan.mapping?.columns ?? {})).get(column.name)?.transforms?.length;
}

function inKey({ source: { shape } }: CapturedTable, columnId: number): boolean {
  return shape.key.some((place) => shape.columns[place]!.id === columnId);
}
