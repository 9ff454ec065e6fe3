import type * as Schema from "effect/Schema";
import type { Context } from "hono";
import { decodeInput } from "../config/input/decode.ts";
import { InputError } from "../domain/input-error.ts";
import type { Endpoint } from "../protocol/http.ts";
import type { Pipeline } from "../runtime/pipeline/pipeline.ts";
import type { Service } from "../runtime/service.ts";
import { readJson } from "./body.ts";

interface Call<Query, Body> {
  readonly service: Service;
  readonly http: Context;
  readonly query: Query;
  readonly body: Body;
}

/** What the OpenAPI document says of a route. The same schemas validate its requests. */
interface Description<Query, Body> {
  readonly summary: string;
  /** The status of a successful reply. The default is 200. */
  readonly status?: 201 | 202 | 204;
  /** The schema of the reply's body, or of each event in a stream. */
  readonly reply?: Schema.Constraint;
  /** The default is JSON. */
  readonly mediaType?: string;
  /** The route replies at once with a job if the request has `Prefer: respond-async`. */
  readonly job?: true;
  /** The route answers 412 if the request's `If-Match` is not the ETag of the pipeline's definition. */
  readonly conditional?: true;
  readonly query?: Schema.ConstraintDecoder<Query>;
  /** `parse` is used in place of the schema if the body has rules that the schema cannot express. */
  readonly body?: { readonly schema: Schema.ConstraintDecoder<Body>; readonly parse?: (json: unknown) => Body };
}

export interface Route extends Description<unknown, unknown> {
  readonly method: string;
  readonly path: string;
  answer(service: Service, http: Context): Promise<Response>;
}

/** `handle` returns the reply's body, or a whole Response. */
export function route<Query = unknown, Body = undefined>(
  endpoint: Endpoint,
  description: Description<Query, Body>,
  handle: (call: Call<Query, Body>) => Promise<object | void>,
): Route {
  const [method, path] = endpoint.split(" ") as [string, string];
  return {
    ...description,
    method,
    path,
    async answer(service, http) {
      const query = queryOf(http, description.query) as Query;
      const body = (description.body && (await bodyOf(http, description.body))) as Body;
      const reply = await handle({ service, http, query, body });
      if (reply instanceof Response) return reply;
      return description.status === 204 ? http.body(null, 204) : http.json(reply ?? {}, description.status ?? 200);
    },
  };
}

/** The endpoint's path is relative to `/api/pipelines/{id}`, and `/` stands for the pipeline itself. */
export function pipelineRoute<Query = unknown, Body = undefined>(
  endpoint: Endpoint,
  description: Description<Query, Body>,
  handle: (pipeline: Pipeline, call: Call<Query, Body>) => Promise<object | void>,
): Route {
  const absolute = endpoint.replace(" /", " /api/pipelines/{id}/").replace(/\/$/, "") as Endpoint;
  return route(absolute, description, async (call) =>
    handle(await call.service.supervisor.find(call.http.req.param("id") ?? ""), call),
  );
}

/** An empty parameter counts as absent. A repeated one becomes a list, which every schema refuses. */
function queryOf<Query>(http: Context, schema?: Schema.ConstraintDecoder<Query>): Query | undefined {
  const given = Object.entries(http.req.queries()).filter(([, values]) => values.join("") !== "");
  const query = Object.fromEntries(given.map(([name, values]) => [name, values.length === 1 ? values[0] : values]));
  if (schema) return decodeInput(schema, query, "http.bad-query");
  if (given.length === 0) return undefined;
  const issue = { message: "is not a known parameter", fix: "Leave it out: this route takes none." };
  const issues = given.map(([name]) => ({ path: [name], ...issue }));
  throw new InputError("http.bad-query", issues);
}

async function bodyOf<Body>(http: Context, body: NonNullable<Description<unknown, Body>["body"]>): Promise<Body> {
  const json = await readJson(http.req.raw);
  return body.parse ? body.parse(json) : decodeInput(body.schema, json, "http.bad-body");
}
