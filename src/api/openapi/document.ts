import type { JsonSchema } from "effect/JsonSchema";
import * as Schema from "effect/Schema";
import { PipelineSchema } from "../../config/definition/schema.ts";
import { PACKAGE_VERSION } from "../../lib/package.ts";
import { JobReply } from "../../protocol/jobs.ts";
import { ProblemReply } from "../../protocol/problem.ts";
import type { Route } from "../route.ts";

const JSON_TYPE = "application/json";
const DEFINITION = { $ref: "#/components/schemas/PipelineDefinition" };

const PREFER = {
  name: "Prefer",
  in: "header",
  description: "Answer at once with a job, whose address is in Location.",
  schema: { type: "string", enum: ["respond-async"] },
};

const IF_MATCH = {
  name: "If-Match",
  in: "header",
  description: "The ETag from reading the pipeline. The reply is 412 if its definition was edited since.",
  schema: { type: "string" },
};

/** Builds the OpenAPI 3.1 document from the routes' own schemas. */
export function openApiDocument(routes: readonly Route[]): object {
  const schemas = new Components();
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes) (paths[route.path] ??= {})[route.method.toLowerCase()] = operation(route, schemas);
  const problem = { "application/problem+json": { schema: schemas.ofReply(ProblemReply) } };
  return {
    openapi: "3.1.0",
    info: { title: "SyncFlow", version: PACKAGE_VERSION },
    servers: [{ url: "/" }],
    paths,
    components: {
      schemas: schemas.all(),
      responses: { Problem: { description: "What went wrong, with a stable code and a fix", content: problem } },
      securitySchemes: {
        token: {
          type: "http",
          scheme: "bearer",
          description: "http.token, where it is set. Metrics and statuses also take http.monitor-token",
        },
      },
    },
  };
}

function operation(route: Route, schemas: Components): object {
  const { method, path, summary, query, body, job } = route;
  const json = (schema: JsonSchema): object => ({ [JSON_TYPE]: { schema } });
  const pathParameters = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => name);
  const bodySchema = body && (body.schema === PipelineSchema ? DEFINITION : schemas.ofRequest(body.schema));
  return {
    operationId: operationId(method, path),
    summary,
    security: /^\/(api\/|metrics$)/.test(path) ? [{ token: [] }, {}] : [],
    parameters: [
      ...pathParameters.map((name) => ({ name, in: "path", required: true, schema: { type: "string" } })),
      ...(query ? queryParameters(schemas.ofRequest(query)) : []),
      ...(job ? [PREFER] : []),
      ...(route.conditional ? [IF_MATCH] : []),
    ],
    requestBody: bodySchema && {
      required: "required" in bodySchema || bodySchema === DEFINITION,
      content: json(bodySchema),
    },
    responses: {
      [route.status ?? 200]: { description: "Done", content: replyContent(route, schemas) },
      ...(job && { 202: { description: "Begun as a job", content: json(schemas.ofReply(JobReply)) } }),
      default: { $ref: "#/components/responses/Problem" },
    },
  };
}

function replyContent({ status, reply, mediaType = JSON_TYPE }: Route, schemas: Components): object | undefined {
  if (status === 204) return undefined;
  const schema = reply && schemas.ofReply(reply);
  if (mediaType === JSON_TYPE) return { [mediaType]: { schema: schema ?? { type: "object" } } };
  // OpenAPI 3.1 has no keyword for the items of a stream, so an extension holds their schema.
  return { [mediaType]: { schema: { type: "string" }, "x-itemSchema": schema } };
}

function queryParameters(schema: JsonSchema): object[] {
  const { properties = {}, required = [] } = schema as { properties?: Record<string, JsonSchema>; required?: string[] };
  return Object.entries(properties).map(([name, field]) => ({
    name,
    in: "query",
    required: required.includes(name),
    schema: field,
  }));
}

/** `POST /api/pipelines/{id}/capture/start` becomes `postPipelinesByIdCaptureStart`. */
function operationId(method: string, path: string): string {
  const words = path
    .replace(/^\/api/, "")
    .replaceAll("{", "by-")
    .match(/[a-z]+/gi);
  return method.toLowerCase() + (words ?? []).map((word) => word[0]!.toUpperCase() + word.slice(1)).join("");
}

/** Converts schemas to JSON Schema, and collects the named schemas that they refer to. */
class Components {
  readonly #named: Record<string, JsonSchema> = {};

  ofRequest(schema: Schema.Constraint): JsonSchema {
    return this.#convert(schema, "error");
  }

  /** Unknown fields are allowed, because a later version may add some to a reply. */
  ofReply(schema: Schema.Constraint): JsonSchema {
    return this.#convert(schema, "ignore");
  }

  all(): Record<string, JsonSchema> {
    const definition = this.ofRequest(PipelineSchema);
    const properties = { ...(definition.properties as object), ...(this.#named["Pipeline"]?.properties as object) };
    return {
      ...this.#named,
      PipelineDefinition: definition,
      Pipeline: { type: "object", properties, required: [...(definition.required as string[]), "status"] },
    };
  }

  #convert(given: Schema.Constraint, onExcessProperty: "error" | "ignore"): JsonSchema {
    const text = JSON.stringify(Schema.toJsonSchemaDocument(given, { onExcessProperty }));
    const relinked = text.replaceAll('"#/$defs/', '"#/components/schemas/');
    const { schema, definitions } = JSON.parse(relinked) as { schema: JsonSchema; definitions: object };
    Object.assign(this.#named, definitions);
    return schema;
  }
}
