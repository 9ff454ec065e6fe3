import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Client } from "../../client/client.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import type { StatusName } from "../../protocol/status.ts";
import { applyAndStart, findPipeline } from "../stored-pipeline.ts";
import { print } from "../terminal/print.ts";

/** The demo stops a running pipeline when it ends. This file is there unless it did, so any other state is the user's. */
const KEEP_STATE = "keep-state";

/** Starts the demo's pipeline, unless the user left it paused or stopped. */
export async function openDemoPipeline(
  api: Client,
  definition: PipelineDefinition,
  dataDir: string,
  signal: AbortSignal,
): Promise<{ stop(): Promise<void> }> {
  const { id } = definition;
  const marker = join(dataDir, KEEP_STATE);
  const stored = await findPipeline(api, id);
  if (stored && isAtRest(stored.status) && existsSync(marker))
    print(`The pipeline ${id} is ${stored.status.toLowerCase()}, as you left it.`);
  else await applyAndStart(api, definition, stored, signal);
  await writeFile(marker, "");
  return {
    async stop() {
      const current = await findPipeline(api, id);
      if (!current || isAtRest(current.status)) return;
      await rm(marker, { force: true });
      await api.stop(id);
    },
  };
}

function isAtRest(status: StatusName): boolean {
  return status === "PAUSED" || status === "STOPPING" || status === "STOPPED";
}
