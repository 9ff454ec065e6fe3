import { type ServerOptions, startServer } from "../../api/server.ts";
import type { Client } from "../../client/client.ts";
import { loadSettings } from "../../config/settings/load.ts";
import type { Settings } from "../../config/settings/settings.ts";
import { isFree } from "../../embedded/access.ts";
import { createLogger, silentLogger } from "../../runtime/log.ts";
import { commandClient } from "../client.ts";
import { warn } from "../terminal/print.ts";
import type { Lifetime } from "./lifetime.ts";

export interface LocalServer {
  readonly api: Client;
  /** The address to print. */
  readonly dashboard: string;
}

/** If the default port is in use, a free one is taken instead. A port that the user chose is never replaced. */
export async function foregroundSettings(file: string | undefined): Promise<Settings> {
  const settings = loadSettings({ file, env: process.env });
  if (await isFree(settings.http.port, settings.http.host)) return settings;
  return loadSettings({ file, env: process.env, defaults: { "http.port": "0" } });
}

/** Starts the whole service in this process. With `only`, it runs just that pipeline. */
export async function startLocalServer(
  lifetime: Lifetime,
  settings: Settings,
  options: Pick<ServerOptions, "only" | "demo">,
): Promise<LocalServer> {
  // The log is off by default, because the monitor already prints the pipeline's warnings and errors.
  const log = process.env["SYNCFLOW_DEBUG"] ? createLogger() : silentLogger;
  const server = await lifetime.start(startServer(settings, { log, say: warn, ...options }));
  return { api: commandClient(server.url, server.token), dashboard: server.dashboard };
}
