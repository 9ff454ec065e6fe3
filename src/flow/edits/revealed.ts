import { isDeepStrictEqual } from "node:util";
import type { RuledNames, TableState } from "../../domain/checkpoint.ts";
import { type Finding, finding } from "../../domain/errors.ts";
import type { HiddenColumn } from "../../domain/hidden-column.ts";
import type { Mapping, Rule } from "../../domain/pipeline.ts";
import { formatTableName, matchesPattern, type TableName } from "../../domain/table-name.ts";
import { type Shape, shapeNamed } from "../../domain/table.ts";
import { withRuling } from "../../mapping/rules.ts";
import { shownAfter } from "../../mapping/shown.ts";
import { hiddenColumns, newlyHidden } from "../tables/hidden-columns.ts";
import type { Planner } from "../tables/planner.ts";

type LastRun = Pick<TableState, "hidden" | "ruledNames">;

/**
 * Warns of the columns and rows of one table that `before` keeps from the destination and `after` does not. `lastRun`
 * has what the last run hid, which differs if an earlier edit has yet to run.
 */
export function revealedIn(shape: Shape, before: Planner, after: Planner, lastRun: LastRun = {}): Finding[] {
  const { ruledNames } = lastRun;
  const hiddenNow = hiddenBy(after, shape, ruledNames);
  const columnOf = ({ id, name }: HiddenColumn) =>
    shape.columns.find((column) => column.name === name) ?? shape.columns.find((column) => column.id === id);
  const hiddenBefore = [...hiddenBy(before, shape, ruledNames), ...(lastRun.hidden ?? [])].flatMap((hidden) => {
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

/** Warns of the patterns that no rule hides any more. They matter even where no column matches them today. */
export function patternsGivenUp(before: readonly Rule[] = [], after: readonly Rule[] = []): Finding[] {
  const hiding = (rules: readonly Rule[]) =>
    rules.filter(({ drop, transforms = [] }) => drop === true || shownAfter(transforms) < Infinity);
  const keeps = (rule: Rule, pattern: string, table: string): boolean =>
    rule.columns.some((each) => matchesPattern(pattern.toLowerCase(), each.toLowerCase())) &&
    (rule.tables?.includes(table) ?? true);
  const lost = hiding(before).flatMap(({ columns, tables }) =>
    columns.flatMap((pattern) => {
      const open = (tables ?? ["*"]).filter((table) => !hiding(after).some((rule) => keeps(rule, pattern, table)));
      return open.length === 0 ? [] : tables ? `${pattern} in ${open.join(", ")}` : pattern;
    }),
  );
  return lost.length === 0
    ? []
    : [stopsHiding(null, `later columns that match ${lost.join("; ")}, where no other rule hides them`)];
}

export function stopsHiding(table: TableName | null, what: string): Finding {
  const fix = "If that is not meant, put the mapping, rule or exclusion back before you apply the edit.";
  return finding("warning", "pipeline.stops-hiding", table, `the destination will get ${what}.`, fix);
}

/** For a source that does not describe its tables: a shape with the columns that a rule hid or the mapping names. */
export function shapeFromMapping(table: TableName, mapping: Mapping | undefined, lastRun: LastRun = {}): Shape {
  const ruled = lastRun.hidden?.filter(({ id }) => lastRun.ruledNames?.columns.some((each) => each.id === id)) ?? [];
  const lastId = Math.max(0, ...(lastRun.ruledNames?.columns.map(({ id }) => id) ?? []));
  const listed = Object.keys(mapping?.columns ?? {})
    .filter((name) => !ruled.some((column) => column.name === name))
    .map((name, index) => ({ id: lastId + index + 1, name }));
  const columns = [...ruled, ...listed].map(({ id, name }) => ({ id, name, type: "text" }));
  return { ...shapeNamed(table), columns };
}

function hiddenBy(planner: Planner, shape: Shape, names: RuledNames | undefined): readonly HiddenColumn[] {
  try {
    return planner.plan(shape, [], names).hidden;
  } catch {
    // The mapping does not fit the table, as after a rename. What it says of each column still counts.
    const mapping = withRuling(shape, planner.mappingOf(shape), planner.ruling(shape, names));
    const listed = new Map(Object.entries(mapping?.columns ?? {}));
    const sent = shape.columns.filter(({ name }) => !(listed.get(name) ?? { drop: mapping?.unlisted === "drop" }).drop);
    return hiddenColumns(shape, { ...shape, columns: sent }, mapping);
  }
}
