import { createParser } from "eventsource-parser";
import type { ErrorCode } from "../domain/error-catalogue.ts";
import type { Problem } from "../domain/errors.ts";
import type { Endpoint, Method } from "../protocol/http.ts";
import type { ProblemReply } from "../protocol/problem.ts";
import { fillPath, parseAddress, type PathValues, type Query } from "./address.ts";
import { Failure } from "./failure.ts";
import { type Incoming, type Transport, transportFor } from "./transport.ts";

const READ_TIMEOUT_MS = 60_000;

export interface ClientOptions {
  /** The service's address, such as `http://127.0.0.1:8080`. */
  readonly url: string;
  /** The service's `http.token`. */
  readonly token?: string | undefined;
  /** How long a read may stay silent. Commands have no limit, because they wait on databases. */
  readonly timeoutMs?: number | undefined;
  /** Sends the requests in place of the built-in means, as for a proxy or a private certificate authority. */
  readonly fetch?: typeof fetch | undefined;
}

/** What the CLI and the dashboard do in their own way. */
export interface Habits {
  /** Is asked before each request, in place of the option. */
  readonly token?: () => string | null | undefined;
  /** Hears of each 401. If it resolves to true, the request is sent again. */
  readonly onUnauthorized?: (failure: Failure, refused: string | null | undefined) => Promise<boolean>;
  readonly fixes?: Readonly<Partial<Record<ErrorCode, string>>>;
}

export interface Call {
  readonly path?: PathValues;
  readonly query?: Query;
  /** Sent as JSON. */
  readonly body?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
  readonly signal?: AbortSignal | undefined;
  /** How long the reply may stay silent, unless the client has its own `timeoutMs`. */
  readonly silenceMs?: number;
}

interface Reply extends Omit<Incoming, "read"> {
  /** The body as text. It must be iterated, because its end frees the request. */
  readonly parts: AsyncIterable<string>;
}

/** Sends requests. Every error reply and every network error is thrown as a Failure, and an abort as its reason. */
export class Connection {
  readonly url: string;
  readonly #transport: Transport;
  readonly #timeoutMs: number | undefined;
  readonly #habits: Habits;

  constructor(options: ClientOptions, habits: Habits = {}) {
    const { url, token } = parseAddress(options.url, options.token);
    this.url = url;
    this.#transport = transportFor(url, options.fetch);
    this.#timeoutMs = options.timeoutMs;
    this.#habits = { token: () => token, ...habits };
  }

