import { viewOf } from "../../../../../lib/word-copy.ts";

/** One UTF-16 code unit takes at most this many bytes in UTF-8. */
const MAX_BYTES_PER_UNIT = 3;
const MAX_KEPT_VIEW_BYTES = 2048;

/** A fixed text as 32-bit words. For a few of them, a loop is quicker than a native copy. */
export interface ShortText {
  readonly words: Int32Array;
  readonly length: number;
}

export function shortText(text: string): ShortText {
  const length = Buffer.byteLength(text);
  const padded = Buffer.from(`${text}   `);
  return {
    words: Int32Array.from({ length: Math.ceil(length / 4) }, (_, word) => padded.readInt32LE(4 * word)),
    length,
  };
}

/** A text in UTF-8 that is written again and again into the same memory. */
export class ByteText {
  bytes = Buffer.allocUnsafe(64);
  words = viewOf(this.bytes);
  length = 0;
  /** By length. Making a view costs as much as writing several values. */
  #views: (Buffer | undefined)[] = [];

  clear(): this {
    this.length = 0;
    return this;
  }

  /** Call it before writing to `bytes` directly. */
  reserve(count: number): void {
    if (this.length + count > this.bytes.length) this.#grow(count);
  }

  // Apart from `reserve`, so that V8 finds that one small enough to inline.
  #grow(count: number): void {
    const larger = Buffer.allocUnsafe(2 * (this.length + count));
    this.bytes.copy(larger, 0, 0, this.length);
    [this.bytes, this.words, this.#views] = [larger, viewOf(larger), []];
  }

  add(more: Buffer): this {
    this.reserve(more.length);
    this.bytes.set(more, this.length);
    this.length += more.length;
    return this;
  }

  addShort({ words, length }: ShortText): this {
    this.reserve(4 * words.length);
    const { words: output, length: start } = this;
    for (let word = 0; word < words.length; word++) output.setInt32(start + 4 * word, words[word]!, true);
    this.length = start + length;
    return this;
  }

  addText(text: string): this {
    this.reserve(MAX_BYTES_PER_UNIT * text.length);
    this.length += this.bytes.write(text, this.length);
    return this;
  }

  /** Valid until the text is changed. */
  view(): Buffer {
    const { bytes, length } = this;
    if (length > MAX_KEPT_VIEW_BYTES) return bytes.subarray(0, length);
    return (this.#views[length] ??= bytes.subarray(0, length));
  }
}
