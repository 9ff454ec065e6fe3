// What a cutover would leave behind in the old database.

import { type Finding, finding, FlowError, toFlowError } from "../../domain/errors.ts";
import { isLacking, type Shortfall, type Subject, UNLOGGED_TABLE } from "../../domain/shortfall.ts";
import type { Handover } from "../../domain/source.ts";
import type { SourceStructure, StructureItem } from "../../domain/structure.ts";
import { withScope } from "../../lib/signals.ts";
import type { FlowParts } from "../parts.ts";
import type { ConnectedRun } from "../run/connected-run.ts";
import { compareStructure, readStructure } from "../structure/ends.ts";

const MOST_NAMED = 20;

interface Survey extends Shortfall {
  readonly stamp: string;
  readonly structure: SourceStructure;
}

/** Reading both structures takes long, so the part of a cutover in which writes are stopped reuses the first reading. */
const surveys = new WeakMap<ConnectedRun, Survey>();

export interface Look {
  readonly force: boolean;
  readonly handover: Handover;
  /** The source has been found quiet. Before that, a look only spares the application a needless stop. */
  readonly isFinal: boolean;
  readonly signal: AbortSignal;
}

/** See `ShortfallReader.noteStart`. A failure must not stop the rows, and the next run tries again. */
export async function noteStart(parts: FlowParts, outer: AbortSignal): Promise<void> {
  if (carriesAll(parts) || !isComparable(parts)) return;
  await withScope((signal) => {
    const compare = async () => (await compareStructure(parts, signal)).items;
    return parts.destination.shortfall!.noteStart(parts.source.structure!.form, compare, signal);
  }, outer).catch((error: unknown) => (error instanceof FlowError ? null : Promise.reject(error)));
}

export function carriesAll({ definition }: FlowParts): boolean {
  return definition.destination.structure === "full";
}

/** Such a gap in the capture is judged here, by the table's rows. */
export function isUnloggedTable({ code }: Finding): boolean {
  return code === "source.unlogged-table";
}

/**
 * For a pipeline that does not carry it all. Where someone else made the tables, it fails unless they have what the
 * source has gained, and the data that no log carries. Resolves to the cutover's warnings.
 */
export async function requireNothingLost(run: ConnectedRun, look: Look): Promise<Finding[]> {
  const { parts } = run;
  const { force, handover, isFinal, signal } = look;
  const refuses = !force && isComparable(parts) && (await hasPreparedTables(run, signal));
  const unlogged = handover.gaps.find(isUnloggedTable);
  if (unlogged && !force && !refuses) {
    const fix = `${unlogged.fix} A forced cutover goes ahead without its rows.`;
    throw new FlowError("pipeline.captured-in-part", `the copy may not be whole: ${unlogged.message}`, fix);
  }
  if (!isComparable(parts)) return [notCompared("the structures of these two ends cannot be compared.")];

  let survey: Survey;
  let data: Subject[];
  try {
    survey = await surveyOf(run, look);
    data = refuses || isFinal ? await parts.destination.shortfall!.lackingData(survey.structure, signal) : [];
  } catch (thrown) {
    signal.throwIfAborted();
    const { message, fix } = toFlowError(thrown);
    if (!refuses) return [notCompared(message)];
    const unknown = `it is not known whether the destination lacks anything: ${message}`;
    throw new FlowError("pipeline.structure-differs", unknown, `${fix} A forced cutover goes ahead without knowing.`);
  }
  if (refuses && survey.gained.length + data.length > 0) throw lacks(survey.gained, data);
  return leftBehind(survey.items, data);
}

function isComparable({ source, destination }: FlowParts): boolean {
  return !!source.structure && !!destination.shortfall && !!destination.structure?.accepts(source.structure.form);
}

async function hasPreparedTables({ parts, tables }: ConnectedRun, signal: AbortSignal): Promise<boolean> {
  const targets = tables.all().flatMap(({ plan }) => (plan ? tables.planner.target(plan.shape) : []));
  const inspection = await withScope((scope) => parts.destination.inspect(targets, scope), signal);
  return inspection.tables.some(({ owner }) => owner?.ownership.created === false);
}

async function surveyOf(run: ConnectedRun, { handover, isFinal, signal }: Look): Promise<Survey> {
  const { source, destination } = run.parts;
  const earlier = isFinal ? surveys.get(run) : undefined;
  surveys.delete(run);
  const stamp = await source.structure!.stamp(signal);
  if (earlier?.stamp === stamp) return earlier;
  const structure = await readStructure(run.parts, signal);
  const survey = { stamp, structure, ...(await destination.shortfall!.read(structure, handover.began, signal)) };
  if (!isFinal) surveys.set(run, survey);
  return survey;
}

function lacks(gained: readonly Subject[], data: readonly Subject[]): FlowError {
  const [what, fixes]: [string[], string[]] = [[], []];
  if (gained.length > 0) {
    what.push(`what the source has gained since the start: ${listOf(gained)}`);
    fixes.push("Compare the structures, for the statements to run there.");
  }
  if (data.length > 0) {
    what.push(`data that the log does not carry: ${listOf(data)}`);
    fixes.push("Stop the writes to that data, and copy it, as with pg_dump --data-only.");
  }
  return new FlowError(
    data.some(({ kind }) => kind === UNLOGGED_TABLE) ? "pipeline.captured-in-part" : "pipeline.structure-differs",
    `the destination lacks ${what.join("; and ")}.`,
    `${fixes.join(" ")} Then cut over. A forced cutover goes ahead without them.`,
  );
}

/** The warnings of a cutover that goes ahead. */
export function leftBehind(items: readonly StructureItem[], data: readonly Subject[]): Finding[] {
  const warn = (subjects: readonly Subject[], sentence: string, fix: string): Finding[] =>
    subjects.length > 0
      ? [finding("warning", "destination.left-behind", null, `${sentence}: ${listOf(subjects)}.`, fix)]
      : [];
  const listed = "Compare the structures, for their statements.";
  const notCarried = items.filter(({ state }) => state === "not-carried");
  // `syncflow migrate` removes its pipeline after the cutover, so the reply is the last place for these statements.
  const nullable = notCarried.filter(({ kind }) => kind === "not null");
  const mends = nullable.map(({ sql }) => sql.replace(/^(?:-- .*\r?\n)+/, ""));
  return [
    ...warn(items.filter(isLacking), "the destination lacks these, or has them in another form", listed),
    ...warn(data, "the destination lacks data that the log does not carry", "Copy it, if the application needs it."),
    ...warn(
      notCarried.filter((item) => !nullable.includes(item)),
      "SyncFlow does not carry these",
      listed,
    ),
    ...warn(
      nullable,
      "these columns allow NULL, which stands for the source's zero dates",
      ["To refuse NULL, give those rows a date in the destination:", ...mends].join("\n"),
    ),
  ];
}

function notCompared(why: string): Finding {
  const fix =
    "Check that the destination has the defaults, constraints, indexes and routines that the application needs.";
  return finding("warning", "destination.left-behind", null, `only the rows are known to be there: ${why}`, fix);
}

function listOf(subjects: readonly Subject[]): string {
  const named = subjects.slice(0, MOST_NAMED).map(({ kind, name }) => `${kind} ${name}`);
  return named.join(", ") + (subjects.length > MOST_NAMED ? ` and ${subjects.length - MOST_NAMED} more` : "");
}
