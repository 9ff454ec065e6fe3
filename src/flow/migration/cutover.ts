import { setTimeout as sleep } from "node:timers/promises";
import type { SourceCounter, TargetCounter } from "../../domain/counter.ts";
import type { CutoverRequest, Freezer, PreparedCutover, WayBack } from "../../domain/cutover.ts";
import { type Finding, finding, FlowError } from "../../domain/errors.ts";
import { spell } from "../../domain/naming.ts";
import type { Handover } from "../../domain/source.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import type { SequenceOutcome } from "../../domain/verification.ts";
import { sameName } from "../../mapping/names.ts";
import type { FlowParts } from "../parts.ts";
import type { ConnectedRun } from "../run/connected-run.ts";
import { suspensionWarnings } from "../tables/suspension.ts";
import { carriesAll, isUnloggedTable, leftBehind, requireNothingLost } from "./shortfall.ts";
import { wayBack } from "./way-back.ts";

/** The source must take no write for this long. Under a freeze, that only looks for a writer that gets round it. */
const QUIET_MS = { unfrozen: 2000, frozen: 1000 };

/** Finds all that can refuse a cutover while the source is still written, and does ahead what can be done. */
export async function checkCutover(
  run: ConnectedRun,
  request: CutoverRequest,
  signal: AbortSignal,
): Promise<WayBack | null> {
  const { definition, source, destination } = run.parts;
  if (!source.handover || !destination.advanceCounters) throw notAMigration(source.handover ? "destination" : "source");
  await run.catchUp();
  const handover = await requireWholeCapture(run, signal);
  requireNoneSuspended(run);
  await requireNoDeadLetters(run);
  const shapes = run.tables.all().map((table) => table.source.shape);
  const namesOf = ({ id }: Shape) => run.tables.get(id)?.ruledNames;
  const back = request.reverse ? wayBack(definition, run.tables.planner, shapes, namesOf) : null;
  const { force = false } = request;
  await run.structure?.level(force);
  if (request.freeze && !carriesAll(run.parts))
    await requireNothingLost(run, { force, handover, isFinal: false, signal });
  // A sequence that cannot be set must not cost the application a freeze.
  if (request.freeze) await setSequences(run, handover.counters, signal);
  return back;
}

/** Does the rest of a cutover, but for the stop. It sets the sequences once it has found the source quiet. */
export async function prepareCutover(
  run: ConnectedRun,
  { freeze = false, force = false }: CutoverRequest,
  delivered: () => Promise<unknown>,
  signal: AbortSignal,
): Promise<PreparedCutover> {
  const quietUntil = performance.now() + QUIET_MS[freeze ? "frozen" : "unfrozen"];
  await run.catchUp();
  const eventCount = run.eventCount();
  const requireQuiet = async (): Promise<Handover> => {
    // In this order no write is missed: it is either still open at this look, or committed before the catch-up.
    const handover = await requireWholeCapture(run, signal);
    if (handover.writing) throw stillWritten("a transaction that has written to a captured table is open", freeze);
    await run.catchUp();
    requireNoneSuspended(run);
    const more = run.eventCount() - eventCount;
    if (more > 0)
      throw stillWritten(`${more} more ${more === 1 ? "change" : "changes"} came during the cutover`, freeze);
    return handover;
  };

  const quiet = await requireQuiet();
  await requireNoDeadLetters(run);
  const items = (await run.structure?.finish(force)) ?? [];
  const staying = carriesAll(run.parts)
    ? leftBehind(items, [])
    : await requireNothingLost(run, { force, handover: quiet, isFinal: true, signal });
  await sleep(Math.max(0, quietUntil - performance.now()), null, { signal });
  const { counters } = await requireQuiet();
  signal.throwIfAborted();
  const [sequences] = await Promise.all([setSequences(run, counters, signal), delivered()]);
  await requireQuiet();
  const warnings = [...sequences.filter(({ set }) => set.length === 0).map(notSet), ...staying];
  return { report: { sequences, warnings }, eventCount };
}

export function freezerOf({ source }: FlowParts): Freezer {
  const refuse = (): Promise<never> => Promise.reject(notAMigration("source"));
  return source.freezer ?? { check: refuse, freeze: refuse, lift: refuse };
}

