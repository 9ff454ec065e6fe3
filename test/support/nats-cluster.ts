import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { startNats } from "./nats.ts";
import { until } from "./until.ts";

const [USER, PASSWORD] = ["syncflow", "cluster-password"];

/** Three nats-servers of the test's own, which form one JetStream cluster. */
export async function startNatsCluster() {
  const ports = await freePorts(3);
  const routes = ports.map((port) => `"nats://127.0.0.1:${port}"`).join(", ");
  const servers = await Promise.all(
    ports.map((port, index) =>
      startNats({
        configuration: `server_name: "${index}"
          authorization { user: ${USER}, password: "${PASSWORD}", timeout: 10 }
          cluster { name: test, listen: "127.0.0.1:${port}", routes: [${routes}] }`,
      }),
    ),
  );
  const addresses = servers.map(({ port }) => `127.0.0.1:${port}`);

  async function streams() {
    const connection = await connect({ servers: addresses, user: USER, pass: PASSWORD });
    try {
      return await (await jetstreamManager(connection, { timeout: 2000 })).streams.list().next();
    } finally {
      await connection.close();
    }
  }

  await until("JetStream to elect a leader", streams);
  return {
    url: addresses.map((address) => `nats://${USER}:${PASSWORD}@${address}`).join(),
    streams,
    /** The server that leads the one stream, once both others hold a current copy. */
    leader: () =>
      until("a stream with three copies", async () => {
        const [{ cluster }] = await streams();
        return cluster!.replicas!.filter(({ current }) => current).length === 2 && servers[Number(cluster!.leader)];
      }),
  };
}

async function freePorts(count: number) {
  const listeners = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(listeners.map((listener) => once(listener, "listening")));
  const ports = listeners.map((listener) => (listener.address() as AddressInfo).port);
  await Promise.all(listeners.map((listener) => once(listener.close(), "close")));
  return ports;
}
