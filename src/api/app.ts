import { Hono, type MiddlewareHandler } from "hono";
import { secureHeaders } from "hono/secure-headers";
import type { Settings } from "../config/settings/settings.ts";
import type { DemoFaults } from "../demo/faults.ts";
import type { Service } from "../runtime/service.ts";
import { limitBody } from "./body.ts";
import { serveDashboard } from "./dashboard.ts";
import { orMonitor, sameSite } from "./guards.ts";
import { errorResponse, problemResponse } from "./problem.ts";
import type { Route } from "./route.ts";
import { captureRoutes } from "./routes/capture.ts";
import { cutoverRoutes } from "./routes/cutover.ts";
import { deadLetterRoutes } from "./routes/dead-letters.ts";
import { historyRoutes } from "./routes/history.ts";
import { jobRoutes } from "./routes/jobs.ts";
import { demoRoutes, nodeRoutes, withDescriptions } from "./routes/node.ts";
import { pipelineRoutes } from "./routes/pipelines.ts";
import { replayRoutes } from "./routes/replay.ts";
import { structureRoutes } from "./routes/structure.ts";
import { verifyRoutes } from "./routes/verify.ts";

const ROUTES = [
  ...pipelineRoutes,
  ...captureRoutes,
  ...historyRoutes,
  ...deadLetterRoutes,
  ...verifyRoutes,
  ...cutoverRoutes,
  ...structureRoutes,
  ...replayRoutes,
  ...jobRoutes,
  ...nodeRoutes,
];

/** `admit` decides who may read data and send commands. */
export function createApp(
  service: Service & { readonly demo?: DemoFaults },
  { host, token, monitorToken }: Omit<Settings["http"], "port">,
  admit: MiddlewareHandler,
): Hono {
  const app = new Hono({ strict: false });
  app.use(secureHeaders({ strictTransportSecurity: false }), sameSite(host, token !== undefined));
  for (const path of ["/api/*", "/metrics"]) app.use(path, orMonitor(monitorToken, admit));
  app.use(limitBody);

  const routes = withDescriptions([...ROUTES, ...(service.demo ? demoRoutes(service.demo) : [])]);
  for (const route of routes)
    app.on(route.method, honoPath(route.path), (http) => route.answer(service, http).catch(asError));
  for (const path of new Set(routes.map((route) => route.path)))
    app.all(honoPath(path), () => wrongMethod(routes, path));
  serveDashboard(app);

  app.notFound(() =>
    problemResponse(404, {
      code: "http.not-found",
      message: "there is no such route.",
      fix: "Pipelines are under /api/pipelines.",
    }),
  );
  // Work that a hang-up has ended is no defect to log, and nobody reads the reply.
  app.onError((error, http) =>
    http.req.raw.signal.aborted ? http.body(null, 408) : errorResponse(error, service.supervisor.node.log),
  );
  return app;
}

/** The reason of a request's signal is plain text, and Hono passes only errors to its handler. */
function asError(thrown: unknown): never {
  throw thrown instanceof Error ? thrown : new Error(String(thrown));
}

/** Turns OpenAPI's `{id}` into Hono's `:id`. */
function honoPath(path: string): string {
  return path.replace(/\{(\w+)\}/g, ":$1");
}

function wrongMethod(routes: readonly Route[], path: string): Response {
  const allowed = routes.flatMap((route) => (route.path === path ? route.method : [])).join(", ");
  const message = `${path} does not take this method.`;
  return problemResponse(405, { code: "http.wrong-method", message, fix: `Use ${allowed}.` }, { Allow: allowed });
}
