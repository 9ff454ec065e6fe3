// What `sync` and `migrate` do alike with the pipeline that their arguments describe.

import type { Client } from "../../client/client.ts";
import { Failure, isRefusal } from "../../client/failure.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { redactUrl } from "../../lib/url.ts";
import { differsFromStored, replacePipeline, type StoredPipeline } from "../stored-pipeline.ts";
import { print, warn } from "../terminal/print.ts";
import { hasSlot, mergeWithStored } from "./sync-definition.ts";

const STOP_TIMEOUT_MS = 5000;

export function headingLines({ id, source, destination }: PipelineDefinition, resumes: boolean): string[] {
  return [
    `${resumes ? "Resuming" : "Starting"} ${id}`,
    `  from    ${redactUrl(source.url)}`,
    `  to      ${redactUrl(destination.url)}`,
    ...(source.topics ? [`  topics  ${source.topics.join(", ")}`] : []),
    ...(source.tables ? [`  tables  ${source.tables.join(", ")}`] : []),
  ];
}

/** Leaves the pipeline stopped if they differ. A password may have changed since the pipeline last ran. */
export async function storeGivenUrls(api: Client, given: PipelineDefinition, stored: StoredPipeline): Promise<void> {
  const definition = mergeWithStored(given, stored.definition);
  if (await differsFromStored(api, definition)) await replacePipeline(api, definition);
}

export async function release(
  api: Client,
  pipeline: PipelineDefinition,
  options: { readonly force?: boolean; readonly finish?: boolean } = {},
): Promise<void> {
  const { leftBehind } = await api.delete(pipeline.id, options);
  const slot = hasSlot(pipeline) && leftBehind.length === 0 ? ": its slot is removed from the source" : "";
  print(`Released ${pipeline.id}${slot}. The destination keeps its rows.`);
  warn(...leftBehind.map((message) => `Remove by hand: ${message}`));
}

export function nothingToRelease(id: string, advice = ""): Failure {
  return new Failure({
    code: "sync.nothing-to-release",
    message: `there is no pipeline ${id} here, so nothing was removed`,
    fix: `Give the URLs, --id and data-dir of the earlier run.${advice}`,
  });
}

/** Stops the pipeline, so that a later `serve` on this data-dir does not run it, and tells how to remove it. */
export async function stopAndExplain(api: Client, pipeline: PipelineDefinition): Promise<void> {
  try {
    await api.stop(pipeline.id, { signal: AbortSignal.timeout(STOP_TIMEOUT_MS) });
  } catch (error) {
    if (isRefusal(error, 404)) return;
  }
  if (hasSlot(pipeline))
    warn(
      `A replication slot remains on the ${pipeline.reverses ? "new database" : "source"}, and holds its log until the next run.`,
      "When you are done with this copy, add --release to this command to remove the slot.",
    );
  else
    warn(
      "The source keeps no slot for this copy: run it again before the source's retention drops unread changes.",
      "When you are done with it, add --release to this command to remove the pipeline.",
    );
}
