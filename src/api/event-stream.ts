import type { Context } from "hono";
import { streamSSE, type SSEMessage } from "hono/streaming";

export const EVENT_STREAM = "text/event-stream";

const KEEP_ALIVE_MS = 15_000;

/** Server-sent events, until they end or the client leaves, which aborts the signal. */
export function eventStream(http: Context, events: (left: AbortSignal) => AsyncIterable<SSEMessage>): Response {
  // Or nginx would hold the events back.
  http.header("X-Accel-Buffering", "no");
  return streamSSE(http, async (stream) => {
    const left = new AbortController();
    stream.onAbort(() => left.abort());
    const keepAlive = setInterval(() => void stream.write(":\n\n"), KEEP_ALIVE_MS);
    try {
      for await (const event of events(left.signal)) await stream.writeSSE(event);
    } catch {
      // The pipeline or the control database has gone. The client reconnects, and is then told which.
    } finally {
      clearInterval(keepAlive);
    }
  });
}
