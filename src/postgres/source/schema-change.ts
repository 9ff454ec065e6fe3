import type { SourceTable } from "../../domain/source.ts";
import type { Column, Shape } from "../../domain/table.ts";
import type { RelationMessage } from "./pgoutput.ts";
import { type Basis, basisOf } from "./tables.ts";
import { valuesChanged } from "./types.ts";

/** Whether rows that were delivered as `known` may differ from the source's, now that its catalog says `current`. */
export function rowsMayDiffer(known: SourceTable, current: SourceTable, copying: boolean): boolean {
  const [before, now] = [basisOf(known), basisOf(current)];
  const leaves = new Map(now.leaves.map((leaf) => [leaf.oid, leaf]));
  const rewritten = before.leaves.some(({ oid, filenode, stamp, listing }) => {
    const leaf = leaves.get(oid);
    // New files alone are a TRUNCATE or a VACUUM FULL, which only a copy's cursor minds.
    return !leaf || leaf.listing !== listing || (leaf.filenode !== filenode && (copying || leaf.stamp !== stamp));
  });
  const generated = current.shape.columns.some(({ id, unlogged, generated: expression }) => {
    const column = known.shape.columns.find((other) => other.id === id);
    return column ? column.unlogged !== unlogged || (unlogged && column.generated !== expression) : unlogged;
  });
  return (
    rewritten ||
    generated ||
    before.keyOid !== now.keyOid ||
    keyIds(known.shape) !== keyIds(current.shape) ||
    valuesChanged(known.shape.types, current.shape.types) ||
    couldBeMistaken(known, current)
  );
}

/** For each of the message's columns, its place in the shape; null unless they agree in every name and type. */
export function placeColumns(table: SourceTable, message: RelationMessage): number[] | null {
  const { columns } = table.shape;
  const basis = basisOf(table);
  const places = message.columns.map(({ name }) => columns.findIndex((column) => column.name === name));
  const agree = message.columns.every(({ typeOid, modifier }, index) => {
    const type = basis.columns[columns[places[index]!]?.id ?? 0];
    // Only a partition may have its columns in another order.
    const inOrder = basis.partitioned || index === 0 || places[index]! > places[index - 1]!;
    return type?.[0] === typeOid && type[1] === modifier && inOrder;
  });
  return agree && columns.every(({ unlogged }, place) => unlogged || places.includes(place)) ? places : null;
}

/** Whether the old rows that come with this message are enough to find a row of this shape. */
export function identityFits({ key }: Shape, message: RelationMessage, places: readonly number[]): boolean {
  const logged = places.filter((_, index) => message.columns[index]!.inIdentity);
  if (message.fullIdentity || logged.length === 0) return true;
  return key.length > 0 && key.every((place) => logged.includes(place));
}

/**
 * The table at the moment of a Relation message, which lies between `known` and `current`. The message has no
 * column numbers, but columns keep their order: first those of `known` that were still there, then some that
 * `current` has gained. Null where that leaves any doubt.
 */
export function tableAt(message: RelationMessage, known: SourceTable, current: SourceTable): SourceTable | null {
  const [before, now] = [basisOf(known), basisOf(current)];
  const { dropped, added } = difference(known.shape, current.shape);
  const passing = now.width - before.width > added.length;
  if (couldBeMistaken(known, current) || (passing && added.length > 0)) return null;

  const present = new Map(current.shape.columns.map((column) => [column.id, column]));
  const candidates = [...known.shape.columns, ...added.filter(({ unlogged }) => !unlogged)];
  const waiting = before.partitioned ? inRootOrder(message, candidates, present) : [...message.columns];
  const columns: Column[] = [];
  const types: Record<number, readonly [number, number]> = {};

  for (const candidate of candidates) {
    const { id } = candidate;
    const later = present.get(id);
    if (candidate.unlogged && (later ?? candidate).unlogged) {
      if (later && columns.push(candidate)) types[id] = before.columns[id]!;
      continue;
    }
    const next = waiting[0];
    if (!later && next?.name !== candidate.name) continue;
    if (!next && added.includes(candidate)) break;
    const named = next && (next.name === candidate.name || next.name === later?.name);
    if (!next || (!named && (dropped.length > 0 || passing))) return null;

    const fits = (type: readonly [number, number] | undefined): boolean =>
      type?.[0] === next.typeOid && type[1] === next.modifier;
    const source =
      fits(before.columns[id]) && !candidate.unlogged ? candidate : fits(now.columns[id]) ? later : undefined;
    if (!source) return null;
    columns.push({ ...source, name: next.name });
    types[id] = [next.typeOid, next.modifier];
    waiting.shift();
  }
  if (waiting.length > 0) return null;

  const replace = (key: readonly number[]): number[] =>
    key.map((place) => columns.findIndex(({ id }) => id === known.shape.columns[place]!.id));
  const [key, primaryKey] = [replace(known.shape.key), replace(known.shape.primaryKey)];
  if ([...key, ...primaryKey].includes(-1)) return null;
  const gained = current.shape.types.filter(({ id }) => !known.shape.types.some((type) => type.id === id));
  const basis: Basis = { ...before, width: Math.max(before.width, ...columns.map(({ id }) => id)), columns: types };
  return {
    shape: { ...known.shape, columns, key, primaryKey, types: [...known.shape.types, ...gained] },
    basis: JSON.stringify(basis),
  };
}

/** A column was dropped and another added, in a way that the stream may have shown as no change at all. */
function couldBeMistaken(known: SourceTable, current: SourceTable): boolean {
  const { dropped, added } = difference(known.shape, current.shape);
  if (dropped.length === 0 || added.length === 0) return false;
  const kept = known.shape.columns.filter((column) => !dropped.includes(column));
  const renamed = kept.some(({ id, name }) => current.shape.columns.find((column) => column.id === id)!.name !== name);
  const lastKept = kept.at(-1)?.id ?? 0;
  return (
    renamed ||
    dropped.some(({ id, name, type }) =>
      added.some((column) => column.name === name || (id > lastKept && column.type === type)),
    )
  );
}

function difference(known: Shape, current: Shape): { dropped: Column[]; added: Column[] } {
  const lacks = (shape: Shape) => (column: Column) => !shape.columns.some(({ id }) => id === column.id);
  return { dropped: known.columns.filter(lacks(current)), added: current.columns.filter(lacks(known)) };
}

function inRootOrder(
  message: RelationMessage,
  candidates: readonly Column[],
  present: ReadonlyMap<number, Column>,
): RelationMessage["columns"][number][] {
  const rank = (name: string): number =>
    candidates.findIndex((column) => column.name === name || present.get(column.id)?.name === name);
  return message.columns.toSorted((a, b) => rank(a.name) - rank(b.name));
}

function keyIds({ key, columns }: Shape): string {
  return key.map((place) => columns[place]!.id).join();
}
