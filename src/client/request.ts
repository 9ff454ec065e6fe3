// How a request is built. The CLI and the dashboard share this, so it uses nothing that only Node or a browser has.

export const PIPELINES = "/api/pipelines";

/** In the reply to a delete: what could not be removed, as percent-encoded text. */
export const LEFT_BEHIND = "syncflow-left-behind";

export type Method = "GET" | "POST" | "PUT" | "DELETE";

/** A parameter that is undefined is left out. */
export type Query = Readonly<Record<string, string | number | boolean | undefined>>;

export interface CallOptions {
  readonly query?: Query;
  /** Sent as JSON. */
  readonly body?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
  readonly signal?: AbortSignal;
  /** Is given the means to read the reply's headers. */
  readonly onHeaders?: (header: (name: string) => string | undefined) => void;
}

export function pipelinePath(id: string, rest = ""): string {
  return `${PIPELINES}/${encodeURIComponent(id)}${rest}`;
}

export function ifMatch(etag: string | null | undefined): Record<string, string> {
  return etag ? { "if-match": etag } : {};
}

export function withQuery(path: string, query: Query = {}): string {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) if (value !== undefined) parameters.set(name, String(value));
  const search = parameters.toString();
  return search ? `${path}?${search}` : path;
}

export function requestHeaders({ headers, body }: CallOptions, token?: string | null): Record<string, string> {
  return {
    ...headers,
    ...(token && { authorization: `Bearer ${token}` }),
    ...(body !== undefined && { "content-type": "application/json" }),
  };
}
