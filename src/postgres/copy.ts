import pg from "pg";
import type { RowReader } from "../domain/source.ts";
import { COPY_DATA, ERROR, HEADER_BYTES, messageHeader, READY, type Wire } from "./wire.ts";

/** The server reads a whole message before it starts on its rows. */
const COPY_IN_BYTES = 64 * 1024;
const COPY_OUT_BYTES = 256 * 1024;

/**
 * Statements sent in one go, with the rows for each COPY FROM STDIN among them right behind. The server drops the
 * rows of a COPY that it never gets to.
 */
export class Script extends pg.Query {
  constructor(
    text: string,
    copies: readonly (readonly Buffer[])[],
    done: (error: Error | undefined, results: unknown) => void,
  ) {
    super(text, done);
    const submitText = this.submit.bind(this);
    this.submit = (connection) => {
      const { stream } = connection;
      stream.cork();
      submitText(connection);
      for (const rows of copies) {
        for (const chunk of coalesced(rows)) {
          stream.write(messageHeader("d", chunk.length));
          stream.write(chunk);
        }
        stream.write(messageHeader("c", 0));
      }
      stream.uncork();
    };
  }

  handleCopyInResponse(): void {}
}

function* coalesced(rows: readonly Buffer[]): Generator<Buffer> {
  for (let first = 0; first < rows.length;) {
    let [next, bytes] = [first + 1, rows[first]!.length];
    while (next < rows.length && bytes + rows[next]!.length <= COPY_IN_BYTES) bytes += rows[next++]!.length;
    yield next === first + 1 ? rows[first]! : Buffer.concat(rows.slice(first, next), bytes);
    first = next;
  }
}

/** Passes on the rows of a COPY TO STDOUT, one to a message, by closing the gaps that the headers leave. */
export async function readCopy(wire: Wire, reader: RowReader, fill: () => Promise<void>): Promise<Error | null> {
  for (let failure: Error | null = null; ;) {
    const { bytes, start: first } = wire;
    let [rowsEnd, count, end] = [first, 0, 0];
    while (
      count < reader.maxRows &&
      rowsEnd - first < COPY_OUT_BYTES &&
      (end = wire.messageEnd()) > 0 &&
      bytes[wire.start] === COPY_DATA
    ) {
      bytes.copyWithin(rowsEnd, wire.start + HEADER_BYTES, end);
      rowsEnd += end - wire.start - HEADER_BYTES;
      wire.start = end;
      count++;
    }
    if (count > 0) {
      await reader.take({ bytes: bytes.subarray(first, rowsEnd), count });
    } else if (end === 0) {
      await fill().catch((error: unknown) => Promise.reject(failure ?? error));
    } else {
      if (bytes[wire.start] === READY) return failure;
      if (bytes[wire.start] === ERROR) failure = wire.error(end);
      wire.start = end;
    }
  }
}
