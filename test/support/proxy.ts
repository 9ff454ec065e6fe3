import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { cleanUp } from "./cleanup.ts";

export type Proxy = Awaited<ReturnType<typeof startProxy>>;

/** A TCP proxy to one of the test's servers, which simulates network faults. `url` reaches the server through it. */
export async function startProxy(serverUrl: string) {
  const target = new URL(serverUrl);
  const links = new Set<{ ends: readonly [Socket, Socket]; silent: boolean }>();
  let holding = false;
  let passed = 0;
  let roundTrips = 0;
  let bytesPerSecond = Infinity;

  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: target.hostname, port: Number(target.port), noDelay: true });
    const link = { ends: [client, server] as const, silent: holding };
    links.add(link);
    let asked = false;
    client.on("data", () => (asked = true));
    server.on("data", () => ((roundTrips += Number(asked)), (asked = false)));
    for (const [from, to] of [link.ends, [server, client] as const]) {
      from.on("data", (bytes) => {
        if (link.silent) return;
        const delayMs = (1000 * bytes.length) / bytesPerSecond;
        if (delayMs > 0) setTimeout(() => to.write(bytes, () => from.resume()), delayMs);
        if (delayMs > 0 || !to.write(bytes)) from.pause();
      });
      from.on("data", (bytes) => (passed += bytes.length));
      to.on("drain", () => from.resume());
      from.on("error", () => {});
      // On a silent link, neither end learns that the other has gone.
      from.on("close", () => {
        if (!link.silent) to.destroySoon();
        if (to.destroyed) links.delete(link);
      });
    }
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const { port } = listener.address() as AddressInfo;

  function sever() {
    for (const { ends } of links) for (const end of ends) end.destroy();
  }
  function silence() {
    for (const link of links) link.silent = true;
  }
  cleanUp(() => (listener.close(), sever()));

  return {
    url: Object.assign(new URL(serverUrl), { hostname: "127.0.0.1", port: String(port) }).href,
    /** How many bytes it has received, from both ends. */
    bytes: () => passed,
    /** How often the server has answered, on all connections. */
    roundTrips: () => roundTrips,
    /** Slows each direction of each connection to this rate. */
    limit: (rate: number) => void (bytesPerSecond = rate),
    /** Breaks the open connections, at both ends. */
    sever,
    /** The open connections stay open and never carry another byte. New ones work. */
    silence,
    /** Like `silence`, but new connections are silent too, until `release`. */
    hold: () => ((holding = true), silence()),
    release: () => void (holding = false),
    /** SyncFlow's end is closed, and the server is never told: it keeps its sessions, slots and locks. */
    strand: () => {
      silence();
      for (const { ends } of links) ends[0].destroy();
    },
  };
}
