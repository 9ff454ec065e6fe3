import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { cleanUp } from "../test/support/cleanup.ts";

/** Gives a URL that reaches the same server with this much added to each round trip. It does not limit the rate. */
export async function startRelay(serverUrl: string, roundTripMs: number): Promise<string> {
  const url = new URL(serverUrl);
  const target = { host: url.hostname, port: Number(url.port), noDelay: true };
  const sockets = new Set<Socket>();
  const later = (act: () => unknown): unknown => (roundTripMs > 0 ? setTimeout(act, roundTripMs / 2) : act());
  function pass(from: Socket, to: Socket): void {
    sockets.add(from);
    from.on("data", (bytes) => later(() => to.write(bytes)));
    from.on("close", () => sockets.delete(from) && later(() => to.end()));
    from.on("error", () => {});
  }
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect(target);
    pass(client, server);
    pass(server, client);
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => {
    listener.close();
    for (const socket of sockets) socket.destroy();
  });
  return Object.assign(url, { hostname: "127.0.0.1", port: String((listener.address() as AddressInfo).port) }).href;
}
