import type { ApiClient } from "../client/api-client.ts";
import { isRefusal } from "../client/failure.ts";
import { ifMatch, LEFT_BEHIND, pipelinePath, PIPELINES } from "../client/request.ts";
import type { PipelineDefinition } from "../domain/pipeline.ts";
import type { DiffReply, PipelineReply } from "../protocol/pipelines.ts";
import type { StatusName, StatusReply } from "../protocol/status.ts";
import { warn } from "./terminal/print.ts";

export interface StoredPipeline {
  /** Its secrets are redacted. */
  readonly definition: PipelineDefinition;
  readonly status: StatusName;
}

export async function findPipeline(api: ApiClient, id: string): Promise<StoredPipeline | null> {
  try {
    const { status, ...definition } = await api.call<PipelineReply>("GET", pipelinePath(id));
    return { definition, status };
  } catch (error) {
    if (isRefusal(error, 404)) return null;
    throw error;
  }
}

/** The server compares the definitions, because its replies never show the stored secrets. */
export async function differsFromStored(api: ApiClient, definition: PipelineDefinition): Promise<boolean> {
  return (await api.call<DiffReply>("POST", pipelinePath(definition.id, "/diff"), { body: definition })).changed;
}

/**
 * Leaves the pipeline stopped. With `etag`, it is neither stopped nor replaced if someone else has edited it since. If
 * that happens between the two steps, a pipeline that was running is started again.
 */
export async function replacePipeline(
  api: ApiClient,
  definition: PipelineDefinition,
  etag?: string | null,
): Promise<void> {
  const { id } = definition;
  const headers = ifMatch(etag);
  const status = (await findPipeline(api, id))?.status;
  const wasRunning = status === "RUNNING" || status === "STARTING";
  await api.call("POST", pipelinePath(id, "/capture/stop"), { headers });
  try {
    await api.call("PUT", pipelinePath(id), { body: definition, headers });
  } catch (error) {
    if (wasRunning) await sendCommand(api, id, "start").catch(() => warn(`${id} is stopped.`));
    throw error;
  }
}

export interface DeleteOptions {
  readonly force?: boolean | undefined;
  readonly finish?: boolean | undefined;
}

/** Resolves to what a forced delete had to leave behind. */
export async function deletePipeline(api: ApiClient, id: string, { force, finish }: DeleteOptions): Promise<string[]> {
  let leftBehind = "";
  await api.call("DELETE", pipelinePath(id), {
    query: { force, finish },
    onHeaders: (header) => (leftBehind = decodeURIComponent(header(LEFT_BEHIND) ?? "")),
  });
  return leftBehind.split("\n").filter(Boolean);
}

export function sendCommand(
  api: ApiClient,
  id: string,
  command: "start" | "stop" | "resume",
  signal?: AbortSignal,
): Promise<StatusReply> {
  return api.call("POST", pipelinePath(id, `/capture/${command}`), { signal });
}

/** Creates or updates the pipeline, and starts it. If the check refuses it, the creation or update is undone. */
export async function applyAndStart(
  api: ApiClient,
  definition: PipelineDefinition,
  stored: StoredPipeline | null,
  signal: AbortSignal,
  storeAgain = false,
): Promise<void> {
  const { id } = definition;
  const changed = stored !== null && (storeAgain || (await differsFromStored(api, definition)));
  if (stored === null) await api.call("POST", PIPELINES, { body: definition });
  else if (changed) await replacePipeline(api, definition);
  try {
    await sendCommand(api, id, stored?.status === "PAUSED" && !changed ? "resume" : "start", signal);
  } catch (error) {
    if (!isRefusal(error, 422)) throw error;
    if (stored === null) await api.call("DELETE", pipelinePath(id), { query: { force: true } });
    else if (changed)
      // The old password is not known here, so a change of server or user cannot be undone.
      await replacePipeline(api, stored.definition).catch(() => warn(`${id} is stopped, and keeps the new URLs.`));
    throw error;
  }
}
