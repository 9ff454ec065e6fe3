import { DEMO_ACTIONS, type DemoFaults } from "../../demo/faults.ts";
import { toFlowError } from "../../domain/errors.ts";
import { itemsOf } from "../../protocol/items.ts";
import { MetricsQuery } from "../../protocol/requests.ts";
import { HealthReply, StatusesReply, StatusReply } from "../../protocol/status.ts";
import { statusOf } from "../../runtime/pipeline/status.ts";
import { Refusal } from "../../runtime/refusal.ts";
import type { Service } from "../../runtime/service.ts";
import { followStatuses } from "../../runtime/status-feed.ts";
import { EVENT_STREAM, eventStream } from "../event-stream.ts";
import { openApiDocument } from "../openapi/document.ts";
import { pipelineFileSchema } from "../openapi/pipeline-file.ts";
import { route, type Route } from "../route.ts";

/** The routes about the node as a whole, and not about one pipeline. */
export const nodeRoutes: readonly Route[] = [
  route(
    "GET /api/status",
    { summary: "Every pipeline's status", reply: itemsOf(StatusReply) },
    async ({ service }) => ({
      items: await Promise.all((await service.supervisor.list()).map(statusOf)),
    }),
  ),
  route(
    "GET /api/statuses",
    {
      summary: "Every pipeline's status, each second and at each stored event, as server-sent events",
      mediaType: EVENT_STREAM,
      reply: StatusesReply,
    },
    async ({ service, http }) =>
      eventStream(http, async function* (disconnected) {
        for await (const statuses of followStatuses(service, disconnected)) yield { data: JSON.stringify(statuses) };
      }),
  ),
  route("GET /health", { summary: "The process answers", reply: HealthReply }, async ({ service }) => healthy(service)),
  route(
    "GET /ready",
    { summary: "The control database and the broker answer", reply: HealthReply },
    async ({ service }) => {
      await service.ready().catch((error: unknown) => {
        throw new Refusal({ reason: "unavailable", ...toFlowError(error).problem });
      });
      return healthy(service);
    },
  ),
  route(
    "GET /metrics",
    { summary: "Metrics for Prometheus", mediaType: "text/plain", query: MetricsQuery },
    async ({ service, query }) => {
      // Imported at the first scrape, so that a node that nobody scrapes does not run prom-client's monitors.
      const { scrape } = await import("../../runtime/metrics.ts");
      const { text, contentType } = await scrape(service, query.tables);
      return new Response(text, { headers: { "Content-Type": contentType } });
    },
  ),
];

function healthy({ supervisor }: Service): HealthReply {
  return { status: "ok", node: supervisor.node.lease.nodeId };
}

/** These routes exist only under `syncflow demo`. */
export function demoRoutes(faults: DemoFaults): Route[] {
  return DEMO_ACTIONS.map(([action, summary]) =>
    route(`POST /api/demo/${action}`, { summary, status: 204 }, () => faults.perform(action)),
  );
}

/** Adds the routes that serve the OpenAPI document and the JSON Schema of pipeline files. */
export function withDescriptions(described: readonly Route[]): readonly Route[] {
  const routes: readonly Route[] = [
    ...described,
    route("GET /openapi.json", { summary: "This document" }, async () => openApiDocument(routes)),
    route("GET /pipeline.schema.json", { summary: "The JSON Schema of pipeline files" }, async () =>
      pipelineFileSchema(),
    ),
  ];
  return routes;
}
