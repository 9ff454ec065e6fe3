import type { ApiClient } from "../../client/api-client.ts";
import { Failure, isRefusal } from "../../client/failure.ts";
import { pipelinePath } from "../../client/request.ts";
import { withOwnPasswords } from "../../connectors/registry.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { counted } from "../../lib/counts.ts";
import { redactUrl } from "../../lib/url.ts";
import { FAILED } from "../failure.ts";
import { applyAndStart, differsFromStored, findPipeline, replacePipeline, sendCommand } from "../stored-pipeline.ts";
import { print, warn } from "../terminal/print.ts";
import { catchUp } from "./catch-up.ts";
import { Lifetime } from "./lifetime.ts";
import { foregroundSettings, type LocalServer, startLocalServer } from "./local-server.ts";
import { monitor } from "./monitor.ts";
import { hasSlot, mergeWithStored, type SyncChoices, syncDefinition } from "./sync-definition.ts";

export interface SyncOptions extends SyncChoices {
  readonly config?: string;
  readonly once?: boolean;
  readonly timeout?: number;
  readonly release?: boolean;
  readonly storeAgain?: boolean;
}

const STOP_TIMEOUT_MS = 5000;

export async function sync(source: string, destination: string, options: SyncOptions): Promise<void> {
  const given = await withOwnPasswords(syncDefinition(source, destination, options));
  const settings = await foregroundSettings(options.config);
  const finished = await Lifetime.run(async (lifetime) => {
    const server = await startLocalServer(lifetime, settings, { only: given.id });
    if (options.release && !options.once) await releaseStored(server.api, given);
    else await mirror(server, given, options, lifetime.signal);
  });
  if (!finished && (options.once || options.release)) process.exitCode = FAILED;
}

async function mirror(server: LocalServer, given: PipelineDefinition, options: SyncOptions, signal: AbortSignal) {
  const { api, dashboard } = server;
  const { id } = given;
  const stored = await findPipeline(api, id);
  const definition = mergeWithStored(given, stored?.definition);
  let exists = stored !== null;
  try {
    await applyAndStart(api, definition, stored, signal, options.storeAgain);
    exists = true;
    print(
      `${stored ? "Resuming" : "Starting"} ${id}`,
      `  from    ${redactUrl(definition.source.url)}`,
      `  to      ${redactUrl(definition.destination.url)}`,
      ...(definition.source.topics ? [`  topics  ${definition.source.topics.join(", ")}`] : []),
      ...(definition.source.tables ? [`  tables  ${definition.source.tables.join(", ")}`] : []),
      ...(options.once ? [] : [`  status  ${dashboard}`, "Ctrl-C stops it; the same command continues from there."]),
    );
    if (!options.once) return await monitor(api, id, signal);

    const { eventCount, deadLetters } = await catchUp(api, id, options.timeout, signal);
    print(`Caught up: ${counted(eventCount, "event")} in all.`);
    if (deadLetters > 0)
      throw new Failure({
        code: "sync.dead-letters",
        message: `the destination rejected rows: ${counted(deadLetters, "dead letter")} pending`,
        fix: `Run this command without --once, and beside it: syncflow dlq list ${id}`,
      });
    if (options.release) {
      await release(api, given);
      exists = false;
    }
  } finally {
    if (exists || signal.aborted) await stopAndExplain(api, given);
  }
}

async function releaseStored(api: ApiClient, given: PipelineDefinition): Promise<void> {
  const stored = await findPipeline(api, given.id);
  if (stored === null)
    throw new Failure({
      code: "sync.nothing-to-release",
      message: `there is no pipeline ${given.id} here, so nothing was removed`,
      fix: "Give the URLs, --id and data-dir of the earlier run. To copy once and then release, add --once.",
    });
  // Store the given URLs first, because the password may have changed since the pipeline last ran.
  const definition = mergeWithStored(given, stored.definition);
  if (await differsFromStored(api, definition)) await replacePipeline(api, definition);
  await release(api, given);
}

async function release(api: ApiClient, pipeline: PipelineDefinition): Promise<void> {
  await api.call("DELETE", pipelinePath(pipeline.id));
  const slot = hasSlot(pipeline) ? ": its slot is removed from the source" : "";
  print(`Released ${pipeline.id}${slot}. The destination keeps its rows.`);
}

/** Stops the pipeline, so that a later `serve` on this data-dir does not run it, and tells how to remove it. */
async function stopAndExplain(api: ApiClient, pipeline: PipelineDefinition): Promise<void> {
  try {
    await sendCommand(api, pipeline.id, "stop", AbortSignal.timeout(STOP_TIMEOUT_MS));
  } catch (error) {
    if (isRefusal(error, 404)) return;
  }
  if (hasSlot(pipeline))
    warn(
      "A replication slot remains on the source, and holds its log until the next run.",
      "When you are done with this copy, add --release to this command to remove the slot.",
    );
  else
    warn(
      "The source keeps no slot for this copy: run it again before the source's retention drops unread changes.",
      "When you are done with it, add --release to this command to remove the pipeline.",
    );
}
