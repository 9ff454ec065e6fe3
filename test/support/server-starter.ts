import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { cleanUp, temporaryFolder } from "./cleanup.ts";
import { launchKafka } from "./kafka-broker.ts";
import { LEAN_JVM } from "./maven.ts";
import { type Flavor, startMysql } from "./mysql-servers.ts";

export type SharedKind = Flavor | "kafka";

async function start(kind: SharedKind): Promise<string> {
  if (kind !== "kafka") return (await startMysql(kind)).url;
  const server = await launchKafka(await temporaryFolder(), { jvm: [...LEAN_JVM, "-Xmx768m"] });
  cleanUp(() => server.stop());
  return server.url;
}

/** Tests run in several processes, so they ask this listener for a shared server. The first request starts it. */
export async function startServerStarter(): Promise<string> {
  const secret = randomBytes(16).toString("hex");
  const urls = new Map<string, Promise<string>>();
  const listener = createServer((request, response) => {
    const [, given, kind = ""] = (request.url ?? "").split("/");
    if (given !== secret) return void response.writeHead(404).end();
    if (!urls.has(kind)) urls.set(kind, start(kind as SharedKind));
    // A worker may ask again just as an idle connection times out, so none is kept.
    response.setHeader("connection", "close");
    urls.get(kind)!.then(
      (url) => response.end(url),
      (error) => response.writeHead(500).end(String(error)),
    );
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => (listener.close(), listener.closeAllConnections()));
  return `http://127.0.0.1:${(listener.address() as AddressInfo).port}/${secret}`;
}
