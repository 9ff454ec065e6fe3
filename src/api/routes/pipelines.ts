import { parseDefinition } from "../../config/definition/parse.ts";
import { PipelineSchema } from "../../config/definition/schema.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { itemsOf } from "../../protocol/items.ts";
import { CheckReply, DiffReply, PipelineReply, ResyncReply, TablesReply } from "../../protocol/pipelines.ts";
import { ForceQuery, ResyncBody } from "../../protocol/requests.ts";
import { check } from "../../runtime/pipeline/commands.ts";
import { diff, edit, remove, resync } from "../../runtime/pipeline/edits.ts";
import { describe, progressOf } from "../../runtime/pipeline/status.ts";
import { pipelineRoute, route, type Route } from "../route.ts";

const definitionBody = { schema: PipelineSchema, parse: parseWithoutStatus };

export const pipelineRoutes: readonly Route[] = [
  route(
    "POST /api/pipelines",
    { summary: "Create a pipeline, stopped", reply: PipelineReply, status: 201, body: definitionBody },
    async ({ service, body, http }) => {
      const pipeline = await service.supervisor.create(body);
      http.header("Location", `/api/pipelines/${pipeline.id}`);
      return describe(pipeline);
    },
  ),
  route(
    "GET /api/pipelines",
    { summary: "List the pipelines", reply: itemsOf(PipelineReply) },
    async ({ service }) => ({ items: (await service.supervisor.list()).map(describe) }),
  ),
  pipelineRoute("GET /", { summary: "Read a pipeline", reply: PipelineReply }, async (pipeline) => describe(pipeline)),
  pipelineRoute(
    "PUT /",
    { summary: "Replace a stopped pipeline's definition", reply: PipelineReply, body: definitionBody },
    async (pipeline, { body }) => {
      await edit(pipeline, body);
      return describe(pipeline);
    },
  ),
  pipelineRoute(
    "DELETE /",
    { summary: "Stop a pipeline and remove all that it made, except rows", status: 204, query: ForceQuery },
    (pipeline, { query }) => remove(pipeline, query.force ?? false),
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
  pipelineRoute("GET /tables", { summary: "Each table's progress", reply: TablesReply }, async (pipeline) => ({
    items: (await progressOf(pipeline)).tables,
  })),
  pipelineRoute(
    "POST /resync",
    { summary: "Copy tables again", reply: ResyncReply, status: 202, query: ForceQuery, body: { schema: ResyncBody } },
    (pipeline, { body, query }) => resync(pipeline, body.tables ?? null, query.force),
  ),
];

/** Ignores `status`, so that a client can read a pipeline, change it and send it back. */
function parseWithoutStatus(json: unknown): PipelineDefinition {
  if (typeof json === "object" && json !== null) Reflect.deleteProperty(json, "status");
  return parseDefinition(json);
}
