import { setTimeout as sleep } from "node:timers/promises";
import { FlowError, messageOf } from "../domain/errors.ts";
import type { Child } from "./child.ts";
import type { Say } from "./programs.ts";

export interface EmbeddedServer {
  readonly url: string;
  /** Ends the server, and waits a few seconds for its next start. A start that fails is tried again meanwhile. */
  restart(): Promise<void>;
  stop(): Promise<void>;
}

/** A server whose files exist and whose address is chosen. It can be started again after each exit. */
export interface PreparedServer {
  readonly name: string;
  readonly url: string;
  readonly stopSignal: NodeJS.Signals;
  /** Resolves when the server takes connections. */
  start(cancel?: AbortSignal): Promise<Child>;
}

/** Long enough for crash recovery on a slow disk. */
const START_TIMEOUT_MS = 300_000;
const MAX_RESTART_DELAY_MS = 10_000;
const RESTART_WAIT_MS = 5000;

export function startEmbedded(preparing: Promise<PreparedServer>, options: { dataDir: string; say: Say }) {
  return preparing
    .then((server) => keepRunning(server, options.say))
    .catch((error: unknown) => Promise.reject(folderFailure(error, options.dataDir)));
}

/** Starts the server, and starts it again whenever it dies, until it is stopped. */
async function keepRunning(server: PreparedServer, say: Say): Promise<EmbeddedServer> {
  const stopping = new AbortController();
  const { signal } = stopping;
  let child = await server.start();
  let restarting = Promise.resolve();

  function watch() {
    void child.exited.then(() => {
      if (!signal.aborted) restarting = restart();
    });
  }

  async function restart() {
    say(`The embedded ${server.name} ended; starting it again`);
    for (let delay = 100; !signal.aborted; delay = Math.min(2 * delay, MAX_RESTART_DELAY_MS)) {
      try {
        await sleep(delay, undefined, { signal });
        child = await server.start(signal);
        return watch();
      } catch (error) {
        if (!signal.aborted) say(messageOf(error));
      }
    }
  }

  watch();
  return {
    url: server.url,
    async restart() {
      await child.end(server.stopSignal);
      await Promise.race([restarting, sleep(RESTART_WAIT_MS, undefined, { ref: false })]);
    },
    async stop() {
      stopping.abort();
      await restarting;
      await child.end(server.stopSignal);
    },
  };
}

/** Polls until the probe succeeds. If the child exits or the time runs out first, ends the child and gives false. */
export async function waitUntilReady(
  child: Child,
  probe: () => Promise<boolean>,
  cancel?: AbortSignal,
): Promise<boolean> {
  const deadline = Date.now() + START_TIMEOUT_MS;
  while (child.isAlive() && Date.now() < deadline && !cancel?.aborted) {
    if (await probe()) return true;
    await sleep(20);
  }
  await child.end("SIGQUIT");
  return false;
}

export function startFailure(name: string, cause: string, log: string): FlowError {
  const fix = `Fix the cause (the whole log is ${log}), or set database.url and nats.url to servers of your own.`;
  return new FlowError("control.embedded-start", `the embedded ${name} did not start: ${cause}`, fix);
}

/** Turns an error of the file system into one that tells the user what to do. */
export function folderFailure(error: unknown, folder: string): FlowError {
  if (error instanceof FlowError) return error;
  const fix = "Set data-dir to a folder that this user can write, on a local disk with free space.";
  return new FlowError("control.data-dir-unusable", `cannot use ${folder}: ${messageOf(error)}.`, fix);
}
