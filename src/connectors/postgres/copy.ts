import type { Duplex } from "node:stream";
import pg from "pg";
import type { RowReader } from "../../domain/cut.ts";
import { COPY_DATA, COPY_DONE, ERROR, HEADER_BYTES, messageHeader, READY, type Wire } from "./wire.ts";

/** Messages are kept small, because the server reads a whole one before it starts on its rows. */
const COPY_IN_BYTES = 64 * 1024;
const COPY_OUT_BYTES = 256 * 1024;
const COPY_OUT_RESPONSE = 0x48;

/** What comes before and after the rows of a binary COPY. */
export const BINARY_HEADER = Buffer.from("PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", "latin1");
export const BINARY_TRAILER = Buffer.of(0xff, 0xff);

/** The data of a COPY FROM STDIN. A part may be overwritten once the next one is asked for. */
export type CopyParts = Iterable<Buffer>;

/**
 * Sends several statements, followed at once by the data of each COPY FROM STDIN among them, so that they take one
 * round trip. The data is produced only as fast as the server takes it. If an earlier statement fails, the server
 * discards it.
 */
export class Script extends pg.Query {
  constructor(text: string, copies: readonly CopyParts[], done: (error: Error | undefined, results: unknown) => void) {
    let ended = false;
    super(text, (error: Error | undefined, results: unknown) => {
      ended = true;
      done(error, results);
    });
    const submitText = this.submit.bind(this);
    this.submit = (connection) => {
      submitText(connection);
      // Sending must stop after an error, or the next script's COPY would read this one's data.
      sendCopies(connection.stream, copies, () => ended).catch((error: Error) => connection.stream.destroy(error));
    };
  }

  /** The driver's own handler would fail the COPY. Here its data is already on its way. */
  handleCopyInResponse(): void {}
}

async function sendCopies(stream: Duplex, copies: readonly CopyParts[], ended: () => boolean): Promise<void> {
  for (const parts of copies) {
    for (const part of parts) {
      await new Promise((resolve) => {
        stream.cork();
        stream.write(messageHeader("d", part.length));
        stream.write(part, resolve);
        stream.uncork();
      });
      if (ended() || stream.destroyed) return;
    }
    stream.write(messageHeader("c", 0));
  }
}

/** Joins small rows into parts of up to `COPY_IN_BYTES`, so that they need fewer messages. */
export function* coalesced(rows: readonly Buffer[]): Generator<Buffer> {
  for (let first = 0; first < rows.length;) {
    let [next, bytes] = [first + 1, rows[first]!.length];
    while (next < rows.length && bytes + rows[next]!.length <= COPY_IN_BYTES) bytes += rows[next++]!.length;
    yield next === first + 1 ? rows[first]! : Buffer.concat(rows.slice(first, next), bytes);
    first = next;
  }
}

export interface CopyReader extends RowReader {
  /** For a script of several COPY statements: called after the last row of each. */
  copyEnded?(): Promise<void>;
}

/**
 * Reads the reply to a COPY TO STDOUT, and resolves to the server's error, if any. Each row comes in its own message.
 * The rows are moved together in place, over the headers, so that the reader gets many in one buffer.
 */
export async function readCopy(wire: Wire, reader: CopyReader, fill: () => Promise<void>): Promise<Error | null> {
  let binary = false;
  // The header of a binary COPY comes in one message with what follows it.
  let ahead = HEADER_BYTES;
  for (let failure: Error | null = null; ;) {
    const { bytes, start: first } = wire;
    let [rowsEnd, count, end] = [first, 0, 0];
    while (
      count < reader.maxRows &&
      rowsEnd - first < COPY_OUT_BYTES &&
      (end = wire.messageEnd()) > 0 &&
      bytes[wire.start] === COPY_DATA
    ) {
      const row = wire.start + ahead;
      ahead = HEADER_BYTES;
      wire.start = end;
      if (binary && bytes[row] === BINARY_TRAILER[0]) continue;
      bytes.copyWithin(rowsEnd, row, end);
      rowsEnd += end - row;
      count++;
    }
    if (count > 0) {
      await reader.take({ bytes: bytes.subarray(first, rowsEnd), count, binary });
    } else if (end === 0) {
      await fill().catch((error: unknown) => Promise.reject(failure ?? error));
    } else {
      if (bytes[wire.start] === READY) return failure;
      if (bytes[wire.start] === ERROR) failure = wire.error(end);
      if (bytes[wire.start] === COPY_OUT_RESPONSE) {
        binary = bytes[wire.start + HEADER_BYTES] === 1;
        ahead = HEADER_BYTES + (binary ? BINARY_HEADER.length : 0);
      }
      if (bytes[wire.start] === COPY_DONE) await reader.copyEnded?.();
      wire.start = end;
    }
  }
}
