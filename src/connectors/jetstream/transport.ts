// This replaces three methods of the library's transport, which is not a public API. So package.json allows only patch
// releases of @nats-io/transport-node.
//
// - `close` is needed for correctness. With a silent server, the library leaves the socket of a timed-out handshake
//   open, and waits until all output is written. Either would keep the process from exiting.
// - `dial` is needed for speed. See whole-messages.ts.
// - `send` is needed for memory. The library copies all output into a new buffer, which would wait to be collected.
import { once } from "node:events";
import { createConnection, type Socket } from "node:net";
import type { NatsConnection, NodeConnectionOptions } from "@nats-io/transport-node";
import { NatsConnectionImpl, setTransportFactory } from "@nats-io/transport-node/lib/nats-base-client.js";
import { nodeResolveHost, NodeTransport } from "@nats-io/transport-node/lib/node_transport.js";
import { free } from "../../lib/free.ts";
import { WholeMessages } from "./whole-messages.ts";

/** How long `close` waits for unsent output before it destroys the socket. */
const CLOSE_TIMEOUT_MS = 200;
/** All sockets read into this one buffer, so that a read allocates nothing. A TLS socket does not use it. */
const READ_BUFFER = Buffer.allocUnsafeSlow(256 * 1024);

class SocketTransport extends NodeTransport {
  private closeRequested = false;

  override async dial(server: { hostname: string; port: number }): Promise<Socket> {
    const messages = new WholeMessages((bytes) => socket.emit("data", bytes));
    const callback = (length: number): boolean => {
      messages.add(READ_BUFFER.subarray(0, length));
      return true;
    };
    const socket: Socket = createConnection({
      host: server.hostname,
      port: server.port,
      noDelay: true,
      onread: { buffer: READ_BUFFER, callback },
    });
    await once(socket, "connect");
    if (!this.closeRequested) return socket;
    socket.destroy();
    throw new Error("the connection was established after its timeout");
  }

  override send(output: Uint8Array): void {
    // A failed write shows as a closed connection.
    this["_send"](output).then(
      () => free(output),
      () => {},
    );
  }

  override async close(error?: Error): Promise<void> {
    this.closeRequested = true;
    const socket = this.socket as Socket | undefined;
    const timer = setTimeout(() => socket?.destroy(), CLOSE_TIMEOUT_MS);
    await super.close(error);
    clearTimeout(timer);
    socket?.destroy();
  }
}

/** The library's `connect`, with the transport above. */
export function connect(options: NodeConnectionOptions): Promise<NatsConnection> {
  setTransportFactory({ factory: () => new SocketTransport(), dnsResolveFn: nodeResolveHost });
  return NatsConnectionImpl.connect(options);
}