async function requireWholeCapture({ parts, tables }: ConnectedRun, signal: AbortSignal): Promise<Handover> {
  const captured = tables.all().map((table) => table.source);
  const handover = await parts.source.handover!(captured, signal);
  const gaps = handover.gaps.filter((gap) => !isUnloggedTable(gap));
  if (gaps[0]) throw capturedInPart(gaps[0], gaps.length - 1);
  return handover;
}

function requireNoneSuspended({ tables }: ConnectedRun): void {
  const [suspended] = suspensionWarnings([...tables.suspended]);
  if (suspended) throw FlowError.of(suspended, "fatal");
}

async function setSequences(
  run: ConnectedRun,
  counters: readonly SourceCounter[],
  signal: AbortSignal,
): Promise<SequenceOutcome[]> {
  requireDistinctNames(run, counters);
  const targets = counters.map((counter) => toTargetCounter(run, counter));
  const names = await run.parts.destination.advanceCounters!(targets, signal);
  return counters.map((counter, index) => ({
    source: counter.name ? formatTableName(counter.name) : columnName(run, counter),
    lastValue: counter.used ? counter.value : null,
    set: names[index]!,
  }));
}

async function requireNoDeadLetters(run: ConnectedRun): Promise<void> {
  const { length } = await run.pendingDeadLetters();
  if (length === 0) return;
  throw new FlowError(
    "pipeline.dead-letters-pending",
    `${length} dead ${length === 1 ? "letter waits" : "letters wait"}, so the destination lacks changes.`,
    "Replay or discard them, then cut over.",
  );
}

function toTargetCounter({ tables, parts }: ConnectedRun, counter: SourceCounter): TargetCounter {
  const plans = counter.columns.map(({ tableId, column }) => ({ plan: tables.get(tableId)!.plan!, column }));
  const columns = plans.flatMap(({ plan: { shape }, column }) => {
    const table = tables.planner.target(shape);
    const kept = table.columns[shape.columns.findIndex(({ name }) => name === column)];
    return kept ? [{ table, column: kept.name }] : [];
  });
  // If a mapping renames the table, a sequence that has the source's name belongs to some other table.
  const name = plans.some(({ plan }) => plan.mapping?.to) ? null : counter.name;
  const { schema, names } = parts.definition.destination;
  const spelled = name && { schema: schema ?? spell(name.schema, names), name: spell(name.name, names) };
  return { ...counter, columns, name: spelled };
}

/** A sequence that no column uses is found by its name alone, so the naming must keep it apart from the others. */
function requireDistinctNames({ tables }: ConnectedRun, counters: readonly SourceCounter[]): void {
  const { naming } = tables.planner;
  const seen = new Map<string, SourceCounter>();
  for (const counter of counters) {
    if (!counter.name) continue;
    const name = formatTableName({
      schema: spell(counter.name.schema, naming),
      name: spell(counter.name.name, naming),
    });
    const other = seen.get(name);
    if (other && (other.columns.length === 0 || counter.columns.length === 0))
      throw sameName(formatTableName(other.name!), formatTableName(counter.name), name, naming);
    seen.set(name, counter);
  }
}

function columnName({ tables }: ConnectedRun, { columns: [first] }: SourceCounter): string {
  return `${formatTableName(tables.get(first!.tableId)!.source.shape)}.${first!.column}`;
}

function notSet({ source }: SequenceOutcome): Finding {
  const message = `the destination has no sequence for ${source}, so none was set.`;
  const fix =
    "Tables that SyncFlow creates have no sequences or defaults. Add them, force a start, and cut over again.";
  return finding("warning", "destination.sequence-missing", null, message, fix);
}

function notAMigration(end: "source" | "destination"): FlowError {
  const message = `the ${end} is not a database, so there is nothing to cut over.`;
  return new FlowError("pipeline.not-a-migration", message, "Wait for the pipeline to catch up, then stop it.");
}

function stillWritten(sign: string, frozen: boolean): FlowError {
  const fix = frozen
    ? "Some program gets round the freeze, as a driver does that sends BEGIN READ WRITE. Stop it, then cut over."
    : "Stop the application's writes and then cut over, or cut over with a freeze.";
  const message = `the source is still being written: ${sign}.`;
  return new FlowError("pipeline.source-written", message, `${fix} The pipeline goes on running.`);
}

function capturedInPart({ message, fix }: Finding, more: number): FlowError {
  const others = more > 0 ? ` (and ${more} more, which the pipeline's check lists)` : "";
  return new FlowError("pipeline.captured-in-part", `the copy may not be whole: ${message}${others}`, fix);
}
