import type { PlannedTable } from "../../domain/edit-plan.ts";
import { type Finding, finding, toFinding } from "../../domain/errors.ts";
import { mergeEdited } from "../../domain/merge.ts";
import type { EditPlan, StoredOffset } from "../../domain/pipeline-flow.ts";
import { existingRows, type PipelineDefinition } from "../../domain/pipeline.ts";
import { formatTableName, parseTableName, type TableName, tableMatcher } from "../../domain/table-name.ts";
import { type Shape, shapeNamed } from "../../domain/table.ts";
import { withScope } from "../../lib/signals.ts";
import { locationOf } from "../../lib/url.ts";
import type { FlowParts } from "../parts.ts";
import { type Preflight, preflight } from "../preflight.ts";
import { asLastRuled } from "../tables/foreign-keys.ts";
import { Planner } from "../tables/planner.ts";
import { leftAtFormerSources } from "./footprints.ts";
import { patternsGivenUp, revealedIn, shapeFromMapping, stopsHiding } from "./revealed.ts";

/** The two sides of an edit, and what the last run left. */
interface Edit {
  readonly before: Planner;
  readonly after: Planner;
  readonly offset: StoredOffset | null;
  /** The tables that the last run captured. */
  readonly known: readonly TableName[];
}

/** Tells what a start under `parts.definition` would do, where `stored` is the definition so far. Changes nothing. */
export async function planEdit(parts: FlowParts, stored: PipelineDefinition, signal: AbortSignal): Promise<EditPlan> {
  const { definition, source, destination, store } = parts;
  const offset = await store.loadOffset();
  const existing = existingRows(definition);
  const [checked, leftBehind] = await Promise.all([
    preflight(parts, signal, existing !== "fail"),
    leftAtFormerSources(parts, signal),
  ]);
  const edit: Edit = {
    before: new Planner(stored, destination.capabilities),
    after: new Planner(definition, destination.capabilities),
    offset,
    known: offset?.progress.tables.flatMap(({ table }) => parseTableName(table) ?? []) ?? [],
  };
  for (const planner of [edit.before, edit.after])
    planner.followForeignKeys(checked.references, asLastRuled(checked.tables, offset));
  const resyncs = await store.resyncRequests(offset?.resync ?? 0);
  const startsOver = resyncs.some(({ tables }) => tables === null);
  const requested = resyncs.flatMap(({ tables }) => tables ?? ["*"]);
  const awaitsCopy = tableMatcher([...requested, ...checked.toBeAltered.map(formatTableName)]);

  const described = checked.sourceIdentity !== null && !source.logOnly;
  const shapes = described ? checked.tables : shapesWithoutCatalog(edit, stored);
  const tables = planTables(edit, shapes, (shape) => !source.logOnly && (awaitsCopy(shape) || isRemapped(edit, shape)));
  const excluded = tableMatcher(stored.source.exclude ?? []);
  const added = new Set(tables.filter(({ action }) => action === "new").map(({ table }) => table));
  const revealed = shapes.flatMap((shape) =>
    excluded(shape) && added.has(formatTableName(shape))
      ? stopsHiding(shape, `the table ${formatTableName(shape)}, which was excluded`)
      : revealedIn(shape, edit.before, edit.after, offset?.hiding?.[formatTableName(shape)]),
  );
  revealed.push(...patternsGivenUp(stored.rules, definition.rules));
  const moved = offset && !startsOver ? await movedEnds(parts, stored, checked, edit.known.length > 0, signal) : [];
  const staying = destination.capabilities.takes === "sets" ? rowsThatStay(edit, tables) : [];
  const remerged = stored.destination.merge?.column !== definition.destination.merge?.column;
  const staysPut = locationOf(stored.destination.url) === locationOf(definition.destination.url);
  const isRefused = checked.findings.some(({ code }) => code === "pipeline.merge-edited");
  if (remerged && staysPut && edit.known.length > 0 && !isRefused) moved.push(toFinding(mergeEdited()));
  const occupied = new Set(checked.occupied);
  return {
    findings: [...checked.findings, ...moved, ...revealed, ...staying, ...leftBehind],
    tables: tables.map((table) => (existing !== "fail" && occupied.has(table.target) ? { ...table, existing } : table)),
  };
}

