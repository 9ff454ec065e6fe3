import type { Versioned } from "../../client/client.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { client } from "../state/api.ts";
import type { Stored } from "./draft/draft.ts";
import { isSame } from "./draft/paths.ts";

export function readDefinition(id: string, signal?: AbortSignal): Promise<Stored> {
  return client.pipeline(id, { signal }).then(withoutStatus);
}

/**
 * As `syncflow apply` does it, and leaves the pipeline stopped. If someone else has edited it since `stored`, it is
 * neither stopped nor replaced. One that was running runs again if the definition is refused.
 */
export async function storeDefinition(definition: PipelineDefinition, stored: Stored | undefined): Promise<Stored> {
  if (!stored) return withoutStatus(await client.create(definition));
  const { id } = stored.definition;
  const unedited = { ifMatch: stored.etag };
  const { status, error } = await client.status(id);
  // After a restore of the control database, the definition must be stored again even if it is the same.
  if (isSame(definition, stored.definition) && error?.code !== "control.restored") return stored;
  await client.stop(id, unedited);
  try {
    return withoutStatus(await client.update(definition, unedited));
  } catch (refusal) {
    if (status === "RUNNING" || status === "STARTING") await client.start(id).catch(() => {});
    throw refusal;
  }
}

function withoutStatus({ definition: { status: _status, ...definition }, etag }: Versioned): Stored {
  return { definition, etag };
}
