import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import type { Client } from "../../client/client.ts";
import { Failure } from "../../client/failure.ts";
import type { FilePipeline } from "../../config/definition/file.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import type { PlanReply } from "../../protocol/pipelines.ts";
import type { StatusName } from "../../protocol/status.ts";
import { connect } from "../connect.ts";
import { FAILED, reportFailure } from "../failure.ts";
import { clientCommand, type ClientOptions, examples } from "../options.ts";
import { planLines, readPipelines } from "../plan.ts";
import { findPipeline, replacePipeline } from "../stored-pipeline.ts";
import { print, printReply, warn } from "../terminal/print.ts";
import { table } from "../terminal/table.ts";

interface ApplyOptions extends ClientOptions {
  readonly start?: boolean;
  readonly dryRun?: boolean;
}

interface Step {
  readonly definition: PipelineDefinition;
  readonly change: "created" | "updated" | "unchanged";
  /** The state to bring about afterwards, if any. */
  readonly wanted: FilePipeline["state"];
  plan: PlanReply;
}

interface Outcome {
  readonly id: string;
  readonly change: Step["change"] | "failed";
  /** Null if the pipeline does not exist. */
  readonly status: StatusName | null;
  readonly plan: PlanReply;
}

const START_WITHIN_MS = 60_000;
const POLL_MS = 250;
const MEANT_TO_RUN: readonly StatusName[] = ["STARTING", "RUNNING", "FAILED"];

export function addApply(program: Command): void {
  clientCommand(program, "apply")
    .argument("<file>", "YAML or JSON; - for standard input")
    .summary("Create or update pipelines from a file")
    .description(
      "Create or update pipelines from a file, restarting those that change. An edit that fails its check is not made. Never deletes. " +
        "${NAME} in the file stands for an environment variable.",
    )
    .option("--start", "start the pipelines that have never run")
    .option("--dry-run", "only say what would change, and exit with 1 if a check fails")
    .addHelpText("after", examples("apply pipelines.yaml --start", "apply shop.json --dry-run"))
    .action(apply);
}

async function apply(file: string, options: ApplyOptions): Promise<void> {
  const pipelines = await readPipelines(file);
  const api = await connect(options);
  const steps: Step[] = [];
  for (const { definition, state } of pipelines)
    steps.push(await prepare(api, definition, state, options.start === true));

  const items: Outcome[] = [];
  // Stops come first, so that one file can turn the direction between two databases round.
  for (const step of steps.toSorted((a, b) => Number(b.wanted === "stopped") - Number(a.wanted === "stopped"))) {
    const { id } = step.definition;
    // What the file stops by now may have been in this pipeline's way.
    if (!options.dryRun && !step.plan.ok && items.length > 0) step.plan = await planAgain(api, step);
    if (!options.json && (options.dryRun || step.change !== "unchanged")) print(...planLines(id, step.plan));
    const refused = step.change === "updated" && !step.plan.ok;
    if (refused) warn(`${id} was not updated, and is left as it is: the edit fails the check.`);
    if (refused || (options.dryRun && !step.plan.ok)) process.exitCode = FAILED;
    const change = refused ? "failed" : options.dryRun ? step.change : await applyStep(api, step);
    items[steps.indexOf(step)] = { id, change, status: (await findPipeline(api, id))?.status ?? null, plan: step.plan };
  }
  printReply(options, { items }, () => [
    ...table([["PIPELINE", "CHANGE", "STATUS"], ...items.map(({ id, change, status }) => [id, change, status ?? "-"])]),
    ...(options.dryRun ? ["This was a dry run: nothing was changed."] : []),
  ]);
}

async function prepare(
  api: Client,
  definition: PipelineDefinition,
  state: Step["wanted"],
  startNew: boolean,
): Promise<Step> {
  const { id } = definition;
  const plan = await api.plan(definition);
  const status = plan.etag === null ? undefined : (await findPipeline(api, id))?.status;
  if (!status) return { definition, plan, change: "created", wanted: state ?? (startNew ? "running" : undefined) };
  const changed = plan.changes.length > 0 || (status === "FAILED" && (await wasRestored(api, id)));
  // A pipeline whose first start was refused still counts as new. One that a user stopped or paused is not started.
  const start = (changed && MEANT_TO_RUN.includes(status)) || (startNew && !(await wasEverStarted(api, id)));
  return {
    definition,
    plan,
    change: changed ? "updated" : "unchanged",
    wanted: state ?? (start ? "running" : undefined),
  };
}

/** The first plan's ETag stays, since the step was decided on that definition. */
async function planAgain(api: Client, { definition, plan }: Step): Promise<PlanReply> {
  return { ...(await api.plan(definition)), etag: plan.etag };
}

/** Reports a failure without throwing it, so that the file's other pipelines are still applied. */
async function applyStep(api: Client, { definition, plan, change, wanted }: Step): Promise<Outcome["change"]> {
  const { id } = definition;
  let done: Outcome["change"] = "failed";
  try {
    if (change === "created") await api.create(definition);
    if (change === "updated") await replacePipeline(api, definition, plan.etag);
    done = change;
    if (wanted === "stopped") await api.stop(id);
    if (wanted === "running") await bringToRunning(api, id);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    warn(`${id} was not ${done === "failed" ? change : wanted === "stopped" ? wanted : "started"}:`);
    reportFailure(error);
    process.exitCode = FAILED;
  }
  return done;
}

async function bringToRunning(api: Client, id: string): Promise<void> {
  const paused = (await findPipeline(api, id))?.status === "PAUSED";
  let { status, error } = await api[paused ? "resume" : "start"](id);
  for (const deadline = Date.now() + START_WITHIN_MS; status === "STARTING" && Date.now() < deadline;) {
    await sleep(POLL_MS);
    ({ status, error } = await api.status(id));
  }
  if (status === "RUNNING") return;
  const code = `pipeline.${status.toLowerCase() as Lowercase<StatusName>}` as const;
  throw new Failure(error ?? { code, message: `the pipeline ${id} is ${status}.`, fix: `See: syncflow status ${id}` });
}

/** After a restore of the control database, the definition must be stored again even if it is the same. */
async function wasRestored(api: Client, id: string): Promise<boolean> {
  const { error } = await api.status(id);
  return error?.code === "control.restored";
}

async function wasEverStarted(api: Client, id: string): Promise<boolean> {
  const { items } = await api.history(id, { limit: 1000 });
  return items.some(({ type }) => type === "START");
}
