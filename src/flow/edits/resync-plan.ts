import type { PlannedCopy } from "../../domain/edit-plan.ts";
import { parseTableName } from "../../domain/table-name.ts";
import { shapeNamed, type Target } from "../../domain/table.ts";
import type { FlowParts } from "../parts.ts";
import { Planner } from "../tables/planner.ts";
import { targetOf } from "./plan.ts";

/** Tells what a new copy does to each of these captured tables. It asks no server, so it works in any state. */
export function planCopies(parts: FlowParts, tables: readonly string[]): PlannedCopy[] {
  const planner = new Planner(parts.definition, parts.destination.capabilities);
  return tables.flatMap((table) => {
    const name = parseTableName(table);
    if (!name || !planner.selects(name)) return [];
    return { table, target: targetOf(planner, name), effect: effectOn(planner.target(shapeNamed(name)), parts) };
  });
}

function effectOn({ mode, keepsRows }: Target, { source, destination, definition }: FlowParts): string {
  if (source.logOnly) return "Nothing is copied, since the source has changes but no tables.";
  if (destination.capabilities.takes === "changes")
    return "Every row is sent again, as a new record. No delete is sent for a row that is gone.";
  if (mode === "append") return "Every row is appended again. No row is removed.";
  const rows = definition.destination.merge ? "This tenant's rows" : "Rows";
  if (keepsRows) return `${rows} are overwritten. Those that the source lacks stay, unless the table has no key.`;
  const fate = mode === "mirror" ? "removed" : "marked as deleted";
  const spared = definition.destination.existing === "keep" ? ", except the rows that the first copy kept" : "";
  return `${rows} are overwritten, and those that the source lacks are ${fate}${spared}.`;
}
