import type { RowWrite } from "../../../../domain/table-writer.ts";
import type { Target } from "../../../../domain/table.ts";
import type { Parameter } from "../../messages.ts";
import { type ArrayElement, columnArrays, rowValues } from "../binary/column-arrays.ts";
import type { Layout, LayoutColumn } from "../layout.ts";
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

/** Rows that come as a statement's parameters. Each value is parsed and checked as the table would. */
export interface ParameterSource extends RowSource {
  readonly values: (set: Pick<RowWrite, "rows" | "count">) => Parameter[];
}

/** One array for each column. */
export function arraySource(
  target: Target,
  layout: Layout,
  places: readonly number[],
  anySize: boolean,
): ParameterSource {
  const columns = places.map((place) => stagedLike(target, layout, place));
  const elements = columns.map((column) => (column?.arrayType ? column : TEXT));
  return {
    from: selectOf(columns, (column, parameter) =>
      column?.arrayType
        ? `unnest(${parameter}::${column.arrayType})`
        : `unnest(${parameter}::text[])::${column?.bareType ?? "text"}`,
    ),
    count: `cardinality($1::${columns[0]?.arrayType ?? "text[]"})`,
    anySize,
    values: ({ rows, count }) => columnArrays(rows, count, elements),
  };
}

/** One value for each column. Under steady traffic most sets have one row, and its plan needs no join. */
export function singleRowSource(target: Target, layout: Layout, places: readonly number[]): ParameterSource {
  const columns = places.map((place) => stagedLike(target, layout, place));
  return {
    from: selectOf(columns, (column, parameter) => `${parameter}::${column?.bareType ?? "text"}`),
    count: "1",
    anySize: false,
    values: ({ rows }) => rowValues(rows[0]!),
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

/** `bareValue` gives the SQL for a column's value, in its type without the modifier. */
function selectOf(
  columns: readonly (LayoutColumn | undefined)[],
  bareValue: (column: LayoutColumn | undefined, parameter: string) => string,
): string {
  const values = columns.map((column, index) => {
    const value = bareValue(column, `$${index + 1}`);
    return `${column ? withModifier(column, value) : value} as c${index}`;
  });
  return `(select ${values.join(", ")})`;
}

function withModifier({ type, typeOid, modifier }: LayoutColumn, value: string): string {
  if (modifier < 0) return value;
  const applyLength = LENGTH_FUNCTIONS.get(typeOid);
  if (applyLength) return `pg_catalog."${applyLength}"(${value}, ${modifier}, false)`;
  return ROUNDED_BY_CAST.has(typeOid) ? `${value}::${type}` : value;
}
