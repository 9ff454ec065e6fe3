import type { Suspension } from "../../domain/checkpoint.ts";
import type { Cut } from "../../domain/cut.ts";
import { type Finding, type Problem, toFlowError } from "../../domain/errors.ts";
import { existingRows } from "../../domain/pipeline.ts";
import type { SourceSession } from "../../domain/source.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Target } from "../../domain/table.ts";
import { withScope } from "../../lib/signals.ts";
import type { CapturedTable } from "../capture/captured-table.ts";
import type { CapturedTables } from "../capture/captured-tables.ts";
import { openCursor } from "../capture/cursor-seal.ts";
import type { CaptureRequests } from "../capture/requests.ts";
import type { Delivery } from "../delivery/delivery.ts";
import type { OpenDestination } from "../delivery/open-destination.ts";
import type { FlowParts } from "../parts.ts";
import type { TablePlan } from "./planner.ts";
import { checkTable } from "./table-checks.ts";
import { mayBelongToTable } from "./table-fault.ts";

const FORBIDDEN = new Set(["source.privilege", "source.row-security"]);
const DISCARD = { maxRows: 10_000, take: async (): Promise<void> => {} };

export interface TrialParts {
  readonly flow: FlowParts;
  readonly source: Pick<SourceSession, "warnings">;
  readonly destination: OpenDestination;
  readonly tables: CapturedTables;
  readonly requests: Pick<CaptureRequests, "atCleanCut">;
  readonly delivery: Pick<Delivery, "betweenBatches">;
  readonly signal: AbortSignal;
}

/** The source's word that it may not read the table's rows. Its log may still show the table's changes. */
export function whyForbidden(warnings: readonly Finding[], { source }: CapturedTable): Problem | undefined {
  return warnings.find(({ code, table }) => FORBIDDEN.has(code) && table === formatTableName(source.shape));
}

/**
 * Looks for what still keeps a suspended table from being copied, the cheapest check first. Null if it finds nothing.
 * What it finds does not end the run, so the other tables go on undisturbed.
 */
export async function findObstacle(
  parts: TrialParts,
  table: CapturedTable,
  suspension: Suspension,
): Promise<Problem | null> {
  const { flow, source, tables, signal } = parts;
  try {
    const plan = tables.planToResume(table);
    const target = tables.planner.target(plan.shape);
    const forbidden = whyForbidden(source.warnings(), table);
    if (forbidden) return forbidden;
    // This takes a connection of its own, and a server that has none to spare is no reason to end the run.
    const refusal = await whyRefused(flow, target, signal).catch(() => suspension.cause);
    if (refusal) return refusal;
    if (!(await readsAgain(parts, table, plan, suspension))) return suspension.cause;
    return await whyUndefinable(parts, target, suspension);
  } catch (error) {
    return asObstacle(error);
  }
}

function whyRefused(
  { destination, definition }: FlowParts,
  target: Target,
  outer: AbortSignal,
): Promise<Problem | undefined> {
  return withScope(async (signal) => {
    const { findings, tables } = await destination.inspect([target], signal);
    const ofTable = tables[0] ? await checkTable(tables[0], existingRows(definition)) : [];
    return [...ofTable, ...findings].find(({ level }) => level === "error");
  }, outer);
}

/** Reads only the part that failed. False if the table is locked, and so nothing is known. */
async function readsAgain(
  { requests }: TrialParts,
  table: CapturedTable,
  plan: TablePlan,
  { cursor, shape }: Suspension,
): Promise<boolean> {
  if (cursor === undefined) return true;
  const read = async (cut: Cut): Promise<boolean> => {
    // A cursor may hold a key, which means nothing once the key has other columns or types.
    const [was, is] = [shape, table.source.shape].map(({ key, columns }) => key.map((at) => columns[at]!.type).join());
    return (await cut.copy(table.source, was === is ? openCursor(plan, cursor) : null, DISCARD)) !== "changed";
  };
  return new Promise((resolve, reject) =>
    requests.atCleanCut((cut) =>
      read(cut)
        .then(resolve, reject)
        .then(() => false),
    ),
  );
}

/** Makes the schema changes that the table has missed, in a transaction of their own. */
function whyUndefinable(
  { destination, delivery }: TrialParts,
  target: Target,
  suspension: Suspension,
): Promise<Problem | null> {
  const { state, path } = destination;
  return delivery.betweenBatches(async () => {
    try {
      await state.begin();
      await path.tables.mend?.(target, suspension.restores ?? false);
      await state.commit(null);
      return null;
    } catch (error) {
      const obstacle = toFlowError(error).code === "destination.table-in-use" ? suspension.cause : asObstacle(error);
      await state.rollback();
      await path.tables.reload?.();
      return obstacle;
    }
  });
}

function asObstacle(thrown: unknown): Problem {
  const error = toFlowError(thrown);
  if (!mayBelongToTable(error)) throw thrown;
  return error.problem;
}
