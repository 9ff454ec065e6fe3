import type { Target } from "../../../domain/table.ts";
import type { ArrayElement } from "./binary/column-arrays.ts";
import type { Layout, LayoutColumn } from "./layout.ts";
import { type RowSource, stagedLike } from "./statements.ts";

const TEXT: ArrayElement = { typeOid: 25, binaryOid: 25 };
/** By the OID of a type, the function that applies its length. A cast would cut a long value without an error. */
const LENGTH_FUNCTIONS = new Map([
  [1042, "bpchar"],
  [1043, "varchar"],
  [1560, "bit"],
  [1562, "varbit"],
]);
/** The types, and their arrays, for which a cast rounds just as an assignment does: numeric, the times and interval. */
const ROUNDED_BY_CAST = new Set([1700, 1231, 1083, 1183, 1266, 1270, 1114, 1115, 1184, 1185, 1186, 1187]);

/** Rows that come as one array parameter for each column. Each value is parsed and checked as the table would. */
export interface ArraySource extends RowSource {
  readonly elements: readonly ArrayElement[];
}

export function arraySource(target: Target, layout: Layout, places: readonly number[], anySize: boolean): ArraySource {
  const columns = places.map((place) => stagedLike(target, layout, place));
  const values = columns.map((column, index) => `${valueOf(column, `$${index + 1}`)} as c${index}`);
  return {
    from: `(select ${values.join(", ")})`,
    count: `cardinality($1::${columns[0]?.arrayType ?? "text[]"})`,
    anySize,
    elements: columns.map((column) => (column?.arrayType ? column : TEXT)),
  };
}

/**
 * Whether the arrays' values are just what the table would store, so that they can be compared with its rows. The
 * modifier of another type, such as `character(3)[]`, is applied only on storing. It changes no value of the same type.
 */
export function arraysCompareExactly(target: Target, layout: Layout, places: readonly number[]): boolean {
  return places.every((place) => {
    const column = stagedLike(target, layout, place);
    if (!column || column.modifier < 0 || column.type === target.columns[place]!.type) return true;
    return LENGTH_FUNCTIONS.has(column.typeOid) || ROUNDED_BY_CAST.has(column.typeOid);
  });
}

function valueOf(column: LayoutColumn | undefined, parameter: string): string {
  if (!column) return `unnest(${parameter}::text[])`;
  const { arrayType, bareType, type, typeOid, modifier } = column;
  const value = arrayType ? `unnest(${parameter}::${arrayType})` : `unnest(${parameter}::text[])::${bareType}`;
  if (modifier < 0) return value;
  const applyLength = LENGTH_FUNCTIONS.get(typeOid);
  if (applyLength) return `pg_catalog."${applyLength}"(${value}, ${modifier}, false)`;
  return ROUNDED_BY_CAST.has(typeOid) ? `${value}::${type}` : value;
}
