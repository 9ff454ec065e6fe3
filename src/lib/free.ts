import { MessageChannel } from "node:worker_threads";

/** Less is not worth a call, and may come from the pool that small buffers share. */
const LEAST_BYTES = 64 * 1024;

const { port1: closedPort } = new MessageChannel();
closedPort.close();

/**
 * Gives back all the memory behind these bytes now, where it would otherwise wait for a garbage collection. Transferring
 * it to a closed port does that. Every view of it becomes empty, so only its sole owner may call this, and not while a
 * write to a file or socket has it.
 */
export function free({ buffer, length }: Uint8Array): void {
  if (length >= LEAST_BYTES) closedPort.postMessage(null, [buffer as ArrayBuffer]);
}

const freeable = new WeakSet<ArrayBufferLike>();

/** Memory for one thing alone, such as a frame. Whoever uses that thing last may pass any part of it to `freeIfOwn`. */
export function allocateOwn(length: number): Buffer<ArrayBuffer> {
  if (length < LEAST_BYTES) return Buffer.allocUnsafe(length);
  const bytes = Buffer.allocUnsafeSlow(length);
  freeable.add(bytes.buffer);
  return bytes;
}

/** As `free`, if the memory came from `allocateOwn`. Any other may be shared, and is left alone. */
export function freeIfOwn({ buffer }: Uint8Array): void {
  if (freeable.delete(buffer)) closedPort.postMessage(null, [buffer as ArrayBuffer]);
}
