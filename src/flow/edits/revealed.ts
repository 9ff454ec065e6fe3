import { isDeepStrictEqual } from "node:util";
import type { HiddenColumn } from "../../domain/checkpoint.ts";
import { type Finding, finding } from "../../domain/errors.ts";
import type { Mapping } from "../../domain/pipeline.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";
import { type Shape, shapeNamed } from "../../domain/table.ts";
import { hiddenColumns, newlyHidden } from "../tables/hidden-columns.ts";
import type { Planner } from "../tables/planner.ts";

/**
 * Warns of the columns and rows of one table that `before` keeps from the destination and `after` does not. `lastRun`
 * has what the last run hid, which differs if an earlier edit has yet to run.
 */
export function revealedIn(shape: Shape, before: Planner, after: Planner, lastRun: readonly HiddenColumn[]): Finding[] {
  const hiddenNow = hiddenBy(after, shape);
  const columnOf = ({ id, name }: HiddenColumn) =>
    shape.columns.find((column) => column.name === name) ?? shape.columns.find((column) => column.id === id);
  const hiddenBefore = [...hiddenBy(before, shape), ...lastRun].flatMap((hidden) => {
    const column = columnOf(hidden);
    return column ? { ...hidden, id: column.id } : [];
  });
  // What this edit reveals is what the opposite edit would hide.
  const revealed = new Set(newlyHidden(hiddenNow, hiddenBefore));
  const columns = shape.columns
    .filter(({ id }) => revealed.has(id))
    .map(({ id, name }) => {
      const inPart = hiddenNow.some((hidden) => hidden.id === id);
      return `${inPart ? "more of " : ""}the column ${name}`;
    });

  const [old, edited] = [before.mappingOf(shape), after.mappingOf(shape)];
  const losesCondition = old?.where?.some((one) => !edited?.where?.some((other) => isDeepStrictEqual(one, other)));
  const losesUnlisted = (old?.unlisted ?? "copy") !== "copy" && (edited?.unlisted ?? "copy") === "copy";
  const parts = [
    ...columns,
    ...(losesUnlisted ? ["any column that its mapping does not list"] : []),
    ...(losesCondition ? ["rows that its filter kept out"] : []),
  ];
  return parts.length === 0 ? [] : [stopsHiding(shape, `${parts.join(", ")} of ${formatTableName(shape)}`)];
}

export function stopsHiding(table: TableName, what: string): Finding {
  const fix = "If that is not meant, put the mapping or the exclusion back before you apply the edit.";
  return finding("warning", "pipeline.stops-hiding", table, `the destination will get ${what}.`, fix);
}

/** For a source that does not describe its tables: a shape with the columns that the mapping names. */
export function shapeFromMapping(table: TableName, mapping: Mapping | undefined): Shape {
  const columns = Object.keys(mapping?.columns ?? {}).map((name, index) => ({ id: index + 1, name, type: "text" }));
  return { ...shapeNamed(table), columns };
}

function hiddenBy(planner: Planner, shape: Shape): readonly HiddenColumn[] {
  try {
    return planner.plan(shape).hidden;
  } catch {
    // The mapping does not fit the table, as after a rename. What it says of each column still counts.
    const mapping = planner.mappingOf(shape);
    const listed = new Map(Object.entries(mapping?.columns ?? {}));
    const sent = shape.columns.filter(({ name }) => !(listed.get(name) ?? { drop: mapping?.unlisted === "drop" }).drop);
    return hiddenColumns(shape, { ...shape, columns: sent }, mapping);
  }
}
