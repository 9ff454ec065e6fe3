import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { connectorFor } from "../../connectors/registry.ts";
import { PipelineStore } from "../../control/pipeline-store.ts";
import { reverseIdOf, type WayBack } from "../../domain/cutover.ts";
import type { Finding } from "../../domain/errors.ts";
import type { PipelineFlow } from "../../domain/pipeline-flow.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { formatTableName, sameTable } from "../../domain/table-name.ts";
import { crashPoint } from "../../flow/crash-point.ts";
import type { Node } from "../node.ts";
import { Refusal, refuse } from "../refusal.ts";
import { reverseOf } from "./circles.ts";
import { wrongStage } from "./commands.ts";
import { remove } from "./edits.ts";
import type { Pipeline } from "./pipeline.ts";
import { callRun } from "./run-calls.ts";
import { progressOf } from "./status.ts";

const POLL_MS = 25;
const START_MS = 30_000;

/** The definition of the pipeline's reverse, which has passed its check. It stores nothing, and changes nothing. */
export async function planReverse(
  pipeline: Pipeline,
  wayBack: WayBack,
  signal: AbortSignal,
): Promise<PipelineDefinition> {
  const { lifecycle, node } = pipeline;
  const { source, destination, settings } = lifecycle.definition;
  const id = reverseIdOf(pipeline.id);
  if ((await pipeline.all()).some((other) => other.id === id))
    throw refuse(
      "conflict",
      "pipeline.exists",
      `the pipeline ${id} exists, and the way back needs that id.`,
      "Delete it first.",
    );
  const obstacle = whyNoWayBack(lifecycle.definition);
  if (obstacle) throw notReversible(obstacle);
  const [old, fresh] = [connectorFor(source.url), connectorFor(destination.url)];

  const reverses = { id: pipeline.id, instance: lifecycle.summary.instance };
  const draft: PipelineDefinition = { id, ...wayBack.definition, ...(settings && { settings }), reverses };
  // Between two engines a structure is carried only one way.
  const { structure: _, ...withoutStructure } = draft.destination;
  const survey = await trialFlow(node, { ...draft, destination: withoutStructure }).survey(signal);
  // The new database's other tables have nothing to do with the old one.
  const carried = new Set(wayBack.tables.map(({ from }) => formatTableName(from)));
  const found = survey.tables.map(formatTableName);
  const exclude = [...(draft.source.exclude ?? []), ...found.filter((name) => !carried.has(name))];
  const definition: PipelineDefinition = {
    ...draft,
    source: { ...draft.source, ...(exclude.length > 0 && { exclude }) },
    destination: old === fresh ? draft.destination : withoutStructure,
  };

  const errors = (await trialFlow(node, definition).check(signal)).filter(({ level }) => level === "error");
  if (errors.length > 0) throw failsCheck(errors);
  const read = new Set(found);
  for (const { from, to } of wayBack.tables) {
    const target = read.has(formatTableName(from)) && survey.targetOf(from);
    if (!target || !sameTable(target, to))
      throw notReversible(`${formatTableName(from)} cannot be captured into ${formatTableName(to)}`);
  }
  return definition;
}

/** Null if the kinds of the two ends allow a reverse pipeline. Its mappings and its check may still refuse one. */
export function whyNoWayBack({ source, destination }: PipelineDefinition): string | null {
  if (destination.merge) return "the destination's tables hold the rows of other tenants too";
  const [old, fresh] = [connectorFor(source.url), connectorFor(destination.url)];
  if (old === fresh || fresh?.source?.holdsAllTypes) return null;
  return "the destination's types do not hold the source's values as they are";
}

export function beginAtLogEnd(reverse: Pipeline, signal: AbortSignal): Promise<object> {
  return callRun(reverse, { kind: "beginAtLogEnd" }, { signal, progressed() {} });
}

/**
 * Resolves once the reverse pipeline has stored the tables that it follows, so that any later one is copied.
 * `deliveredLate` says that the stopped run wrote more after the reverse had taken its place in the log.
 */
export async function startReverse(pipeline: Pipeline, deliveredLate: boolean): Promise<void> {
  const reverse = await reverseOf(pipeline);
  if (!reverse) return;
  const { lifecycle } = reverse;
  const deadline = AbortSignal.timeout(START_MS);
  if (!lifecycle.everStarted) {
    if (deliveredLate) await beginAtLogEnd(reverse, deadline);
    await lifecycle.record({ type: "START" });
    crashPoint("reverse-started");
  }
  const hasTables = (await progressOf(pipeline)).tables.length > 0;
  while (hasTables && (await progressOf(reverse)).tables.length === 0) {
    if (!lifecycle.owned || lifecycle.closed) await reverse.refresh();
    if (!lifecycle.active) throw wrongStage(reverse, "is no way back yet");
    const { error } = lifecycle.state.context;
    const message = `the pipeline ${reverse.id} has not begun yet${error ? `: ${error.message}` : "."}`;
    if (deadline.aborted) throw refuse("timed-out", "pipeline.not-connected", message, error?.fix ?? "See its status.");
    await sleep(POLL_MS);
  }
}

/** For a cutover that is undone. */
export async function removeReverse(pipeline: Pipeline): Promise<void> {
  const reverse = await reverseOf(pipeline);
  if (!reverse) return;
  // The delete of a pipeline that never ran would pass over a server that is down, and leave the slot there.
  await reverse.endWorkInPlaceOfRun(new Error("the cutover was undone"));
  await reverse.flow.remove({ force: false, finish: true });
  await remove(reverse, { force: true });
}

/** Tells the pipeline that this one reverses that the application is back at its source. */
export async function noteReturn({ lifecycle, all }: Pipeline): Promise<void> {
  const { reverses } = lifecycle.definition;
  const original = reverses && (await all()).find((other) => other.lifecycle.summary.instance === reverses.instance);
  await original?.lifecycle.record({ type: "RETURNED" }, () => !original.lifecycle.state.context.returned);
}

function trialFlow(node: Node, definition: PipelineDefinition): PipelineFlow {
  const identity = { id: definition.id, instance: randomBytes(6).toString("hex") };
  return node.createFlow({
    identity,
    definition,
    formerSources: [],
    settings: { ...node.sync, ...definition.settings },
    store: new PipelineStore(node.database, identity),
    control: { revision: 1, lastCutOver: () => 0 },
  });
}

function failsCheck(errors: readonly Finding[]): Refusal {
  const findings = errors.map((each) => ({
    ...each,
    message: `on the way back, whose source is the new database: ${each.message}`,
  }));
  const { code, message, fix } = findings[0]!;
  return new Refusal({ reason: "unusable", code, message, fix, findings });
}

function notReversible(why: string): Refusal {
  return refuse(
    "conflict",
    "pipeline.not-reversible",
    `there can be no way back: ${why}.`,
    "Cut over without a reverse pipeline.",
  );
}
