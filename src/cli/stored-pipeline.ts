import type { Client } from "../client/client.ts";
import { isRefusal } from "../client/failure.ts";
import type { PipelineDefinition } from "../domain/pipeline.ts";
import type { StatusName } from "../protocol/status.ts";
import { warn } from "./terminal/print.ts";

export interface StoredPipeline {
  /** Its secrets are redacted. */
  readonly definition: PipelineDefinition;
  readonly status: StatusName;
}

export async function findPipeline(api: Client, id: string): Promise<StoredPipeline | null> {
  try {
    const { status, ...definition } = (await api.pipeline(id)).definition;
    return { definition, status };
  } catch (error) {
    if (isRefusal(error, 404)) return null;
    throw error;
  }
}

/** The server compares the definitions, because its replies never show the stored secrets. */
export async function differsFromStored(api: Client, definition: PipelineDefinition): Promise<boolean> {
  return (await api.diff(definition)).changed;
}

/**
 * Leaves the pipeline stopped. With `etag`, it is neither stopped nor replaced if someone else has edited it since. If
 * that happens between the two steps, a pipeline that was running is started again.
 */
export async function replacePipeline(
  api: Client,
  definition: PipelineDefinition,
  etag?: string | null,
): Promise<void> {
  const { id } = definition;
  const status = (await findPipeline(api, id))?.status;
  const wasRunning = status === "RUNNING" || status === "STARTING";
  await api.stop(id, { ifMatch: etag });
  try {
    await api.update(definition, { ifMatch: etag });
  } catch (error) {
    if (wasRunning) await api.start(id).catch(() => warn(`${id} is stopped.`));
    throw error;
  }
}

/** Creates or updates the pipeline, and starts it. If the check refuses it, the creation or update is undone. */
export async function applyAndStart(
  api: Client,
  definition: PipelineDefinition,
  stored: StoredPipeline | null,
  signal: AbortSignal,
  storeAgain = false,
): Promise<void> {
  const { id } = definition;
  const changed = stored !== null && (storeAgain || (await differsFromStored(api, definition)));
  if (stored === null) await api.create(definition);
  else if (changed) await replacePipeline(api, definition);
  try {
    await api[stored?.status === "PAUSED" && !changed ? "resume" : "start"](id, { signal });
  } catch (error) {
    if (!isRefusal(error, 422)) throw error;
    if (stored === null) await api.delete(id, { force: true });
    else if (changed)
      // The old password is not known here, so a change of server or user cannot be undone.
      await replacePipeline(api, stored.definition).catch(() => warn(`${id} is stopped, and keeps the new URLs.`));
    throw error;
  }
}
