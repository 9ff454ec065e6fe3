// Keeps the rows of public.products from a plain feed, and searches their names.
// Usage: HOOK_TOKEN=… node server.js FILE PORT

import { hash, timingSafeEqual } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { type PlainRecord, Replica, type Row } from "./replica.ts";

const [file = "index.json", port = "9000"] = process.argv.slice(2);
const token = process.env["HOOK_TOKEN"];
if (!token) throw new Error("Set HOOK_TOKEN to the token that the pipeline sends.");

const products = existsSync(file)
  ? new Replica(...(JSON.parse(readFileSync(file, "utf8")) as [[string, Row][], string[]]))
  : new Replica();

/** The stale keys are stored too, since a copy goes on after a restart. */
function save(): void {
  writeFileSync(`${file}.new`, JSON.stringify([[...products.rows], [...products.stale]]), { flush: true });
  renameSync(`${file}.new`, file);
}

function search(text: string): Row[] {
  const words = text.toLowerCase().split(/\s+/);
  return [...products.rows.values()].filter(({ name }) =>
    words.every((word) => String(name).toLowerCase().includes(word)),
  );
}

function isFromFeed({ headers }: IncomingMessage): boolean {
  const digest = (text = ""): Buffer => hash("sha256", text, "buffer");
  return timingSafeEqual(digest(headers.authorization), digest(`Bearer ${token}`));
}

async function answer(request: IncomingMessage): Promise<[status: number, body?: string]> {
  const { searchParams } = new URL(request.url!, "http://localhost");
  if (request.method === "GET") return [200, JSON.stringify(search(searchParams.get("q") ?? ""))];
  if (!isFromFeed(request)) return [401];
  const { events } = (await json(request)) as { events: PlainRecord[] };
  for (const record of events) if (record.table === "public.products") products.apply(record);
  // SyncFlow moves on once it has the answer, so the rows must be on disk first.
  save();
  return [204];
}

const server = createServer((request, response) => {
  answer(request).then(
    ([status, body]) => response.writeHead(status, { "content-type": "application/json" }).end(body),
    (error: unknown) => {
      console.error(error);
      // After a 503 the records come again. A 400 would make dead letters of them.
      response.writeHead(503).end();
    },
  );
}).listen(Number(port), "127.0.0.1", () => console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}`));
