// Compares what the catalog said about a table earlier (`known`) with what it says now (`current`).

import type { SourceTable } from "../../../../domain/source-table.ts";
import type { Column, Shape } from "../../../../domain/table.ts";
import { catalogStateOf } from "./catalog-state.ts";

/** Whether a change of its columns, key or types may have changed the table's rows unseen by the stream. */
export function rowsMayDiffer(known: SourceTable, current: SourceTable): boolean {
  const [before, now] = [catalogStateOf(known), catalogStateOf(current)];
  // A column can get another type without a rewrite, and yet print differently, as from `xml` to `text`.
  const printsDifferently = current.shape.columns.some(
    ({ id }) => (before.printing?.[id] ?? now.printing![id]) !== now.printing![id],
  );
  const generated = current.shape.columns.some(({ id, unlogged, generated: expression }) => {
    const column = known.shape.columns.find((other) => other.id === id);
    return column ? column.unlogged !== unlogged || (unlogged && column.generated !== expression) : unlogged;
  });
  return (
    printsDifferently ||
    generated ||
    before.keyOid !== now.keyOid ||
    keyIds(known.shape) !== keyIds(current.shape) ||
    valuesChanged(known, current) ||
    lostGeneratedExpression(known, current) ||
    hasAmbiguousColumnSwap(known, current)
  );
}

/** Whether an altered type changes how existing values print, as a renamed enum label does. A new label does not. */
export function valuesChanged(known: SourceTable, current: SourceTable): boolean {
  const stamps = catalogStateOf(current).labels;
  // The stamps also reveal a label that was renamed and renamed back, and so had another name in part of the WAL.
  if (Object.entries(catalogStateOf(known).labels).some(([id, stamp]) => (stamps[id] ?? stamp) !== stamp)) return true;
  return known.shape.types.some((before) => {
    const now = current.shape.types.find(({ id }) => id === before.id);
    if (before.kind === "enum" && now?.kind === "enum") {
      const labels = new Map(now.labels.map(({ id, label }) => [id, label]));
      return before.labels.some(({ id, label }) => labels.get(id) !== label);
    }
    if (before.kind === "composite" && now?.kind === "composite") {
      return before.fields.map(({ id }) => id).join() !== now.fields.map(({ id }) => id).join();
    }
    return false;
  });
}

/**
 * Whether a published generated column has become an ordinary one. The WAL looks the same after that, and the
 * destination would go on computing the value.
 */
export function lostGeneratedExpression(known: SourceTable, current: SourceTable): boolean {
  const plain = new Set(current.shape.columns.flatMap(({ id, generated }) => (generated ? [] : [id])));
  return known.shape.columns.some(({ id, generated, unlogged }) => generated && !unlogged && plain.has(id));
}

/**
 * Whether a column was dropped and another added in a way that Relation messages cannot reveal. For example, the new
 * column has the old one's name, or replaces the last column with the same type and so looks like a rename.
 */
export function hasAmbiguousColumnSwap(known: SourceTable, current: SourceTable): boolean {
  const { dropped, added } = columnDifference(known.shape, current.shape);
  if (dropped.length === 0 || added.length === 0) return false;
  const kept = known.shape.columns.filter((column) => !dropped.includes(column));
  const renamed = kept.some(({ id, name }) => current.shape.columns.find((column) => column.id === id)!.name !== name);
  const lastKept = kept.at(-1)?.id ?? 0;
  const looksLike = (old: Column, column: Column): boolean =>
    column.name === old.name || (old.id > lastKept && column.type === old.type);
  return renamed || dropped.some((old) => added.some((column) => looksLike(old, column)));
}

export function columnDifference(known: Shape, current: Shape): { dropped: Column[]; added: Column[] } {
  const lacks = (shape: Shape) => (column: Column) => !shape.columns.some(({ id }) => id === column.id);
  return { dropped: known.columns.filter(lacks(current)), added: current.columns.filter(lacks(known)) };
}

function keyIds({ key, columns }: Shape): string {
  return key.map((place) => columns[place]!.id).join();
}
