import type { Destination } from "../../domain/destination.ts";
import type { TableName } from "../../domain/table-name.ts";
import { shapeNamed, type TableOutline } from "../../domain/table.ts";
import type { Planner } from "../tables/planner.ts";

/** The destination's table under the source's column names. Transformed columns are left out: their types may differ. */
export async function outlineOf(
  destination: Destination,
  planner: Planner,
  table: TableName,
): Promise<TableOutline | null> {
  const target = planner.target(shapeNamed(table));
  const outline = await destination.outline?.(target);
  if (!outline) return null;
  const mapped = Object.entries(planner.mappingOf(table)?.columns ?? {});
  const sourceNames = (name: string): string[] => {
    if (target.columns.some((ofMode) => ofMode.name === name)) return [];
    const [source] = mapped.find(([from]) => planner.columnName(table, from) === name) ?? [name];
    return planner.transforms(table, source) ? [] : [source];
  };
  const primaryKey = outline.primaryKey.flatMap(sourceNames);
  const isListed = (name: string): boolean => mapped.some(([from]) => from === name);
  return {
    ...(planner.naming !== "keep" && { nameOf: (name) => (isListed(name) ? name : planner.columnName(table, name)) }),
    columns: outline.columns.flatMap(({ name, type }) => sourceNames(name).map((source) => ({ name: source, type }))),
    primaryKey: primaryKey.length === outline.primaryKey.length ? primaryKey : [],
  };
}
