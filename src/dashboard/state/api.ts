import { Failure } from "../../client/failure.ts";
import { type CallOptions, type Method, requestHeaders, withQuery } from "../../client/request.ts";
import type { PipelineReply } from "../../protocol/pipelines.ts";
import type { ProblemReply } from "../../protocol/problem.ts";
import { store } from "./store.ts";

export async function call<Reply>(method: Method, path: string, options?: CallOptions): Promise<Reply> {
  const response = await request(method, path, options);
  return (response.status === 204 ? undefined : await response.json()) as Reply;
}

/** A pipeline's definition, with the ETag that an edit of it sends back. */
export interface Versioned {
  readonly definition: PipelineReply;
  readonly etag: string | null;
}

export async function callForDefinition(method: Method, path: string, options?: CallOptions): Promise<Versioned> {
  const response = await request(method, path, options);
  return { definition: (await response.json()) as PipelineReply, etag: response.headers.get("etag") };
}

/** Sends the stored token, and shows the token page if the API does not accept it. */
export async function request(method: Method, path: string, options: CallOptions = {}): Promise<Response> {
  const response = await fetch(withQuery(path, options.query), {
    method,
    signal: options.signal,
    cache: "no-store",
    body: JSON.stringify(options.body),
    headers: requestHeaders(options, store.getSnapshot().context.token),
  });
  options.onHeaders?.((name) => response.headers.get(name) ?? undefined);
  if (response.ok) return response;
  if (response.status === 401) store.trigger.locked();
  const { code, detail, fix, findings } = (await response.json()) as ProblemReply;
  throw new Failure({ code, message: detail, fix }, response.status, findings);
}

/** An error that is not a Failure came from the network, or from parsing a proxy's own error page. */
export function toFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  const fix = "Check that it is running, and try again.";
  return new Failure({ code: "api.unreachable", message: "SyncFlow did not answer.", fix });
}
