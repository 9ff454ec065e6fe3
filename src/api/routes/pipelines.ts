import type { Context } from "hono";
import { parseDefinition } from "../../config/definition/parse.ts";
import { ListingRequest, PipelineSchema } from "../../config/definition/schema.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { SourceListing } from "../../domain/source-listing.ts";
import { LEFT_BEHIND } from "../../protocol/http.ts";
import { itemsOf } from "../../protocol/items.ts";
import {
  CheckReply,
  DiffReply,
  PipelineReply,
  PlanReply,
  ResyncPlanReply,
  ResyncReply,
  TablesReply,
} from "../../protocol/pipelines.ts";
import { DeleteQuery, ForceQuery, ResyncBody } from "../../protocol/requests.ts";
import { check } from "../../runtime/pipeline/commands.ts";
import { diff, edit, planResync, remove, resync } from "../../runtime/pipeline/edits.ts";
import { etagOf } from "../../runtime/pipeline/etag.ts";
import type { Pipeline } from "../../runtime/pipeline/pipeline.ts";
import { plan } from "../../runtime/pipeline/plan.ts";
import { listSource } from "../../runtime/pipeline/source-listing.ts";
import { describe, tablesOf } from "../../runtime/pipeline/status.ts";
import { pipelineRoute, route, type Route } from "../route.ts";

const definitionBody = { schema: PipelineSchema, parse: parseWithoutStatus };

export const pipelineRoutes: readonly Route[] = [
  route(
    "POST /api/pipelines",
    { summary: "Create a pipeline, stopped", reply: PipelineReply, status: 201, body: definitionBody },
    async ({ service, body, http }) => {
      const pipeline = await service.supervisor.create(body);
      http.header("Location", `/api/pipelines/${pipeline.id}`);
      return withEtag(pipeline, http);
    },
  ),
  route(
    "POST /api/plan",
    { summary: "Tell what a definition would do, and store nothing", reply: PlanReply, body: definitionBody },
    ({ service, body, http }) => plan(service.supervisor, body, http.req.raw.signal),
  ),
  route(
    "POST /api/source/tables",
    {
      summary: "List a source's tables and columns, or its topics",
      reply: SourceListing,
      body: { schema: ListingRequest },
    },
    ({ service, body, http }) => listSource(service.supervisor, body, http.req.raw.signal),
  ),
  route(
    "GET /api/pipelines",
    { summary: "List the pipelines", reply: itemsOf(PipelineReply) },
    async ({ service }) => ({ items: (await service.supervisor.list()).map(describe) }),
  ),
  pipelineRoute(
    "GET /",
    { summary: "Read a pipeline, with its ETag", reply: PipelineReply },
    async (pipeline, { http }) => {
      // Another node may have stored an edit a moment ago.
      if (pipeline.node.database.reachable) await pipeline.lifecycle.refresh().catch(() => {});
      return withEtag(pipeline, http);
    },
  ),
  pipelineRoute(
    "PUT /",
    {
      summary: "Replace a stopped pipeline's definition",
      reply: PipelineReply,
      body: definitionBody,
      conditional: true,
    },
    async (pipeline, { body, http }) => {
      await edit(pipeline, body, http.req.header("If-Match"));
      return withEtag(pipeline, http);
    },
  ),
  pipelineRoute(
    "DELETE /",
    { summary: "Stop a pipeline and remove all that it made, except rows", status: 204, query: DeleteQuery },
    async (pipeline, { query, http }) => {
      const left = await remove(pipeline, { force: false, ...query });
      if (left.length > 0) http.header(LEFT_BEHIND, encodeURIComponent(left.map(({ message }) => message).join("\n")));
    },
  ),
  pipelineRoute(
    "POST /diff",
    { summary: "Tell whether a definition differs from the stored one", reply: DiffReply, body: definitionBody },
    (pipeline, { body }) => diff(pipeline, body),
  ),
  pipelineRoute(
    "POST /check",
    { summary: "Check the source and the destination", reply: CheckReply },
    (pipeline, { http }) => check(pipeline, http.req.raw.signal),
  ),
  pipelineRoute("GET /tables", { summary: "Each table's progress", reply: TablesReply }, tablesOf),
  pipelineRoute(
    "POST /resync/plan",
    { summary: "Tell what a resync would do, and request none", reply: ResyncPlanReply, body: { schema: ResyncBody } },
    (pipeline, { body }) => planResync(pipeline, body.tables ?? null),
  ),
  pipelineRoute(
    "POST /resync",
    { summary: "Copy tables again", reply: ResyncReply, status: 202, query: ForceQuery, body: { schema: ResyncBody } },
    (pipeline, { body, query }) => resync(pipeline, body.tables ?? null, query.force),
  ),
];

function withEtag(pipeline: Pipeline, http: Context): PipelineReply {
  http.header("ETag", etagOf(pipeline));
  return describe(pipeline);
}

/** Ignores `status`, so that a client can read a pipeline, change it and send it back. */
function parseWithoutStatus(json: unknown): PipelineDefinition {
  if (typeof json === "object" && json !== null) Reflect.deleteProperty(json, "status");
  return parseDefinition(json);
}
