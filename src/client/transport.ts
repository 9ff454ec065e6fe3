import type { Agent, IncomingMessage } from "node:http";
import type { Method } from "../protocol/http.ts";

export interface Outgoing {
  readonly method: Method;
  readonly headers: Record<string, string>;
  readonly body: string | undefined;
  readonly signal: AbortSignal;
}

export interface Incoming {
  readonly status: number;
  header(name: string): string | null;
  /** The next part of the body. */
  read(): Promise<{ readonly value?: Uint8Array | undefined }>;
}

export type Transport = (url: string, request: Outgoing) => Promise<Incoming>;

/** A socket that has been idle for longer may have been dropped on the way without a word. */
const IDLE_MS = 5000;

/** In Node this is node:http, because there `fetch` gives up on any call after five minutes and refuses some ports. */
export function transportFor(url: string, ownFetch?: typeof fetch): Transport {
  // Unlike an import, this needs nothing of a browser's bundler.
  const http = ownFetch ? undefined : globalThis.process?.getBuiltinModule?.(/^https:/i.test(url) ? "https" : "http");
  return http ? overNode(http as typeof import("node:http")) : overFetch(ownFetch);
}

function overFetch(ownFetch?: typeof fetch): Transport {
  return async (url, request) => {
    const uncached = { ...request, cache: "no-store" as const };
    const { status, headers, body } = await (ownFetch ?? fetch)(url, uncached);
    const reader = body?.getReader();
    return { status, header: (name) => headers.get(name), read: async () => (await reader?.read()) ?? {} };
  };
}

function overNode(http: typeof import("node:http")): Transport {
  const kept = new http.Agent({ keepAlive: true, timeout: IDLE_MS });
  const send = (url: string, request: Outgoing, agent: Agent | false): Promise<IncomingMessage> =>
    new Promise((resolve, reject) => {
      const { body, ...options } = request;
      let answered = false;
      const sent = http.request(url, { ...options, agent }, resolve).once("response", () => (answered = true));
      sent.on("error", (error) => {
        if (sent.reusedSocket && !answered && !request.signal.aborted) resolve(send(url, request, false));
        else reject(error);
      });
      sent.end(body);
    });
  return async (url, request) => {
    // The server may close a kept socket just as it is used, and only a read can safely be sent again.
    const response = await send(url, request, request.method === "GET" && kept);
    const parts: AsyncIterator<Uint8Array, undefined> = response[Symbol.asyncIterator]();
    return {
      status: response.statusCode ?? 0,
      header: (name) => response.headers[name]?.toString() ?? null,
      read: () => parts.next(),
    };
  };
}
