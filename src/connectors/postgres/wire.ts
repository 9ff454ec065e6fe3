// Reads COPY and replication data straight from the socket. The pg driver makes an object and an event of every
// message, and here there is a message for every row. Reading a COPY through the driver takes about 1.5 times the CPU
// time. Ordinary statements still go through the driver.

import type { Duplex } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Side } from "../../domain/error-catalogue.ts";
import { FlowError } from "../../domain/errors.ts";
import { free } from "../../lib/free.ts";
import { Wakeup } from "../../lib/wakeup.ts";
import { serverSilent } from "../common/sql/error-policy.ts";
import { fromServer } from "./errors.ts";
import { SharedBufferSocket } from "./socket.ts";

export const COPY_DATA = 0x64;
export const COPY_DONE = 0x63;
export const ERROR = 0x45;
export const READY = 0x5a;
export const HEADER_BYTES = 5;

const INITIAL_BYTES = 16 * 1024;
const READ_AHEAD_BYTES = 1024 * 1024;
const KEPT_BYTES = 4 * READ_AHEAD_BYTES;

/** A buffer of the server's messages. It takes over the socket of an idle connection until `release`. */
export class Wire {
  /** The unread messages are in `bytes` from `start` to `end`. The reader advances `start`; `fill` does the rest. */
  bytes = Buffer.allocUnsafeSlow(INITIAL_BYTES);
  start = 0;
  end = 0;
  // Bytes that arrive between calls of `fill` wait here, because the reader may still be using `bytes`.
  #incoming = Buffer.allocUnsafeSlow(INITIAL_BYTES);
  #arrived = 0;
  readonly #changed = new Wakeup();
  readonly #driverListeners: ((chunk: Buffer) => void)[];

  constructor(
    private readonly socket: Duplex,
    private readonly side: Side,
  ) {
    this.#driverListeners = socket.listeners("data") as ((chunk: Buffer) => void)[];
    socket.removeAllListeners("data").on("data", this.#receive);
    if (socket instanceof SharedBufferSocket) socket.onRead = this.#receive;
  }

  /** The end of the next message, or 0 if it has not all arrived. */
  messageEnd(start = this.start): number {
    if (this.end - start < HEADER_BYTES) return 0;
    const end = start + 1 + this.bytes.readInt32BE(start + 1);
    if (end < start + HEADER_BYTES) {
      const fix = "If this repeats, check any proxy between SyncFlow and the server.";
      throw new FlowError(`${this.side}.garbled`, `the ${this.side} sent a message of an impossible length.`, fix);
    }
    return end <= this.end ? end : 0;
  }

  /** Waits until more has arrived, or for `wake`. It moves the unread bytes, and overwrites those that were read. */
  async fill(): Promise<void> {
    this.#changed.throwIfFailed();
    const paused = this.socket.isPaused();
    this.socket.resume();
    if (this.#arrived === 0) await this.#changed.wait();
    // The bytes that the kernel collected during a pause arrive in the event loop's next turn.
    if (paused) await nextTurn();
    if (this.#arrived === 0) return;

    this.#makeRoom(this.#arrived);
    this.end += this.#incoming.copy(this.bytes, this.end, 0, this.#arrived);
    this.#arrived = 0;
  }

  /** Frees the memory that a large message took, once it has been read. Like `fill`, it may move the unread bytes. */
  trim(): void {
    if (this.#isOversized(this.#needed(0))) this.#makeRoom(0);
  }

  /** Like `fill`, but fails at `deadline`. It is for replies that the server should send at once. */
  async fillBefore(deadline: number): Promise<void> {
    const timer = setTimeout(() => this.fail(serverSilent(this.side)), deadline - performance.now());
    await this.fill().finally(() => clearTimeout(timer));
  }

  /** Stops reading until the next `fill`, so that small packets collect in the kernel. */
  pause(): void {
    this.socket.pause();
  }

  wake(): void {
    this.#changed.notify();
  }

  fail(error: unknown): void {
    this.#changed.fail(error);
  }

  send(type: string, payload: Buffer): void {
    if (this.socket.writable) this.socket.write(Buffer.concat([messageHeader(type, payload.length), payload]));
  }

  query(text: string): void {
    this.send("Q", Buffer.from(`${text}\0`));
  }

  /** Parses the next message, which must be an ErrorResponse that ends at `end`. */
  error(end: number): FlowError {
    const fields = this.bytes.toString("utf8", this.start + HEADER_BYTES, end).split("\0");
    const field = (letter: string): string | undefined => fields.find((text) => text.startsWith(letter))?.slice(1);
    const error = { code: field("C"), severity: field("V"), message: field("M") ?? "", detail: field("D") };
    return fromServer(
      {
        ...error,
        where: field("W"),
        routine: field("R"),
        file: field("F"),
        position: field("P"),
        internalPosition: field("p"),
      },
      this.side,
    );
  }

  /** Gives the socket back to the driver, after ReadyForQuery. */
  release(): void {
    this.socket.off("data", this.#receive);
    if (this.socket instanceof SharedBufferSocket) this.socket.onRead = null;
    for (const listener of this.#driverListeners) this.socket.on("data", listener);
    this.socket.resume();
  }

  /** Moves the unread bytes to the front of a buffer that has room for `more`, and for all of the next message. */
  #makeRoom(more: number): void {
    const { bytes, start, end } = this;
    const needed = this.#needed(more);
    if (needed > bytes.length || this.#isOversized(needed)) {
      this.bytes = reallocate(bytes.subarray(start, end), needed);
      if (bytes.length > KEPT_BYTES) free(bytes);
    } else if (start > 0) {
      bytes.copyWithin(0, start, end);
    }
    this.start = 0;
    this.end = end - start;
  }

  #needed(more: number): number {
    const unread = this.end - this.start;
    return Math.max(unread + more, unread >= HEADER_BYTES ? 1 + this.bytes.readInt32BE(this.start + 1) : 0);
  }

  #isOversized(needed: number): boolean {
    return this.bytes.length > Math.max(KEPT_BYTES, 2 * needed);
  }

  readonly #receive = (chunk: Buffer): void => {
    const needed = this.#arrived + chunk.length;
    if (needed > this.#incoming.length) this.#incoming = reallocate(this.#incoming.subarray(0, this.#arrived), needed);
    this.#arrived += chunk.copy(this.#incoming, this.#arrived);
    if (this.#arrived >= READ_AHEAD_BYTES) this.socket.pause();
    this.#changed.notify();
  };
}

function reallocate(kept: Buffer, needed: number): Buffer<ArrayBuffer> {
  const bytes = Buffer.allocUnsafeSlow(needed + Math.min(needed, READ_AHEAD_BYTES));
  kept.copy(bytes);
  return bytes;
}

export function messageHeader(type: string, payloadBytes: number): Buffer {
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header[0] = type.charCodeAt(0);
  header.writeInt32BE(payloadBytes + 4, 1);
  return header;
}