  async json<Body>(endpoint: Endpoint, call: Call): Promise<Pick<Reply, "header"> & { readonly body: Body }> {
    const reply = await this.#accepted(endpoint, call);
    const text = await textOf(reply);
    return { ...reply, body: (reply.status === 204 ? undefined : this.#parse(text, reply.status)) as Body };
  }

  async text(endpoint: Endpoint, call: Call): Promise<string> {
    const reply = await this.#accepted(endpoint, call);
    const text = await textOf(reply);
    if (!reply.header("content-type")?.startsWith("text/plain")) throw this.notSyncFlow(reply.status);
    return text;
  }

  /** The data of server-sent events. No stream of the API has an end, so one that ends is a lost connection. */
  async *events<Data>(endpoint: Endpoint, call: Call): AsyncGenerator<Data, never> {
    const { status, parts, ...reply } = await this.#accepted(endpoint, call);
    const isStream = reply.header("content-type")?.startsWith("text/event-stream");
    const received: string[] = [];
    const parser = createParser({ onEvent: ({ data }) => received.push(data) });
    for await (const part of parts) {
      if (!isStream) break;
      parser.feed(part);
      for (const data of received.splice(0)) {
        yield this.#parse(data, status) as Data;
        call.signal?.throwIfAborted();
      }
    }
    throw isStream ? this.#unreachable("the stream ended") : this.notSyncFlow(status);
  }

  async #accepted(endpoint: Endpoint, call: Call): Promise<Reply> {
    for (;;) {
      const token = this.#habits.token?.();
      const reply = await this.#send(endpoint, call, token);
      const { status } = reply;
      if (status < 300) return reply;
      const { code, detail, fix = "", ...lists }: Partial<ProblemReply> = this.#parse(await textOf(reply), status);
      if (typeof code !== "string" || detail === undefined) throw this.notSyncFlow(status);
      const failure = this.#failure({ code, message: detail, fix }, status, lists);
      if (status !== 401 || !(await this.#habits.onUnauthorized?.(failure, token))) throw failure;
    }
  }

  async #send(endpoint: Endpoint, call: Call, token: string | null | undefined): Promise<Reply> {
    const { body, signal } = call;
    const [method, path] = endpoint.split(" ") as [Method, string];
    const url = this.url + fillPath(path, call.path, call.query);
    const headers = {
      ...call.headers,
      ...(token && { authorization: `Bearer ${token}` }),
      ...(body !== undefined && { "content-type": "application/json" }),
    };
    const ended = new AbortController();
    const request = { method, headers, body: JSON.stringify(body), signal: ended.signal };
    const silenceMs = method === "GET" ? (this.#timeoutMs ?? call.silenceMs ?? READ_TIMEOUT_MS) : Infinity;
    const end = (): void => ended.abort();

    // The clock runs only while the server is awaited, so a slow consumer is never taken for a silent server.
    const awaited = async <Value>(step: () => Promise<Value>): Promise<Value> => {
      signal?.throwIfAborted();
      const timer = silenceMs < 2 ** 31 ? setTimeout(end, silenceMs) : undefined;
      // Node 20 never frees what AbortSignal.any hangs on a signal that lives long, as a follower's does.
      signal?.addEventListener("abort", end);
      try {
        return await step();
      } catch (error) {
        signal?.throwIfAborted();
        throw this.#unreachable(ended.signal.aborted ? `silent for ${silenceMs / 1000}s` : causeOf(error));
      } finally {
        clearTimeout(timer);
        signal?.removeEventListener("abort", end);
      }
    };
    const incoming = await awaited(() => this.#transport(url, request));
    async function* parts(): AsyncGenerator<string> {
      const decoder = new TextDecoder();
      let whole = false;
      try {
        while (!whole) {
          const { value } = await awaited(() => incoming.read());
          whole = value === undefined;
          yield decoder.decode(value, { stream: !whole });
        }
      } finally {
        if (!whole) end();
      }
    }
    return { ...incoming, parts: parts() };
  }

  #parse(text: string, status: number): object {
    try {
      const value: unknown = JSON.parse(text);
      if (typeof value === "object" && value !== null) return value;
    } catch {
      // The error below says more than the parser's, and quotes nothing.
    }
    throw this.notSyncFlow(status);
  }

  #unreachable(cause: string): Failure {
    const fix = "Check that SyncFlow is running, and the client's url.";
    return this.#failure({ code: "api.unreachable", message: `no answer from ${this.url} (${cause})`, fix });
  }

  notSyncFlow(status: number): Failure {
    const message = `the reply from ${this.url} (HTTP ${status}) is not SyncFlow's`;
    const fix = "Check the client's url, and any proxy in between.";
    return this.#failure({ code: "api.not-syncflow", message, fix }, status);
  }

  #failure(problem: Problem, status?: number, { findings, issues }: Partial<ProblemReply> = {}): Failure {
    return new Failure(
      { ...problem, fix: this.#habits.fixes?.[problem.code] ?? problem.fix },
      status,
      findings,
      issues,
    );
  }
}

async function textOf({ parts }: Reply): Promise<string> {
  let text = "";
  for await (const part of parts) text += part;
  return text;
}

/** Node's error has no message if it has tried several addresses, and `fetch` keeps its reason in `cause`. */
function causeOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause instanceof Error ? causeOf(error.cause) : error.message.trim() || "connection refused";
}