/** A run copies a table again if its stored digests are not those of its mapping and its rules. */
function isRemapped({ before, after, offset }: Edit, shape: Shape): boolean {
  const name = formatTableName(shape);
  const { rules, ruledNames } = offset?.hiding?.[name] ?? {};
  if (after.rulesDigest(after.ruling(shape, ruledNames)) !== rules) return true;
  return after.digest(shape) !== (offset?.digests?.[name] ?? before.digest(shape));
}

function planTables({ before, after, known }: Edit, shapes: readonly Shape[], copiesAgain: (shape: Shape) => boolean) {
  const [captured, chosen] = [new Set(known.map(formatTableName)), new Set(shapes.map(formatTableName))];
  const planned = (planner: Planner, table: TableName, action: PlannedTable["action"]): PlannedTable => ({
    table: formatTableName(table),
    target: targetOf(planner, table),
    action,
  });
  return [
    ...shapes.map((shape) => {
      if (!captured.has(formatTableName(shape))) return planned(after, shape, "new");
      return planned(after, shape, copiesAgain(shape) ? "copied-again" : "continued");
    }),
    ...known.filter((table) => !chosen.has(formatTableName(table))).map((table) => planned(before, table, "left-out")),
  ];
}

/** For a source that has no catalog, or does not answer: the tables that were captured or mapped, and still are chosen. */
function shapesWithoutCatalog({ before, after, known, offset }: Edit, { mappings = [] }: PipelineDefinition): Shape[] {
  const named = [...known, ...mappings.flatMap(({ table }) => parseTableName(table) ?? [])];
  const distinct = new Map(named.map((table) => [formatTableName(table), table]));
  return [...distinct.values()]
    .filter(after.selects)
    .map((table) => shapeFromMapping(table, before.mappingOf(table), offset?.hiding?.[formatTableName(table)]));
}

function rowsThatStay({ before }: Edit, tables: readonly PlannedTable[]): Finding[] {
  return tables.flatMap(({ table, target, action }) => {
    const name = parseTableName(table)!;
    const oldTarget = targetOf(before, name);
    if (action === "new" || (action !== "left-out" && oldTarget === target)) return [];
    const cause = action === "left-out" ? "is left out" : `moves to ${target}`;
    const message = `${table} ${cause}, but its rows stay in ${oldTarget}, where they are no longer updated.`;
    return finding(
      "warning",
      "pipeline.rows-stay",
      name,
      message,
      "Drop that table afterwards, if nobody may read it.",
    );
  });
}

/** A URL may lead to the same database at a new address. In another database, only a resync can go on. */
async function movedEnds(
  { definition, source, destination }: FlowParts,
  stored: PipelineDefinition,
  checked: Preflight,
  hasTables: boolean,
  abandoned: AbortSignal,
): Promise<Finding[]> {
  const moves = (end: "source" | "destination") => locationOf(definition[end].url) !== locationOf(stored[end].url);
  const fix = "Check the URL. To copy every table again, stop the pipeline, resync it, and apply the edit.";
  const findings: Finding[] = [];
  const report = (level: Finding["level"], message: string): void =>
    void findings.push(finding(level, "pipeline.other-database", null, message, fix));

  const { footprint } = source;
  if ((moves("source") || definition.source.slot !== stored.source.slot) && checked.sourceIdentity !== null) {
    if (!footprint)
      report("warning", "the source has a new address. A start fails unless its log continues the old one.");
    else if (!(await withScope((signal) => footprint.find(signal), abandoned)).keepsLog)
      report("error", "the edited source lacks the slot that the pipeline reads, so a start would fail.");
  }
  const holdsTables = destination.capabilities.takes === "sets" && hasTables;
  if (moves("destination") && holdsTables && checked.destinationIdentity !== null && !checked.ownsTables)
    report("error", "the edited destination has none of the pipeline's tables, so a start would fail.");
  return findings;
}

export function targetOf(planner: Planner, table: TableName): string {
  return (planner.capabilities.topicOf ?? formatTableName)(planner.target(shapeNamed(table)));
}
