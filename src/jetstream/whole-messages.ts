const NEWLINE = 10;
const WITH_PAYLOAD = /^H?MSG .* (\d+)\r\n$/;

/**
 * Cuts what the server sends so that no message spans two buffers. The client's parser would gather such a message
 * in a buffer that it doubles again and again, and the garbage of that costs more than the rest of the queue.
 */
export async function* wholeMessages(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array, void, unknown> {
  let lineStart: Buffer | null = null;
  let message: Buffer | null = null;
  let filled = 0;
  for await (const chunk of chunks) {
    let bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
    if (message) {
      const copied = bytes.copy(message, filled);
      if ((filled += copied) < message.length) continue;
      yield message;
      message = null;
      bytes = bytes.subarray(copied);
    } else if (lineStart) {
      bytes = Buffer.concat([lineStart, bytes]);
      lineStart = null;
    }

    let whole = 0;
    while (whole < bytes.length) {
      const lineEnd = bytes.indexOf(NEWLINE, whole) + 1;
      if (lineEnd === 0) {
        lineStart = bytes.subarray(whole);
        break;
      }
      const size = WITH_PAYLOAD.exec(bytes.toString("latin1", whole, lineEnd))?.[1];
      const end = size === undefined ? lineEnd : lineEnd + Number(size) + 2;
      if (end > bytes.length) {
        message = Buffer.allocUnsafe(end - whole);
        filled = bytes.copy(message, 0, whole);
        break;
      }
      whole = end;
    }
    if (whole > 0) yield bytes.subarray(0, whole);
  }
}
