// This is needed for speed. The library's parser gathers a message that spans several reads in a buffer that it doubles
// again and again. Without this file, publishing and reading a frame of 512 KiB takes about a third more CPU time.
import { allocateOwn } from "../../lib/free.ts";

const NEWLINE = 10;
/** The line that starts a message. Its last field is the size of what follows, before a final CRLF. */
const WITH_PAYLOAD = /^H?MSG .* (\d+)\r\n$/;

/** Regroups the bytes from the server, so that no message spans two of the buffers that it passes on. */
export class WholeMessages {
  /** A protocol line whose end has not arrived. */
  #partialLine: Buffer | null = null;
  /** Room for a message whose size is known, and how much of it has arrived. */
  #message: Buffer | null = null;
  #filledBytes = 0;

  constructor(private readonly deliver: (messages: Buffer) => void) {}

  /** Copies what it needs, so the caller may reuse `bytes`. */
  add(bytes: Buffer): void {
    if (this.#message) {
      const copied = bytes.copy(this.#message, this.#filledBytes);
      if ((this.#filledBytes += copied) < this.#message.length) return;
      this.deliver(this.#message);
      this.#message = null;
      bytes = bytes.subarray(copied);
    } else if (this.#partialLine) {
      bytes = Buffer.concat([this.#partialLine, bytes]);
      this.#partialLine = null;
    }

    let wholeBytes = 0;
    while (wholeBytes < bytes.length) {
      const lineEnd = bytes.indexOf(NEWLINE, wholeBytes) + 1;
      if (lineEnd === 0) {
        this.#partialLine = Buffer.from(bytes.subarray(wholeBytes));
        break;
      }
      const size = WITH_PAYLOAD.exec(bytes.toString("latin1", wholeBytes, lineEnd))?.[1];
      const end = size === undefined ? lineEnd : lineEnd + Number(size) + 2;
      if (end > bytes.length) {
        this.#message = allocateOwn(end - wholeBytes);
        this.#filledBytes = bytes.copy(this.#message, 0, wholeBytes);
        break;
      }
      wholeBytes = end;
    }
    if (wholeBytes > 0) this.deliver(Buffer.from(bytes.subarray(0, wholeBytes)));
  }
}
