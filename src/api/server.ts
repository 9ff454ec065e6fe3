import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import * as Effect from "effect/Effect";
import * as Exit from "effect/Exit";
import * as Scope from "effect/Scope";
import type { Settings } from "../config/settings/settings.ts";
import type { DemoFaults } from "../demo/faults.ts";
import { inputError } from "../domain/input-error.ts";
import { localUrl } from "../lib/web-url.ts";
import { generatedToken } from "../runtime/generated-settings.ts";
import { createLogger } from "../runtime/log.ts";
import { openService, resource, type ServiceOptions } from "../runtime/service.ts";
import { createApp } from "./app.ts";
import { bearerToken, sameUser } from "./guards.ts";
import { problemResponse } from "./problem.ts";
import { socketOwner } from "./socket-owner.ts";

export interface ServerOptions extends Partial<ServiceOptions> {
  readonly demo?: DemoFaults;
}

export interface RunningServer {
  readonly url: string;
  /** The token that calls need, whether it was set or generated. */
  readonly token: string | undefined;
  /** The address for a person to open. It carries a generated token. */
  readonly dashboard: string;
  /** Stops the whole service. Pipelines that were running run again at the next start. */
  stop(): Promise<void>;
}

/** Starts the whole service. If that fails, it stops what it had started and rejects with the cause. */
export async function startServer(settings: Settings, options: ServerOptions = {}): Promise<RunningServer> {
  const log = options.log ?? createLogger();
  const say = options.say ?? ((line: string) => log.info(line));
  const scope = Scope.makeUnsafe();
  let stopping: Promise<void> | undefined;
  const stop = (): Promise<void> => (stopping ??= Effect.runPromise(Scope.close(scope, Exit.void)));

  const start = Effect.gen(function* () {
    // Listen first, so that a node whose port is in use never takes a pipeline's lease.
    let answer = listenerOf(notReadyYet);
    const server = yield* resource(() => listen(settings.http, (request, reply) => answer(request, reply)), close);
    const service = yield* openService(settings, { log, say, only: options.only });
    const listening = server.address() as AddressInfo;
    const generated = yield* Effect.promise(() => tokenIfNeeded(settings, listening));
    const token = settings.http.token ?? generated;
    const admit = token === undefined ? sameUser() : bearerToken(token);
    answer = listenerOf(createApp({ ...service, demo: options.demo }, { ...settings.http, token }, admit).fetch);
    const url = localUrl(listening.address, listening.port);
    return { url, token, dashboard: generated ? `${url}/#token=${generated}` : url };
  });
  try {
    const { url, token, dashboard } = await Effect.runPromise(Scope.provide(start, scope));
    log.info("listening", { url, ...(dashboard !== url && { dashboard }) });
    return { url, token, dashboard, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** A kernel that knows whose the listening socket is will also know whose each connection is. */
async function tokenIfNeeded(settings: Settings, listening: AddressInfo): Promise<string | undefined> {
  if (settings.http.token !== undefined || (await socketOwner(listening)) === process.geteuid?.()) return undefined;
  return generatedToken(settings);
}

function listenerOf(fetch: (request: Request) => Response | Promise<Response>): RequestListener {
  // Keep `overrideGlobalObjects` on: hono/body-limit needs the adapter's Request for a body of no declared length.
  const listener = getRequestListener(fetch);
  return (request, reply) => void listener(request, reply);
}

function notReadyYet(): Response {
  return problemResponse(503, { code: "node.starting", message: "this node is starting.", fix: "Try again shortly." });
}

async function listen({ host, port }: Settings["http"], listener: RequestListener): Promise<Server> {
  const server = createServer({ keepAliveTimeout: 65_000 }, listener).listen(port, host.replace(/^\[|\]$/g, ""));
  try {
    await once(server, "listening");
    return server;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "EADDRINUSE")
      throw inputError(
        "http.port-in-use",
        `port ${port} on ${host} is in use`,
        "End the program that has it (another SyncFlow?), or set http.port (SYNCFLOW_HTTP_PORT); 0 takes a free one.",
      );
    throw inputError(
      "http.cannot-listen",
      `cannot listen on port ${port} of ${host} (${code})`,
      "Set http.host to an address of this machine, and http.port to a port that this user may open.",
    );
  }
}

async function close(server: Server): Promise<void> {
  const closed = once(server.close(), "close");
  server.closeAllConnections();
  await closed;
}
