import type { Column, Shape, UserType } from "../domain/table.ts";
import { parseType, userTypeOf } from "../values/type.ts";
import type { KeptColumn } from "./columns.ts";

/** What a transformed column holds in the rows from before it was added. */
type FillOf = (column: KeptColumn) => string | undefined;

/** The shape of the mapped rows. It has no primary key if a column of it is dropped, or may now repeat. */
export function mappedShape(shape: Shape, kept: readonly KeptColumn[], fillOf: FillOf): Shape {
  const columns = kept.map((column) => mappedColumn(column, fillOf));
  const newIndexOf = (index: number): number => kept.findIndex((column) => column.index === index);
  const staysDistinct = (index: number): boolean =>
    kept.some((column) => column.index === index && column.result?.mergedBy === undefined);
  return {
    ...shape,
    columns,
    key: shape.key.map(newIndexOf),
    primaryKey: shape.primaryKey.every(staysDistinct) ? shape.primaryKey.map(newIndexOf) : [],
    types: usedTypes(shape.types, columns),
  };
}

// No column stays generated, because its expression may read columns that are now dropped or changed.
function mappedColumn(column: KeptColumn, fillOf: FillOf): Column {
  const { source, result } = column;
  const { generated: _generated, ...copied } = source;
  if (result === null) return copied;
  const { fill: _fill, unlogged: _unlogged, native: _native, ...changed } = copied;
  const fill = fillOf(column);
  return {
    ...changed,
    type: result.type.text,
    ...(fill !== undefined && { fill }),
    ...(result.unlogged && { unlogged: true }),
  };
}

function usedTypes(types: readonly UserType[], columns: readonly Column[]): UserType[] {
  const definitionOf = (text: string): UserType | undefined => userTypeOf(parseType(text, types));
  const used = new Set(columns.map((column) => definitionOf(column.type)));
  // A type is listed after those that it is built from, so one pass from the end finds them all.
  for (const type of types.toReversed()) {
    if (used.has(type)) for (const part of partsOf(type)) used.add(definitionOf(part));
  }
  return types.filter((type) => used.has(type));
}

function partsOf(type: UserType): string[] {
  if (type.kind === "domain") return [type.base];
  if (type.kind === "range") return [type.subtype];
  return type.kind === "composite" ? type.fields.map((field) => field.type) : [];
}
