import { FlowError } from "../../domain/errors.ts";
import { formatTableName, sameTable, type TableName } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import type { CapturedTables } from "../capture/captured-tables.ts";
import { holdsTarget, whyTargetIsTaken } from "./shared-targets.ts";
import { mappedShape, type SuspensionCause } from "./suspension.ts";

/** The id of the captured table that this one was a partition of. */
type FormerRootOf = (table: Shape) => string | undefined;

/**
 * Checks a cut's catalog against the definition. Gives, by id, the tables that must wait because they do not fit in with
 * the others. It fails where the fault is the definition's, or where a table cannot be suspended.
 */
export function findWaitingTables(
  tables: CapturedTables,
  present: readonly Shape[],
  formerRootOf: FormerRootOf,
): Map<string, SuspensionCause> {
  const waiting = new Map([...withoutTarget(tables, present), ...withoutMapping(tables, present, formerRootOf)]);
  const others = present.filter(({ id }) => !waiting.has(id));
  // A mapping that never had its table may be a misspelling, under which the real table would pass unmapped.
  const isExcused = (name: string): boolean =>
    tables.hadMappedTable(name) || present.some((shape) => formatTableName(shape) === name);
  tables.check(others, isExcused);
  return waiting;
}

/** Of two tables that would share a target, the one that has it keeps it. */
function* withoutTarget(tables: CapturedTables, present: readonly Shape[]): Generator<[string, SuspensionCause]> {
  const { planner } = tables;
  if (!whyTargetIsTaken(planner, present) || tables.all().length === 0) return;
  const isHolder = (shape: Shape): boolean => {
    const table = tables.get(shape.id);
    return table !== undefined && holdsTarget(table) && sameTable(table.source.shape, shape);
  };
  const holders = present.filter(isHolder);
  if (whyTargetIsTaken(planner, holders)) return;
  for (const shape of present.filter((each) => !isHolder(each))) {
    const clash = whyTargetIsTaken(planner, holders, shape);
    if (clash && tables.maySuspend(shape)) yield [shape.id, { cause: clash.problem }];
    else holders.push(shape);
  }
}

/** The new tables that may hold a mapped table's rows: its detached partitions, and any that came as it went. */
function* withoutMapping(
  tables: CapturedTables,
  present: readonly Shape[],
  formerRootOf: FormerRootOf,
): Generator<[string, SuspensionCause]> {
  const { planner } = tables;
  const unmapped = present.filter((shape) => !tables.get(shape.id) && !planner.mappingOf(shape));
  for (const table of unmapped.length > 0 ? tables.all() : []) {
    const known = mappedShape(table);
    // Rules need no wait, since they pass on to such a table.
    if (!planner.mapsColumns(known) || (table.plan && !table.plan.rows)) continue;
    const isGone =
      planner.mapsColumns(known) && !present.some((shape) => shape.id === known.id || sameTable(shape, known));
    for (const shape of unmapped) {
      const isPart = formerRootOf(shape) === known.id;
      const error = isPart ? detached(known, shape) : isGone ? mayBeSuccessor(known, shape) : null;
      if (error && !tables.maySuspend(shape)) throw error;
      if (error) yield [shape.id, { cause: error.problem, unmapped: error.problem }];
    }
  }
}

const MAP_OR_EXCLUDE =
  "Stop the pipeline, give the table a mapping of its own or list it in source.exclude, and start it again.";

function detached(root: TableName, partition: TableName): FlowError {
  return new FlowError(
    "pipeline.mapping-detached",
    `${formatTableName(partition)} was detached from the mapped table ${formatTableName(root)}, so that mapping no longer covers its rows.`,
    MAP_OR_EXCLUDE,
  );
}

function mayBeSuccessor(gone: TableName, table: TableName): FlowError {
  return new FlowError(
    "pipeline.mapping-table-missing",
    `${formatTableName(table)} appeared as the mapped table ${formatTableName(gone)} went, so it may hold the values which that mapping hides.`,
    `${MAP_OR_EXCLUDE} Remove the mapping of ${formatTableName(gone)} too.`,
  );
}
