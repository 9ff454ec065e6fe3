// Reads the server's replies up to where a replication stream or a COPY begins.

import type { Connection } from "../../connection.ts";
import { ERROR, READY, type Wire } from "../../wire.ts";

type Fill = () => Promise<void>;

/** Skips messages up to and including the next one of this type. Resolves to an error that comes first. */
export async function skipTo(wire: Wire, wanted: number, fill: Fill): Promise<Error | null> {
  for (;;) {
    const failure = await peek(wire, fill);
    if (failure) return failure;
    const type = wire.bytes[wire.start];
    wire.start = wire.messageEnd();
    if (type === wanted) return null;
  }
}

/** Waits for a whole message. If it is an error, consumes it and resolves to it. */
export async function peek(wire: Wire, fill: Fill): Promise<Error | null> {
  while (wire.messageEnd() === 0) await fill();
  if (wire.bytes[wire.start] !== ERROR) return null;
  const failure = wire.error(wire.messageEnd());
  wire.start = wire.messageEnd();
  return failure;
}

/** Makes the connection ready for another statement. Throws `refusal` if the server has closed it. */
export async function recoverFrom(refusal: Error, connection: Connection, wire: Wire, fill: Fill): Promise<void> {
  await skipTo(wire, READY, fill).catch(() => Promise.reject(refusal));
  connection.handBack();
}
