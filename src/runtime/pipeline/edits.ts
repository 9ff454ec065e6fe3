import { isDeepStrictEqual } from "node:util";
import { stamp } from "../../../actors/events.ts";
import { definitionChanges } from "../../config/definition/changes.ts";
import { keepSecrets } from "../../config/definition/secrets.ts";
import type { Finding } from "../../domain/errors.ts";
import { InputError } from "../../domain/input-error.ts";
import type { RemoveOptions } from "../../domain/pipeline-flow.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { formatTableName, parseTableName, tableMatcher } from "../../domain/table-name.ts";
import type { DiffReply, ResyncPlanReply, ResyncReply } from "../../protocol/pipelines.ts";
import { beingDeleted, noSuchPipeline } from "../refusal.ts";
import { requireNotCutOver } from "./after-cutover.ts";
import { command, wrongStage } from "./commands.ts";
import { settleBeforeDelete } from "./cutover.ts";
import { requireMatch } from "./etag.ts";
import { formerSourcesAfter, lookAtFormerSources } from "./former-sources.ts";
import type { Pipeline } from "./pipeline.ts";
import { progressOf } from "./status.ts";

export async function edit(pipeline: Pipeline, edited: PipelineDefinition, ifMatch?: string): Promise<void> {
  const { lifecycle, node } = pipeline;
  if (edited.id !== pipeline.id) {
    const fix = `Keep the id ${pipeline.id}, or create another pipeline.`;
    throw new InputError("pipeline.invalid", [{ path: ["id"], message: "cannot be changed", fix }]);
  }
  do {
    await pipeline.refresh();
    // Storing the definition again is the way out of this failure, so it needs no stop first.
    if (lifecycle.state.context.error?.code === "control.restored") await command(pipeline, "STOP", { ifMatch });
  } while (!(await storeEdit(pipeline, edited, ifMatch)));
  node.peers.announce();
  node.log.info("pipeline edited", { pipeline: pipeline.id });
  await pipeline.refresh();
  pipeline.statusCache.warnings = [];
  await lookAtFormerSources(pipeline);
}

/** Returns false if an event or another edit came first. Nothing is awaited between the tests and the statement. */
function storeEdit(pipeline: Pipeline, edited: PipelineDefinition, ifMatch: string | undefined): Promise<boolean> {
  const { lifecycle, node } = pipeline;
  requireMatch(pipeline, ifMatch);
  if (pipeline.removing) throw beingDeleted(pipeline.id);
  if (lifecycle.stage !== "stopped") throw wrongStage(pipeline, "cannot be edited", "Stop it first.");
  const definition = keepSecrets(edited, lifecycle.definition);
  const event = stamp({ type: "EDITED", changes: definitionChanges(lifecycle.definition, definition) }, Date.now());
  const formerSources = formerSourcesAfter(pipeline, definition);
  const replacing = node.pipelines.replacing({ ...definition, ...(formerSources.length > 0 && { formerSources }) });
  return node.events.append(lifecycle.summary, event, lifecycle.state.value, replacing);
}

/** The server compares, because a client never sees the stored secrets. */
export async function diff(pipeline: Pipeline, edited: PipelineDefinition): Promise<DiffReply> {
  await pipeline.refresh();
  const stored = pipeline.lifecycle.definition;
  return { changed: !isDeepStrictEqual(keepSecrets(edited, stored), stored) };
}

/**
 * Resolves to warnings of what had to be left behind. The servers are asked before the stop, so that a refusal changes
 * nothing. The pipeline's row goes last, so that an interrupted delete can be repeated.
 */
export async function remove(pipeline: Pipeline, options: RemoveOptions): Promise<Finding[]> {
  const { lifecycle, node } = pipeline;
  const { force } = options;
  await pipeline.refresh();
  if (!force && lifecycle.everStarted) await pipeline.flow.requireRemovable();
  await settleBeforeDelete(pipeline, options);
  let leftBehind: Finding[];
  pipeline.removing = true;
  try {
    do {
      await command(pipeline, "STOP");
      await pipeline.endWorkInPlaceOfRun(beingDeleted(pipeline.id));
      // One that was never started is still tried, since a restore of the control database may have lost its start.
      const left = await pipeline.flow.remove({ ...options, force: force || !lifecycle.everStarted });
      leftBehind = lifecycle.everStarted ? left : [];
    } while (!(lifecycle.stage === "stopped" && (await node.pipelines.remove(lifecycle.summary))));
  } finally {
    pipeline.removing = false;
  }
  await pipeline.close(noSuchPipeline(pipeline.id));
  node.log.info("pipeline deleted", { pipeline: pipeline.id });
  for (const { message, code, fix } of leftBehind) node.log.warn(message, { pipeline: pipeline.id, code, fix });
  return leftBehind;
}

export async function resync(
  pipeline: Pipeline,
  tables: readonly string[] | null,
  force = false,
): Promise<ResyncReply> {
  await pipeline.refresh();
  requireNotCutOver(pipeline, "a resync", force);
  const id = await pipeline.store.requestResync(tables);
  if (id === null) throw noSuchPipeline(pipeline.id);
  pipeline.node.log.info("resync requested", { pipeline: pipeline.id, tables: tables?.length ?? "all" });
  pipeline.node.peers.announce();
  // The refresh tells the run of the request, so that a later catch-up waits for the copy.
  await pipeline.refresh();
  const known = (await progressOf(pipeline)).tables.flatMap(({ table }) => parseTableName(table) ?? []);
  const unmatched = known.length === 0 ? [] : (tables ?? []).filter((name) => !known.some(tableMatcher([name])));
  return { id, tables, warnings: unmatched.map(noSuchTable) };
}

/** Tells what `resync` would do with the tables that are captured so far. */
export async function planResync(pipeline: Pipeline, tables: readonly string[] | null): Promise<ResyncPlanReply> {
  await pipeline.refresh();
  const known = (await progressOf(pipeline)).tables.flatMap(({ table }) => parseTableName(table) ?? []);
  const chosen = tables ? known.filter(tableMatcher(tables)) : known;
  return { items: pipeline.flow.planCopies(chosen.map(formatTableName)) };
}

function noSuchTable(table: string): Finding {
  return {
    level: "warning",
    code: "pipeline.unknown-table",
    table,
    message: `${table} matches no table that the pipeline has captured so far.`,
    fix: "Check the spelling against the pipeline's tables.",
  };
}
