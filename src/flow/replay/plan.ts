import type { Destination } from "../../domain/destination.ts";
import type { ExistingRows } from "../../domain/pipeline.ts";
import type { ReplayEffect, ReplayPlan } from "../../domain/replay.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Shape, Target } from "../../domain/table.ts";
import { withScope } from "../../lib/signals.ts";
import { isChange, type Step } from "../frames/format.ts";
import type { Frame } from "../frames/reader.ts";
import type { Planner } from "../tables/planner.ts";
import { checkTable } from "../tables/table-checks.ts";
import type { Selection } from "./selection.ts";

interface Planning {
  readonly frames: AsyncIterable<{ frame: Frame }>;
  readonly selection: Selection;
  readonly planner: Planner;
  readonly destination: Destination;
  /** Called only if a table holds rows, since reading a bookmark makes SyncFlow's own tables in the destination. */
  readonly existing: () => Promise<ExistingRows>;
}

/** What the range holds for one of the destination's tables. */
interface TableInRange {
  readonly table: string;
  readonly target: Target;
  changes: number;
  /** A truncate, or a copy that removes the rows which it does not bring. */
  removesAll: boolean;
}

/** Reads the range as the replay would, and looks at the destination's tables. It changes none of them. */
export async function planReplay(planning: Planning, abandoned: AbortSignal): Promise<ReplayPlan> {
  const { destination } = planning;
  const tables = await tablesInRange(planning, abandoned);
  return withScope(async (signal) => {
    const targets = Array.from(tables.values(), ({ target }) => target);
    const inspection = await destination.inspect(targets, signal);
    const [present, holdingRows] = [new Set<string>(), new Set<string>()];
    for (const { target, description } of inspection.tables) {
      if (description) present.add(formatTableName(target));
      if (description?.isTable && (await description.holdsRows())) holdingRows.add(formatTableName(target));
    }
    const existing = holdingRows.size > 0 ? await planning.existing() : "fail";
    const findings = [...inspection.findings];
    const refused = new Set<string>();
    for (const each of inspection.tables) {
      const found = await checkTable(each, existing);
      findings.push(...found);
      if (found.some(({ level }) => level === "error")) refused.add(formatTableName(each.target));
    }
    const effectOn = (name: string, removesAll: boolean): ReplayEffect => {
      if (destination.capabilities.takes === "changes") return "sent";
      if (refused.has(name)) return "refused";
      if (holdingRows.has(name)) return removesAll ? "replaced" : "overwritten";
      return present.has(name) ? "filled" : "created";
    };
    const planned = Array.from(tables, ([target, { table, changes, removesAll }]) => ({
      table,
      target,
      changes,
      effect: effectOn(target, removesAll),
    }));
    return { tables: planned, findings: findings.filter(({ level }) => level === "error") };
  }, abandoned);
}

/** The key is the table's name in the destination. */
async function tablesInRange(
  { frames, selection, planner }: Planning,
  signal: AbortSignal,
): Promise<Map<string, TableInRange>> {
  const tables = new Map<string, TableInRange>();
  const byShape = new Map<Shape, TableInRange>();
  const note = (shape: Shape): TableInRange => {
    const target = planner.target(shape);
    const name = formatTableName(target);
    const seen = tables.get(name) ?? { table: formatTableName(shape), target, changes: 0, removesAll: false };
    tables.set(name, seen);
    byShape.set(shape, seen);
    return seen;
  };
  for await (const { frame } of frames) {
    signal.throwIfAborted();
    const steps: Step[] = [];
    selection.take(frame, steps);
    for (const step of steps) {
      if (step.operation === "forget") continue;
      const seen = byShape.get(step.table) ?? note(step.table);
      if (isChange(step)) seen.changes += step.count;
      seen.removesAll ||= step.operation === "truncate" || step.operation === "start-sweep";
    }
    if (selection.ended) break;
  }
  return tables;
}
