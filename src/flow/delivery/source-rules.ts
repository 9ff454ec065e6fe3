import type { RulesAtSource } from "../../domain/table-rules.ts";
import type { FlowParts } from "../parts.ts";
import { Planner } from "../tables/planner.ts";

/** Undefined if the source cannot tell its rules. A check says nothing of values that a mapping has changed. */
export function rulesAtSource(
  { source, destination, definition }: FlowParts,
  signal: AbortSignal,
): RulesAtSource | undefined {
  if (!source.rulesOf) return undefined;
  const planner = new Planner(definition, destination.capabilities);
  return async (tableId) => {
    const rules = await source.rulesOf!(tableId, signal);
    if (!rules) return null;
    const isChanged = (name: string): boolean => planner.transforms(rules.table, name);
    return { ...rules, checks: rules.checks.filter(({ columns }) => !columns.some(isChanged)) };
  };
}
