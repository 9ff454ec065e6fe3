import type { Destination } from "../domain/destination.ts";
import { type Finding, toFinding } from "../domain/errors.ts";
import { type ExistingRows, existingRows } from "../domain/pipeline.ts";
import type { ColumnReference } from "../domain/source.ts";
import { formatTableName, type TableName } from "../domain/table-name.ts";
import type { Shape, Target } from "../domain/table.ts";
import { withScope } from "../lib/signals.ts";
import { ruleFindings } from "./edits/rule-findings.ts";
import { shownByForeignKeys } from "./edits/shown-by-foreign-keys.ts";
import type { FlowParts } from "./parts.ts";
import { checkStructure } from "./structure/ends.ts";
import { asLastRuled } from "./tables/foreign-keys.ts";
import { Planner, type TablePlan } from "./tables/planner.ts";
import { checkTable, holdsOthersRows } from "./tables/table-checks.ts";
import { requireReadable } from "./verify/snapshot-pair.ts";

export interface Preflight {
  readonly findings: Finding[];
  readonly tables: readonly Shape[];
  /** Empty unless the pipeline has rules. */
  readonly references: readonly ColumnReference[];
  readonly toBeAltered: readonly TableName[];
  /** Null for an end that does not answer. */
  readonly sourceIdentity: string | null;
  readonly destinationIdentity: string | null;
  /** The destination has one of the tables as this pipeline's. */
  readonly ownsTables: boolean;
  /** With `findOccupied`: the targets that hold rows which are not this pipeline's. */
  readonly occupied: readonly string[];
}

/** Finds all that would keep a pipeline from running, or from being right. Changes nothing. */
export async function preflight(parts: FlowParts, signal?: AbortSignal, findOccupied = false): Promise<Preflight> {
  const { definition, source, destination, changeTopic, store, control } = parts;
  const planner = new Planner(definition, destination.capabilities);
  const stored = await store.loadOffset();
  const {
    tables,
    toBeAltered = [],
    identity,
    findings: sourceFindings,
  } = await source.check(stored?.selection, signal);
  const findings = [...sourceFindings];
  const report = (table: string | null, work: () => void): void => {
    try {
      work();
    } catch (error) {
      findings.push(toFinding(error, table));
    }
  };

  if (definition.audit) report(null, () => requireReadable({ source, destination }));
  let references: readonly ColumnReference[] = [];
  if (identity !== null && planner.rules.count > 0) {
    try {
      references = (await source.columnReferences?.(tables, signal)) ?? [];
    } catch (error) {
      findings.push(toFinding(error));
    }
  }
  planner.followForeignKeys(references, asLastRuled(tables, stored));
  const targets: Target[] = [];
  const plans = new Map<Shape, TablePlan>();
  // If this definition has run, it is the source that has changed, and the run has only the tables concerned wait.
  const hasRun = stored?.revision === control.revision && stored.progress.tables.length > 0;
  const misfitsWait = hasRun && destination.capabilities.takes === "sets" && !changeTopic;
  if (identity !== null && !source.logOnly && !misfitsWait) report(null, () => planner.checkTables(tables));
  for (const shape of tables) {
    // Only a run can tell whether a column that it left out was dropped or renamed.
    const { mapping, hidden = [], ruledNames } = stored?.hiding?.[formatTableName(shape)] ?? {};
    const mayBeGone = hidden.filter(({ shows }) => shows === null && mapping === planner.digest(shape));
    report(formatTableName(shape), () => {
      const plan = planner.plan(shape, mayBeGone, ruledNames);
      planner.outboxOf(shape)?.check(shape, plan.shape);
      plans.set(shape, plan);
      targets.push(planner.target(plan.shape));
    });
  }
  if (identity !== null) findings.push(...ruleFindings(planner, source.logOnly ? null : tables, stored?.hiding));
  findings.push(...shownByForeignKeys(plans, references));

  const [checked, topic, structureFindings] = await Promise.all([
    checkDestination(destination, targets, existingRows(definition), signal, findOccupied),
    changeTopic && checkDestination(changeTopic, [], "keep", signal),
    identity === null ? [] : checkStructure(parts, signal),
  ]);
  if (identity !== null && identity === checked.identity) report(null, () => planner.refuseOwnSource(tables));
  if (checked.identity !== null) findings.push(...structureFindings);
  // A suspended table must not keep the others from starting. After an edit, it is judged anew.
  const suspended = stored?.revision === control.revision ? (stored.progress.suspended ?? []) : [];
  const waiting = tables.filter((shape) => suspended.some(({ table }) => table === formatTableName(shape)));
  const [sourceNames, targetNames] = [waiting, waiting.map((shape) => planner.target(shape))].map(
    (names) => new Set<string | null>(names.map(formatTableName)),
  );
  const all = [
    ...findings.filter(({ level, table }) => level !== "error" || !sourceNames!.has(table)),
    ...checked.findings.filter(({ level, table }) => level !== "error" || !targetNames!.has(table)),
    ...(topic?.findings ?? []),
    ...suspended,
  ];
  return {
    findings: all,
    tables,
    references,
    toBeAltered,
    sourceIdentity: identity,
    destinationIdentity: checked.identity,
    ownsTables: checked.ownsTables,
    occupied: checked.occupied,
  };
}

/** A destination that cannot be reached gives a finding, and no identity. */
export function checkDestination(
  destination: Destination,
  targets: readonly Target[],
  existing: ExistingRows,
  abandoned?: AbortSignal,
  findOccupied = false,
): Promise<{ identity: string | null; findings: Finding[]; ownsTables: boolean; occupied: string[] }> {
  return withScope(async (signal) => {
    const inspection = await destination.inspect(targets, signal);
    const findings = [...inspection.findings];
    for (const table of inspection.tables) findings.push(...(await checkTable(table, existing)));
    const ownsTables = inspection.tables.some(({ owner }) => owner?.isThisPipeline);
    const occupied: string[] = [];
    for (const table of findOccupied ? inspection.tables : [])
      if (await holdsOthersRows(table)) occupied.push(formatTableName(table.target));
    return { identity: inspection.identity, findings, ownsTables, occupied };
  }, abandoned).catch((error: unknown) => ({
    identity: null,
    findings: [toFinding(error)],
    ownsTables: false,
    occupied: [],
  }));
}
