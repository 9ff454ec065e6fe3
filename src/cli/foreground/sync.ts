import type { Client } from "../../client/client.ts";
import { Failure } from "../../client/failure.ts";
import { withOwnPasswords } from "../../connectors/registry.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { counted } from "../../lib/counts.ts";
import { FAILED } from "../failure.ts";
import { applyAndStart, findPipeline } from "../stored-pipeline.ts";
import { print } from "../terminal/print.ts";
import { catchUp } from "./catch-up.ts";
import { Lifetime } from "./lifetime.ts";
import { foregroundSettings, type LocalServer, startLocalServer } from "./local-server.ts";
import { monitor } from "./monitor.ts";
import { headingLines, nothingToRelease, release, stopAndExplain, storeGivenUrls } from "./own-pipeline.ts";
import { mergeWithStored, type SyncChoices, syncDefinition } from "./sync-definition.ts";

export interface SyncOptions extends SyncChoices {
  readonly config?: string;
  readonly once?: boolean;
  readonly timeout?: number;
  readonly release?: boolean;
  readonly storeAgain?: boolean;
}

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
      ...headingLines(definition, stored !== null),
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

async function releaseStored(api: Client, given: PipelineDefinition): Promise<void> {
  const stored = await findPipeline(api, given.id);
  if (stored === null) throw nothingToRelease(given.id, " To copy once and then release, add --once.");
  await storeGivenUrls(api, given, stored);
  await release(api, given);
}
