import { type Finding, finding } from "../../domain/errors.ts";
import type { StoredOffset } from "../../domain/pipeline-flow.ts";
import { formatTableName, parseTableName } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import { type ColumnRuling, changesValues, hides } from "../../mapping/rules.ts";
import type { Planner } from "../tables/planner.ts";
import { shapeFromMapping } from "./revealed.ts";

const MOST_LISTED = 500;

/**
 * Lists the columns that each rule applies to, or warns that there are none. `tables` is null for a source without a
 * catalog, of which only the columns that a run has hidden are known.
 */
export function ruleFindings(
  planner: Planner,
  tables: readonly Shape[] | null,
  hiding: StoredOffset["hiding"] = {},
): Finding[] {
  const shapes =
    tables ??
    Object.entries(hiding).map(([name, lastRun]) => shapeFromMapping(parseTableName(name)!, undefined, lastRun));
  const all = shapes.flatMap((shape) => {
    const { columns } = planner.ruling(shape, hiding[formatTableName(shape)]?.ruledNames);
    return shape.columns.flatMap(({ id, name }) => {
      const ruling = columns.get(id);
      return ruling ? { ruling, text: `${formatTableName(shape)}.${name}${remark(ruling, name)}` } : [];
    });
  });
  return Array.from({ length: planner.rules.count }, (_, index) => index).flatMap((index) => {
    const own = all.filter(({ ruling }) => ruling.rule === index);
    if (own.length === 0 && !tables) return [];
    if (own.length === 0) {
      const fix =
        "Check its spelling, and the rules ahead of it. No action is needed if it is meant for later columns.";
      return finding("warning", "pipeline.rule-unmet", null, `rules[${index}] applies to no column.`, fix);
    }
    const { ruling } = own[0]!;
    const verb = hides(ruling) ? "hides" : changesValues(ruling) ? "changes" : "lets through";
    const listed = own.slice(0, MOST_LISTED).map(({ text }) => text);
    const more = own.length > MOST_LISTED ? ` and ${own.length - MOST_LISTED} more` : "";
    return finding("info", "pipeline.rule-columns", null, `rules[${index}] ${verb} ${listed.join(", ")}${more}.`, "");
  });
}

function remark({ matched, misfits }: ColumnRuling, name: string): string {
  if (matched.references) return ` (as it references ${matched.references})`;
  if (matched.derived) return ` (dropped, as it is computed from ${matched.name})`;
  if (misfits) return " (as NULL, since the transforms do not fit its type)";
  return matched.name === name ? "" : ` (once named ${matched.name})`;
}
