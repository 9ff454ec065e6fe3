import { statfs, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { join, resolve } from "node:path";
import type { EmbeddedBroker } from "../domain/queue.ts";
import { LOOPBACK, loadOrCreateAccess } from "./access.ts";
import { launch } from "./child.ts";
import { findProgram } from "./find-program.ts";
import { waitForPreviousServer } from "./previous-server.ts";
import { NATS, type Say } from "./programs.ts";
import { type EmbeddedServer, type PreparedServer, startEmbedded, startFailure, waitUntilReady } from "./server.ts";

const DEFAULT_MAX_MEMORY_BYTES = 512 * 2 ** 20;
/** The server's own code, which Go's limit does not count, and a margin by which Go overshoots it. */
const UNCOUNTED_BYTES = 48 * 2 ** 20;
const LEAST_FREE_BYTES = 2 ** 20;

interface NatsOptions {
  readonly dataDir: string;
  readonly say: Say;
  readonly maxMemoryBytes?: number;
}

/** A private nats-server with JetStream, on loopback. The URL holds its user and password. */
export async function startEmbeddedNats(options: NatsOptions): Promise<EmbeddedServer & EmbeddedBroker> {
  const { maxMemoryBytes = DEFAULT_MAX_MEMORY_BYTES } = options;
  const diskIsFull = (): Promise<boolean> =>
    statfs(options.dataDir).then(
      ({ bavail, bsize }) => bavail * bsize < LEAST_FREE_BYTES,
      () => false,
    );
  return { ...(await startEmbedded(prepareNats(options), options)), maxMemoryBytes, diskIsFull };
}

/** `extra` is appended to the server's configuration, and overrides any key that it repeats. */
export async function prepareNats(options: NatsOptions, extra = ""): Promise<PreparedServer> {
  const { dataDir, say, maxMemoryBytes = DEFAULT_MAX_MEMORY_BYTES } = options;
  const folder = resolve(dataDir, "nats");
  const log = join(folder, "server.log");
  const { bin, env } = await findProgram(NATS, say);
  // Without a limit, Go lets the heap grow to twice what is in use. What is in use, the queue bounds by its pace.
  const installation = { bin, env: { ...env, GOMEMLIMIT: String(maxMemoryBytes - UNCOUNTED_BYTES) } };
  const { name, executable } = NATS;
  await waitForPreviousServer(NATS, join(folder, "server.pid"), folder);

  const { port, password } = await loadOrCreateAccess(folder);
  // The password goes in a file, because every user can read a command line.
  const configuration = [
    `listen: "${LOOPBACK}:${port}"`,
    `authorization { user: syncflow, password: "${password}", timeout: 10 }`,
    `jetstream { store_dir: "store" }`,
    `pid_file: "server.pid"`,
    extra,
  ];
  await writeFile(join(folder, "server.conf"), `${configuration.join("\n")}\n`, { mode: 0o600 });
  return {
    name,
    url: `nats://syncflow:${password}@${LOOPBACK}:${port}`,
    stopSignal: "SIGINT",
    async start(cancel) {
      const args = ["--config", "server.conf"];
      const child = launch({ installation, executable, args, cwd: folder, log, signalOnParentExit: "TERM" });
      if (await waitUntilReady(child, () => sendsGreeting(port), cancel)) return child;
      throw startFailure(name, child.lastOutput(), log);
    },
  };
}

/** The server opens its port after JetStream has recovered its streams. */
function sendsGreeting(port: number): Promise<boolean> {
  const socket = connect(port, LOOPBACK).setTimeout(1000);
  return new Promise<boolean>((done) => {
    socket.once("data", (greeting) => done(greeting.toString().startsWith("INFO")));
    for (const event of ["error", "timeout", "close"]) socket.once(event, () => done(false));
  }).finally(() => socket.destroy());
}
