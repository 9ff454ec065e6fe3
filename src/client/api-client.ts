import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { formatDuration } from "../lib/units.ts";
import type { Items } from "../protocol/items.ts";
import type { ProblemReply } from "../protocol/problem.ts";
import { Failure } from "./failure.ts";
import { type CallOptions, type Method, type Query, requestHeaders, withQuery } from "./request.ts";

const PAGE_SIZE = 500;
// Only a GET has a timeout, because commands wait on databases and may rightly take long.
const READ_TIMEOUT_MS = 60_000;

// The server's fixes for these codes are meant for someone who writes HTTP requests, so a CLI user gets these instead.
const CLIENT_FIXES: Readonly<Record<string, string>> = {
  "http.unauthorized": "Set SYNCFLOW_HTTP_TOKEN to the server's http.token.",
  "http.not-found": "Give the service's address without a page's path, as in --url http://127.0.0.1:8080.",
};

/** The API's client for Node. Every error reply and every network error is thrown as a Failure. */
export class ApiClient {
  readonly url: string;
  #token: string | undefined;

  constructor(
    url: string,
    token?: string,
    /** Finds tokens to try, if none is given and the service asks for one. */
    private readonly findTokens?: () => Promise<readonly string[]>,
  ) {
    this.url = url.replace(/\/+$/, "");
    this.#token = token;
  }

  async call<Reply>(method: Method, path: string, options: CallOptions = {}): Promise<Reply> {
    for (let untried: string[] | undefined; ; this.#token = untried.shift()) {
      try {
        return await this.#callOnce<Reply>(method, path, options);
      } catch (error) {
        if (!(error instanceof Failure && error.code === "http.unauthorized")) throw error;
        untried ??= this.#token || !this.findTokens ? [] : [...(await this.findTokens())];
        if (untried.length === 0) throw error;
      }
    }
  }

  async #callOnce<Reply>(method: Method, path: string, options: CallOptions): Promise<Reply> {
    const { status, body } = await this.#send(method, path, options);
    let reply: Reply & Partial<ProblemReply>;
    try {
      reply = (JSON.parse(status === 204 ? "{}" : body) ?? {}) as typeof reply;
    } catch {
      throw this.#notSyncFlow(status);
    }
    if (status < 300) return reply;
    if (reply.code === undefined || reply.detail === undefined) throw this.#notSyncFlow(status);
    const fix = CLIENT_FIXES[reply.code] ?? reply.fix ?? "";
    throw new Failure({ code: reply.code, message: reply.detail, fix }, status, reply.findings);
  }

  /** Follows `after` from page to page, for up to `limit` items. */
  async list<Item>(
    path: string,
    cursorOf: (item: Item) => string | number,
    { limit = Infinity, ...query }: Query & { readonly limit?: number },
  ): Promise<Items<Item>> {
    const items: Item[] = [];
    while (items.length < limit) {
      const last = items.at(-1);
      const page = await this.call<Items<Item>>("GET", path, {
        query: { ...query, ...(last && { after: cursorOf(last) }), limit: Math.min(PAGE_SIZE, limit - items.length) },
      });
      if (page.items.length === 0) break;
      items.push(...page.items);
    }
    return { items };
  }

  // This uses node:http, because `fetch` gives up on any call after five minutes and refuses some ports.
  async #send(method: Method, path: string, options: CallOptions): Promise<{ status: number; body: string }> {
    const target = new URL(this.url + withQuery(path, options.query));
    const { request } = target.protocol === "https:" ? await import("node:https") : await import("node:http");
    const headers = requestHeaders(options, this.#token);
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        const sent = request(target, { method, headers, signal: options.signal, agent: false }, resolve);
        if (method === "GET")
          sent.setTimeout(READ_TIMEOUT_MS, () =>
            sent.destroy(new Error(`silent for ${formatDuration(READ_TIMEOUT_MS)}`)),
          );
        sent.on("error", reject).end(JSON.stringify(options.body));
      });
      options.onHeaders?.((name) => response.headers[name]?.toString());
      return { status: response.statusCode ?? 0, body: await text(response) };
    } catch (error) {
      options.signal?.throwIfAborted();
      const cause = error instanceof Error ? error.message.trim() || "connection refused" : String(error);
      throw new Failure({
        code: "api.unreachable",
        message: `no answer from ${this.url} (${cause})`,
        fix: "Start it with syncflow serve, or give its address with --url or SYNCFLOW_URL.",
      });
    }
  }

  #notSyncFlow(status: number): Failure {
    return new Failure({
      code: "api.not-syncflow",
      message: `the reply from ${this.url} (HTTP ${status}) is not SyncFlow's`,
      fix: "Check the address in --url or SYNCFLOW_URL, and any proxy in between.",
    });
  }
}
