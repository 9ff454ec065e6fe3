import type { Command } from "../../../actors/events.ts";
import type { Stage } from "../../../actors/pipeline.ts";
import { toFinding, type Finding } from "../../domain/errors.ts";
import { groupFindings } from "../../domain/findings.ts";
import { starting, waiting } from "../../domain/waits.ts";
import { allowingForCutover } from "../../flow/migration/unlogged-tables.ts";
import { withScope } from "../../lib/signals.ts";
import type { CheckReply } from "../../protocol/pipelines.ts";
import { beingDeleted, Refusal, refuse } from "../refusal.ts";
import { requireNotCutOver } from "./after-cutover.ts";
import { findCircle, requireNoReverse } from "./circles.ts";
import { requireMatch } from "./etag.ts";
import type { Pipeline } from "./pipeline.ts";

/** Long enough for another node to take over from an owner that has died. */
const RELEASE_MS = 30_000;
const CONNECT_MS = 3000;

const ALREADY_DONE: Readonly<Record<Command["type"], readonly Stage[]>> = {
  START: ["starting", "running"],
  STOP: ["stopping", "stopped"],
  PAUSE: ["paused"],
  RESUME: ["starting", "running"],
};

interface CommandOptions {
  readonly force?: boolean | undefined;
  /** A forced start lasts only for a repair. */
  readonly forRepair?: boolean;
  /** Ends a start's check, and so the start. */
  readonly signal?: AbortSignal;
  /** The command is refused unless the definition has this ETag. */
  readonly ifMatch?: string | undefined;
}

/** Returns once the command is stored and in effect. Repeating a command stores nothing. */
export async function command(
  pipeline: Pipeline,
  type: Command["type"],
  { force = false, forRepair = false, signal, ifMatch }: CommandOptions = {},
): Promise<void> {
  const { lifecycle } = pipeline;
  const event: Command = type === "START" && force ? { type, force, ...(forRepair && { forRepair }) } : { type };
  await pipeline.refresh();
  requireMatch(pipeline, ifMatch);
  while (!ALREADY_DONE[type].includes(lifecycle.stage)) {
    if (lifecycle.closed) throw lifecycle.closed;
    requireMatch(pipeline, ifMatch);
    const { revision } = lifecycle.summary;
    const unedited = (): boolean => lifecycle.summary.revision === revision;
    if (type === "START") await requireNoReverse(pipeline);
    if (type === "START") requireNotCutOver(pipeline, "a start", force);
    if (lifecycle.accepts(event)) {
      if (await (type === "START" ? checkAndStart(pipeline, event, signal) : lifecycle.record(event, unedited))) break;
    } else if (lifecycle.stage === "starting" || lifecycle.stage === "stopping") await waitUntilReleased(pipeline);
    else throw wrongStage(pipeline, `cannot ${type.toLowerCase()}`);
  }
  if (type === "STOP" || type === "PAUSE") await waitUntilReleased(pipeline);
  else await pipeline.until(() => !isOnFirstTry(pipeline), AbortSignal.timeout(CONNECT_MS));
  // After a restore of the control database, only the run finds out about a cutover.
  if (type === "START" && lifecycle.stage !== "failed") requireNotCutOver(pipeline, "a start");
}

export async function check(pipeline: Pipeline, signal?: AbortSignal): Promise<CheckReply> {
  let findings: Finding[];
  try {
    const { flow } = pipeline;
    findings = (await Promise.all([flow.check(signal), flow.leftBehind(signal), circleOf(pipeline, signal)])).flat();
  } catch (error) {
    findings = [toFinding(error)];
  }
  signal?.throwIfAborted();
  // The status has the suspended tables from the run's progress, which also tells when they are back.
  // An exclusion or a rule may be meant for tables to come, and then the status would warn of it for ever.
  pipeline.statusCache.warnings = findings.filter(
    ({ level, code }) =>
      level === "warning" &&
      !["pipeline.table-suspended", "source.nothing-excluded", "pipeline.rule-unmet"].includes(code),
  );
  const shown = allowingForCutover(findings, pipeline.lifecycle.definition, pipeline.lifecycle.cutOver !== null);
  return { ok: findings.every((finding) => finding.level !== "error"), findings: groupFindings(shown) };
}

export function wrongStage({ id, lifecycle }: Pipeline, consequence: string, fix?: string): Refusal {
  const { error } = lifecycle.state.context;
  if (lifecycle.stage === "failed" && error) {
    const message = `the pipeline ${id} has failed and ${consequence}: ${error.message}`;
    return refuse("conflict", "pipeline.failed", message, fix ?? error.fix);
  }
  const message = `the pipeline ${id} is ${lifecycle.stage} and ${consequence}.`;
  const remedy = fix ?? (lifecycle.stage === "paused" ? "Resume it." : "Start it first.");
  return refuse("conflict", `pipeline.${lifecycle.stage}`, message, remedy);
}

async function checkAndStart(pipeline: Pipeline, start: Command, signal?: AbortSignal): Promise<boolean> {
  const { lifecycle, id } = pipeline;
  if (pipeline.removing) throw beingDeleted(id);
  const { revision } = lifecycle.summary;
  const { findings } = await checkBeforeStart(pipeline, signal);
  const errors = findings.filter((finding) => finding.level === "error");
  // If two starts come at once, the second one's check may fail because the first one's run exists. Ignore that.
  if (errors[0] && lifecycle.accepts(start)) {
    const { code, message, fix } = errors[0];
    const more = errors.length > 1 ? ` (and ${errors.length - 1} more: see findings)` : "";
    const reason = code.startsWith("control.") ? "unavailable" : "unusable";
    throw new Refusal({ reason, code, message: message + more, fix, findings });
  }
  if (!(await lifecycle.record(start, () => lifecycle.summary.revision === revision && !pipeline.removing)))
    return false;
  // Two pipelines that start at once do not see each other in their checks. At least one of them does now.
  const [circle] = await circleOf(pipeline).catch(() => []);
  if (!circle) return true;
  await command(pipeline, "STOP");
  throw new Refusal({ reason: "unusable", ...circle, findings: [circle] });
}

async function circleOf(pipeline: Pipeline, signal?: AbortSignal): Promise<Finding[]> {
  return findCircle({ definition: pipeline.lifecycle.definition, flow: pipeline.flow }, await pipeline.all(), signal);
}

/** The pipeline is still stopped meanwhile, so its status must tell that a start is waiting. */
function checkBeforeStart(pipeline: Pipeline, abandoned?: AbortSignal): Promise<CheckReply> {
  return withScope(async (signal) => {
    pipeline.statusCache.check = signal;
    try {
      return await waiting(signal, starting("the check of the source and the destination"), check(pipeline, signal));
    } finally {
      if (pipeline.statusCache.check === signal) pipeline.statusCache.check = undefined;
    }
  }, abandoned);
}

export async function waitUntilReleased(pipeline: Pipeline): Promise<void> {
  const { lifecycle } = pipeline;
  if (await pipeline.until(() => lifecycle.state.context.releasing === null, AbortSignal.timeout(RELEASE_MS))) return;
  throw refuse(
    "timed-out",
    "pipeline.not-released",
    `the run of the pipeline ${pipeline.id} has not ended after ${RELEASE_MS / 1000} s.`,
    "The command is stored and will still take effect. Watch the status, and check that the node which owns the pipeline is up.",
  );
}

function isOnFirstTry({ lifecycle: { state } }: Pipeline): boolean {
  if (state.matches("starting")) return true;
  return state.matches({ running: { capture: { live: "connecting" } } }) && state.context.error === null;
}
