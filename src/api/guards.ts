import { createHash, timingSafeEqual } from "node:crypto";
import type { Socket } from "node:net";
import type { HttpBindings } from "@hono/node-server";
import type { Context, MiddlewareHandler } from "hono";
import { isLoopback } from "../config/settings/settings.ts";
import type { Problem } from "../domain/errors.ts";
import { problemResponse } from "./problem.ts";
import { socketOwner } from "./socket-owner.ts";

/**
 * Refuses requests from other sites' pages. If the node listens on loopback, a Host header that names another machine
 * means DNS rebinding. On any other address the node cannot know its own names, so the required token protects it.
 *
 * A proxy rewrites Host, and the page's origin then differs from it. Only a service with a token may be behind one.
 */
export function sameSite(listenHost: string, hasToken: boolean): MiddlewareHandler {
  return async (context, next) => {
    const host = context.req.header("Host") ?? "";
    if (isLoopback(listenHost) && !isLoopback(host.replace(/:\d+$/, "")))
      return problemResponse(403, {
        code: "http.foreign-host",
        message: "the Host header does not name this machine, and the service listens on loopback only.",
        fix: "Use 127.0.0.1 or localhost. To serve other names, set http.host and http.token, or have a proxy rewrite Host.",
      });
    const origin = context.req.header("Origin")?.toLowerCase();
    const pageHost = origin?.replace(/^https?:\/\//, "");
    if (pageHost !== undefined && pageHost !== host.toLowerCase() && !(hasToken && isOwnPageByProxy(context, pageHost)))
      return problemResponse(403, {
        code: "http.foreign-origin",
        message: "the Origin header names another site.",
        fix: "Call the API from a program, or from a page that this service serves. Behind a proxy, set http.token.",
      });
    return next();
  };
}

/** No page can set either header on a request to another site. An older browser does not send the first. */
function isOwnPageByProxy({ req }: Context, pageHost: string): boolean {
  const site = req.header("Sec-Fetch-Site");
  if (site !== undefined) return site === "same-origin";
  return req.header("X-Forwarded-Host")?.split(",")[0]?.trim().toLowerCase() === pageHost;
}

/** All that the monitor's token may read. None of these replies holds a row or a definition. */
const MONITORED = /^\/(metrics|api\/(status|statuses|pipelines\/[^/]+\/(capture\/status|tables)))\/?$/;

/** Answers for the monitor's token, and leaves all other callers to `admit`. */
export function orMonitor(token: string | undefined, admit: MiddlewareHandler): MiddlewareHandler {
  if (token === undefined) return admit;
  const expected = digest(token);
  return async (context, next) => {
    const given = tokenOf(context);
    if (given === undefined || !timingSafeEqual(digest(given), expected)) return admit(context, next);
    if (["GET", "HEAD"].includes(context.req.method) && MONITORED.test(context.req.path)) return next();
    return problemResponse(403, {
      code: "http.monitor-only",
      message: "http.monitor-token reads only metrics and statuses.",
      fix: "Send http.token for rows, definitions and commands.",
    });
  };
}

export function bearerToken(token: string): MiddlewareHandler {
  const expected = digest(token);
  return async (context, next) => {
    const given = tokenOf(context);
    if (given !== undefined && timingSafeEqual(digest(given), expected)) return next();
    const problem: Problem = {
      code: "http.unauthorized",
      message: given === undefined ? "the request has no bearer token." : "the bearer token is wrong.",
      fix: "Send the value of http.token as `Authorization: Bearer <token>`.",
    };
    return problemResponse(401, problem, { "WWW-Authenticate": "Bearer" });
  };
}

/** Admits only the user who runs the service. The kernel is asked once for each connection. */
export function sameUser(): MiddlewareHandler {
  const callers = new WeakMap<Socket, number | null>();
  return async (context, next) => {
    const { socket } = (context.env as HttpBindings).incoming;
    const remote = { address: socket.remoteAddress, port: socket.remotePort };
    const local = { address: socket.localAddress, port: socket.localPort };
    const caller = callers.get(socket) ?? (await socketOwner(remote, local));
    callers.set(socket, caller);
    if (caller === process.geteuid?.()) return next();
    const problem: Problem = {
      code: "http.other-user",
      message: "no token is set, so only the user who runs the service may call it.",
      fix: "Call it as that user, or set http.token (SYNCFLOW_HTTP_TOKEN) for the service and send that token.",
    };
    return problemResponse(401, problem, { "WWW-Authenticate": "Bearer" });
  };
}

function tokenOf({ req }: Context): string | undefined {
  return /^bearer +(.+)$/i.exec(req.header("Authorization") ?? "")?.[1];
}

// Digests all have the same length, so the time that a comparison takes does not reveal the token's length.
function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}
