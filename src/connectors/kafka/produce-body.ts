// This is needed for speed. The library copies each request into a new buffer, which for a Produce request is megabytes.
// So it gets such a request without a body, and the body is added at the socket. That relies on the library writing each
// request in one piece, so package.json allows only its patch releases.
import type { Socket } from "node:net";

const PRODUCE = 0;
const LENGTH_BYTES = 4;

const queues = new WeakMap<Socket, Buffer[][]>();

/** `parts` become the body of the next Produce request on this socket. They must not change until it is answered. */
export function addProduceBody(socket: Socket, parts: Buffer[]): void {
  if (!queues.has(socket)) queues.set(socket, interceptRequests(socket));
  queues.get(socket)!.push(parts);
}

function interceptRequests(socket: Socket): Buffer[][] {
  const bodies: Buffer[][] = [];
  const write = socket.write.bind(socket);
  socket.write = (request: Buffer): boolean => {
    if (request.readInt16BE(LENGTH_BYTES) !== PRODUCE) return write(request);
    const parts = [request, ...bodies.shift()!];
    request.writeInt32BE(parts.reduce((sum, { length }) => sum + length, -LENGTH_BYTES));
    socket.cork();
    for (const part of parts) write(part);
    socket.uncork();
    return !socket.writableNeedDrain;
  };
  return bodies;
}
