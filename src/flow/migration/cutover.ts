import { setTimeout as sleep } from "node:timers/promises";
import type { SourceCounter, TargetCounter } from "../../domain/counter.ts";
import { type Finding, finding, FlowError } from "../../domain/errors.ts";
import { spell } from "../../domain/naming.ts";
import type { Handover } from "../../domain/source.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { CutoverReport, SequenceOutcome } from "../../domain/verification.ts";
import { sameName } from "../../mapping/names.ts";
import type { ConnectedRun } from "../run/connected-run.ts";
import { suspensionWarnings } from "../tables/suspension.ts";

/** The source must take no write for this long. */
const QUIET_MS = 2000;

/** Does all of a cutover but the stop. It changes nothing until it has found the source quiet and the copy complete. */
export async function prepareCutover(run: ConnectedRun, signal: AbortSignal): Promise<CutoverReport> {
  const { source, destination } = run.parts;
  if (!source.handover || !destination.advanceCounters) {
    const message = `the ${source.handover ? "destination" : "source"} is not a database, so there is nothing to cut over.`;
    throw new FlowError("pipeline.not-a-migration", message, "Wait for the pipeline to catch up, then stop it.");
  }
  await run.catchUp();
  const delivered = run.eventCount();
  const requireQuiet = async (): Promise<Handover> => {
    // In this order no write is missed: it is either still open at this look, or committed before the catch-up.
    const handover = await source.handover!(
      run.tables.all().map((table) => table.source),
      signal,
    );
    if (handover.gaps[0]) throw capturedInPart(handover.gaps[0], handover.gaps.length - 1);
    if (handover.writing) throw stillWritten("a transaction that has written to a captured table is open");
    await run.catchUp();
    const [suspended] = suspensionWarnings([...run.tables.suspended]);
    if (suspended) throw FlowError.of(suspended, "fatal");
    const more = run.eventCount() - delivered;
    if (more > 0) throw stillWritten(`${more} more ${more === 1 ? "change" : "changes"} came during the cutover`);
    return handover;
  };

  await requireQuiet();
  await requireNoDeadLetters(run);
  await sleep(QUIET_MS, null, { signal });
  const { counters } = await requireQuiet();
  requireDistinctNames(run, counters);
  signal.throwIfAborted();
  const names = await destination.advanceCounters(
    counters.map((counter) => toTargetCounter(run, counter)),
    signal,
  );
  await requireQuiet();

  const sequences = counters.map((counter, index): SequenceOutcome => ({
    source: counter.name ? formatTableName(counter.name) : columnName(run, counter),
    lastValue: counter.used ? counter.value : null,
    set: names[index]!,
  }));
  return { sequences, warnings: sequences.filter(({ set }) => set.length === 0).map(notSet) };
}

async function requireNoDeadLetters(run: ConnectedRun): Promise<void> {
  const { length } = await run.pendingDeadLetters();
  if (length === 0) return;
  throw new FlowError(
    "pipeline.dead-letters-pending",
    `${length} dead ${length === 1 ? "letter waits" : "letters wait"}, so the destination lacks changes.`,
    "Replay or discard them with `syncflow dlq`, then cut over.",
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
    "Tables that SyncFlow creates have no sequences or defaults. Add them, start the pipeline with --force and cut over again.";
  return finding("warning", "destination.sequence-missing", null, message, fix);
}

function stillWritten(sign: string): FlowError {
  const fix = "Stop the application's writes, then cut over. The pipeline goes on running.";
  return new FlowError("pipeline.source-written", `the source is still being written: ${sign}.`, fix);
}

function capturedInPart({ message, fix }: Finding, more: number): FlowError {
  const others = more > 0 ? ` (and ${more} more: see \`syncflow check\`)` : "";
  return new FlowError("pipeline.captured-in-part", `the copy may not be whole: ${message}${others}`, fix);
}
