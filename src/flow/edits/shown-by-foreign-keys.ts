import { type Finding, finding } from "../../domain/errors.ts";
import type { ColumnName, ColumnReference } from "../../domain/source.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import { nameOf } from "../tables/foreign-keys.ts";
import type { TablePlan } from "../tables/planner.ts";

/** Warns of a child that the definition lets through by name, and of a parent that shows what its child hides. */
export function shownByForeignKeys(
  plans: ReadonlyMap<Shape, TablePlan>,
  references: readonly ColumnReference[],
): Finding[] {
  const byName = new Map(Array.from(plans, ([shape, plan]) => [formatTableName(shape), { shape, plan }]));
  const treatmentOf = (column: ColumnName) => {
    const table = byName.get(formatTableName(column));
    const id = table?.shape.columns.find(({ name }) => name === column.column)?.id;
    if (!table || id === undefined) return undefined;
    return {
      isHidden: table.plan.hidden.some((each) => each.id === id),
      rule: table.plan.ruling.columns.get(id)?.rule,
    };
  };
  const warning = (hidden: ColumnName, shown: ColumnName): Finding[] => {
    const { isHidden, rule } = treatmentOf(hidden) ?? {};
    if (!isHidden || rule === undefined || treatmentOf(shown)?.isHidden !== false) return [];
    const message = `rules[${rule}] hides ${nameOf(hidden)}, but a foreign key has its values in ${nameOf(shown)}, which shows them.`;
    const fix = `Add "${shown.column}" to the rule's columns. The same hash on both sides keeps the join working.`;
    return [finding("warning", "pipeline.rule-bypassed", shown, message, fix)];
  };
  return references.flatMap(({ child, parent }) => [...warning(parent, child), ...warning(child, parent)]);
}
