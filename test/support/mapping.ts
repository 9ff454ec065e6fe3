import type { Mapping } from "../../src/domain/pipeline.ts";
import type { Column, Shape } from "../../src/domain/table.ts";
import { compileMapping } from "../../src/mapping/compile.ts";

/** The table `public.t`. Its key is the first column, if that is named `id`. */
export function shapeOf(
  columns: Record<string, string | Omit<Column, "id" | "name">>,
  rest: Partial<Shape> = {},
): Shape {
  const key = Object.keys(columns)[0] === "id" ? [0] : [];
  return {
    id: "1",
    schema: "public",
    name: "t",
    columns: Object.entries(columns).map(([name, column], index) => ({
      id: index + 1,
      name,
      ...(typeof column === "string" ? { type: column } : column),
    })),
    key,
    primaryKey: key,
    types: [],
    ...rest,
  };
}

export function compile(shape: Shape, mapping: Omit<Mapping, "table">) {
  return compileMapping(shape, { table: "public.t", ...mapping })!;
}
