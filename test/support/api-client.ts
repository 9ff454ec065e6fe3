import { expect } from "vitest";
import { until } from "./until.ts";

type Send = (
  path: string,
  init: Omit<RequestInit, "headers"> & { headers?: Record<string, string> },
) => Response | Promise<Response>;

export type ApiClient = ReturnType<typeof apiClient>;

/** `send` is called for each request, so the client still works after the service restarts on another port. */
export function apiClient(send: Send) {
  /** A text or byte body is sent as it is, anything else as JSON. */
  async function request(method: string, path: string, body?: unknown, headers: Record<string, string> = {}) {
    const raw = body === undefined || typeof body === "string" || body instanceof Uint8Array;
    const response = await send(path, { method, headers, body: raw ? body : JSON.stringify(body) });
    const text = await response.text();
    return { status: response.status, headers: response.headers, body: text ? JSON.parse(text) : undefined };
  }

  /** Asserts the reply's status, and gives its body. */
  async function call(method: string, path: string, body?: unknown, status = 200) {
    const reply = await request(method, path, body);
    expect(reply.status, `${method} ${path} gave ${JSON.stringify(reply.body)}`).toBe(status);
    return reply.body;
  }

  function pipeline(id: string) {
    const path = `/api/pipelines/${id}`;
    const status = () => call("GET", `${path}/capture/status`);
    const items = async (route: string) => (await call("GET", path + route)).items;
    return {
      id,
      path,
      status,
      items,
      call: (method: string, route = "", body?: unknown, expected = 200) => call(method, path + route, body, expected),
      command: (word: string, expected = 200) => call("POST", `${path}/capture/${word}`, undefined, expected),
      catchUp: (timeout = "90s") => call("POST", `${path}/catch-up?timeout=${timeout}`),
      eventTypes: async () => (await items("/history")).map((item) => item.type),
      /** The code and message of each error that has interrupted a run. */
      interruptions: async () =>
        (await items("/history"))
          .filter(({ type }) => type === "INTERRUPTED")
          .map(({ error }) => `${error.code}: ${error.message}`),
      /** Waits until the status has these fields. */
      reaches: (fields: object) =>
        until(JSON.stringify(fields), async () => {
          const now = await status();
          expect(now).toMatchObject(fields);
          return now;
        }),
    };
  }

  async function create(definition: { id: string; [field: string]: unknown }) {
    await call("POST", "/api/pipelines", definition, 201);
    return pipeline(definition.id);
  }

  return { send, request, call, pipeline, create };
}
