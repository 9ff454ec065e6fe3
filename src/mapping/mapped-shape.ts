import type { Column, Shape, UserType } from "../domain/table.ts";
import type { KeptColumn } from "./columns.ts";

export function mappedShape(shape: Shape, kept: readonly KeptColumn[]): Shape {
  const columns = kept.map(mappedColumn);
  const placeOf = (index: number): number => kept.findIndex((column) => column.index === index);
  const staysDistinct = (index: number): boolean =>
    kept.some((column) => column.index === index && column.result?.mergedBy === undefined);
  return {
    ...shape,
    columns,
    key: shape.key.map(placeOf),
    primaryKey: shape.primaryKey.every(staysDistinct) ? shape.primaryKey.map(placeOf) : [],
    types: usedTypes(shape.types, columns),
  };
}

// No column stays generated: its expression may read columns that are now dropped or changed.
function mappedColumn({ source, result }: KeptColumn): Column {
  const { generated: _generated, ...copied } = source;
  if (result === null) return copied;
  const { fill: _fill, unlogged: _unlogged, native: _native, ...changed } = copied;
  return { ...changed, type: result.type.name, ...(result.unlogged && { unlogged: true }) };
}

function usedTypes(types: readonly UserType[], columns: readonly Column[]): UserType[] {
  const wanted = new Set(columns.map((column) => elementType(column.type)));
  const used: UserType[] = [];
  // A type comes after those that it is built from, so one pass from the end finds them all.
  for (const type of types.toReversed()) {
    if (!wanted.has(type.name) && !(type.kind === "range" && wanted.has(type.multirange))) continue;
    used.unshift(type);
    for (const part of partsOf(type)) wanted.add(elementType(part));
  }
  return used;
}

function partsOf(type: UserType): string[] {
  if (type.kind === "domain") return [type.base];
  if (type.kind === "range") return [type.subtype];
  return type.kind === "composite" ? type.fields.map((field) => field.type) : [];
}

/** `public.vector(3)[]` is made of `public.vector`. */
function elementType(name: string): string {
  return name.replace(/(?:\([^()"]*\))?(?:\[\])*$/, "");
}
