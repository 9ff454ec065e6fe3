// A Relation message names a table's columns, but does not give their ids. This file works the ids out from what the
// catalog said before the message (`known`) and says now (`current`).

import type { SourceTable } from "../../../../domain/source-table.ts";
import type { Column, Shape, UserType } from "../../../../domain/table.ts";
import { type CatalogState, catalogStateOf, leafOf } from "../catalog/catalog-state.ts";
import { columnDifference } from "../catalog/schema-change.ts";
import type { RelationMessage } from "./pgoutput.ts";

/** A table at the moment of a Relation message, and the ids of the message's columns. */
export interface RelationMatch {
  readonly table: SourceTable;
  readonly ids: readonly number[];
}

/** Returns null unless the message has exactly the table's columns, with the same names, types and order. */
export function matchExactly(table: SourceTable, message: RelationMessage): RelationMatch | null {
  const state = catalogStateOf(table);
  const logged = inLeafOrder(table, message).filter(({ unlogged }) => !unlogged);
  const agree = logged.every(({ id, name }, index) => {
    const sent = message.columns[index];
    return sent?.name === name && hasType(sent, state.columns[id]);
  });
  return agree && logged.length === message.columns.length ? { table, ids: logged.map(({ id }) => id) } : null;
}

/**
 * Matches a message from some moment between `known` and `current`. Columns keep their order, so it lists first the
 * columns of `known` that were still there, and then some of those that `current` has gained.
 *
 * For example, with `known` (a, b) and `current` (a, c, d), the message (a, c) was sent after b was dropped and c
 * added, but before d. Returns null wherever more than one reading is possible.
 */
export function matchBetween(message: RelationMessage, known: SourceTable, current: SourceTable): RelationMatch | null {
  const [before, now] = [catalogStateOf(known), catalogStateOf(current)];
  const { dropped, added } = columnDifference(known.shape, current.shape);
  // A column was added and dropped again in between, so neither catalog describes it.
  const hadTransientColumn = now.width - before.width > added.length;
  const gained = gainedTypes(known.shape, current.shape);
  if (!gained || (hadTransientColumn && added.length > 0)) return null;

  const present = new Map(current.shape.columns.map((column) => [column.id, column]));
  const candidates = [...inLeafOrder(known, message), ...added];
  const columns: Column[] = [];
  const ids: number[] = [];
  const types: Record<number, readonly [number, number]> = {};
  let hasTransientName = false;

  for (const candidate of candidates) {
    const { id } = candidate;
    const later = present.get(id);
    const next = message.columns[ids.length];
    const isNew = added.includes(candidate);
    if (candidate.unlogged && (later ?? candidate).unlogged) {
      if (later && !isNew) {
        columns.push(candidate);
        types[id] = before.columns[id]!;
      }
      continue;
    }
    if (!later && next?.name !== candidate.name) continue;
    if (!next && isNew) break;
    if (!next || (isNew && candidate.generated)) return null;
    hasTransientName ||= next.name !== candidate.name && next.name !== later?.name;

    const unchanged = hasType(next, before.columns[id]) && !candidate.unlogged;
    const source = unchanged ? candidate : hasType(next, now.columns[id]) ? later : undefined;
    if (!source) return null;
    columns.push({ ...source, name: next.name });
    types[id] = [next.typeOid, next.modifier];
    ids.push(id);
  }
  if (ids.length < message.columns.length || (hasTransientName && (dropped.length > 0 || hadTransientColumn)))
    return null;

  // A column that had a temporary name gets its current one, since the temporary name would fail its mapping for good.
  const named = columns
    .map((column) => (hasTransientName ? { ...column, name: present.get(column.id)!.name } : column))
    .toSorted((a, b) => a.id - b.id);
  const repositioned = (key: readonly number[]): number[] =>
    key.map((place) => named.findIndex(({ id }) => id === known.shape.columns[place]!.id));
  const [key, primaryKey] = [repositioned(known.shape.key), repositioned(known.shape.primaryKey)];
  if ([...key, ...primaryKey].includes(-1) || new Set(named.map(({ name }) => name)).size < named.length) return null;
  const state: CatalogState = { ...before, width: Math.max(before.width, ...ids), columns: types };
  const shape = { ...known.shape, columns: named, key, primaryKey, types: [...known.shape.types, ...gained] };
  return { table: { ...known, shape, basis: JSON.stringify(state) }, ids };
}

/**
 * Removes NOT NULL from the columns that have lost it in `current`. The WAL does not show that change, and the
 * destination must make it before the first NULL arrives.
 */
export function withNullsAllowed(table: SourceTable, current: SourceTable): SourceTable {
  const { shape } = table;
  const nullable = new Set(current.shape.columns.flatMap(({ id, notNull }) => (notNull ? [] : [id])));
  const columns = shape.columns.map((column, place) => {
    const { notNull: _, ...plain } = column;
    return nullable.has(column.id) && !shape.key.includes(place) && !shape.primaryKey.includes(place) ? plain : column;
  });
  return { ...table, shape: { ...shape, columns } };
}

/** The types that `current` has gained. Null if they need a cut: one was renamed, or is a table's row type. */
function gainedTypes(known: Shape, current: Shape): UserType[] | null {
  const gained = current.types.filter(({ id }) => !known.types.some((type) => type.id === id));
  const moved = current.types.some(({ id, name }) =>
    known.types.some((type) => (type.id === id) !== (type.name === name)),
  );
  return moved || gained.some((type) => "table" in type) ? null : gained;
}

/** A partition can order its columns differently. Those added since the last cut come last in every partition. */
export function inLeafOrder(table: SourceTable, message: RelationMessage): readonly Column[] {
  const { id: tableId, columns } = table.shape;
  const leaf = leafOf(table, message.oid);
  // Only its message tells the order of a partition that is newer than the last cut.
  const isNew = !leaf && String(message.oid) !== tableId;
  const idsByName = isNew ? new Map(columns.map(({ name, id }) => [name, id])) : null;
  const order = idsByName ? message.columns.map(({ name }) => idsByName.get(name)) : leaf?.order;
  if (!order) return columns;
  const places = new Map(order.map((id, place) => [id, place]));
  const rank = ({ id }: Column): number => places.get(id) ?? order.length + id;
  return columns.toSorted((a, b) => rank(a) - rank(b));
}

export function hasType(
  sent: RelationMessage["columns"][number],
  type: readonly [number, number] | undefined,
): boolean {
  return type?.[0] === sent.typeOid && type[1] === sent.modifier;
}
