/** Below this, a loop copies faster than a call of `set`. */
const SHORT_BYTES = 16;
/** One UTF-16 code unit takes at most this many bytes in UTF-8. */
const MAX_BYTES_PER_UNIT = 3;
const MAX_KEPT_VIEW_BYTES = 2048;

/** A text in UTF-8 that is written again and again into the same memory. */
export class ByteText {
  bytes = Buffer.allocUnsafe(64);
  length = 0;
  /** By length. Making a view costs as much as writing several values. */
  #views: (Buffer | undefined)[] = [];

  clear(): this {
    this.length = 0;
    return this;
  }

  /** Call it before writing to `bytes` directly. */
  reserve(count: number): void {
    if (this.length + count <= this.bytes.length) return;
    const larger = Buffer.allocUnsafe(2 * (this.length + count));
    this.bytes.copy(larger, 0, 0, this.length);
    [this.bytes, this.#views] = [larger, []];
  }

  add(more: Buffer): this {
    const count = more.length;
    this.reserve(count);
    const { bytes, length } = this;
    if (count >= SHORT_BYTES) bytes.set(more, length);
    else for (let at = 0; at < count; at++) bytes[length + at] = more[at]!;
    this.length = length + count;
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
