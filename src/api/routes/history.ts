import * as Schema from "effect/Schema";
import { streamSSE } from "hono/streaming";
import { follow, history } from "../../runtime/pipeline/history.ts";
import { pipelineRoute, type Route } from "../route.ts";
import { DEFAULT_LIMIT, PAGING } from "./paging.ts";

const KEEP_ALIVE_MS = 15_000;

export const historyRoutes: readonly Route[] = [
  pipelineRoute(
    { method: "GET", path: "/history", summary: "The stored events, oldest first", query: Schema.Struct(PAGING) },
    async (pipeline, { query }) => ({ items: await history(pipeline, query.after ?? 0, query.limit ?? DEFAULT_LIMIT) }),
  ),
  pipelineRoute(
    { method: "GET", path: "/inspect", summary: "The latest event and each new one, as server-sent events" },
    async (pipeline, { http }) => {
      const lastSeen = /^\d+$/.exec(http.req.header("Last-Event-ID") ?? "")?.[0];
      return streamSSE(http, async (stream) => {
        const left = new AbortController();
        stream.onAbort(() => left.abort());
        const keepAlive = setInterval(() => void stream.write(":\n\n"), KEEP_ALIVE_MS);
        try {
          for await (const item of follow(pipeline, lastSeen ? Number(lastSeen) : undefined, left.signal))
            await stream.writeSSE({ id: String(item.sequence), data: JSON.stringify(item) });
        } catch {
          // The pipeline or the control database has gone. The client reconnects, and is then told which.
        } finally {
          clearInterval(keepAlive);
        }
      });
    },
  ),
];
