import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type RequestListener } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { cleanUp } from "./cleanup.ts";
import { parseExactly } from "./debezium.ts";

export interface Post {
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
  readonly events: ReturnType<typeof parseExactly>[];
  readonly at: number;
}

type Answer = number | { status: number; headers?: Record<string, string>; body?: string };

/** A webhook's receiver on loopback, until the test ends. Set `answer` to make it reject requests. */
export async function startReceiver(certificate?: { key: Buffer; cert: Buffer }) {
  const receiver = {
    url: "",
    connections: 0,
    offered: [] as Post[],
    /** The accepted events in order of arrival, including duplicates. */
    accepted: [] as Post["events"],
    answer: (() => 204) as (post: Post) => Answer | Promise<Answer>,
    /** The accepted events, deduplicated by id. */
    distinct: () => [...new Map(receiver.accepted.map((event) => [event.id, event])).values()],
  };
  const listener: RequestListener = (request, response) => {
    if (request.method !== "POST") return void response.writeHead(405).end();
    const handle = async () => {
      const body = await buffer(request);
      const { events } = parseExactly(body.toString());
      const post = { url: request.url!, headers: request.headers, body, events, at: Date.now() };
      receiver.offered.push(post);
      const answer = await receiver.answer(post);
      const reply = typeof answer === "number" ? { status: answer } : answer;
      if (reply.status < 300) receiver.accepted.push(...events);
      response.writeHead(reply.status, reply.headers).end(reply.body);
    };
    handle().catch(() => response.destroy());
  };
  const server = certificate ? https.createServer(certificate, listener) : createServer(listener);
  server.on("connection", () => receiver.connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => (server.close(), server.closeAllConnections()));
  receiver.url = `${certificate ? "https" : "http"}://127.0.0.1:${(server.address() as AddressInfo).port}/in`;
  return receiver;
}
