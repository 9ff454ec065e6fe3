// Copies rows four bytes at a time. In V8, each access costs the same whatever its width.

const EACH_BYTE = 0x01_01_01_01;
const HIGH_BITS = 0x80_80_80_80 | 0;
const BACKSLASHES = 0x5c * EACH_BYTE;
const QUOTES = 0x22 * EACH_BYTE;
const SPACES = 0x20 * EACH_BYTE;
const TABS = 0x09 * EACH_BYTE;
/** Apart from the backslash, every byte that a row escapes is below 0x0e. */
const FIRST_PLAIN = 0x0e * EACH_BYTE;

/** The same memory, for reading or writing one byte or four. */
export interface Viewed {
  readonly bytes: Buffer;
  readonly words: DataView;
}

export function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/**
 * Copies 32-bit words from `from` to `to`, and stops early at a word that may hold a backslash or a control character
 * such as a tab. Returns the number of bytes copied.
 */
export function copyPlainWords(input: DataView, from: number, to: number, output: DataView, out: number): number {
  let at = from;
  for (; at + 4 <= to; at += 4, out += 4) {
    const word = input.getInt32(at, true);
    // `(x - n) & ~x` has a high bit set only if a byte of x is below n. After the XOR, a backslash is a byte below 1.
    const others = word ^ BACKSLASHES;
    if ((((word - FIRST_PLAIN) & ~word) | ((others - EACH_BYTE) & ~others)) & HIGH_BITS) break;
    output.setInt32(out, word, true);
  }
  return at - from;
}

/** As `copyPlainWords`, but it stops at any control character, and at a double quote too, as JSON needs. */
export function copyJsonWords(input: DataView, from: number, to: number, output: DataView, out: number): number {
  let at = from;
  for (; at + 4 <= to; at += 4, out += 4) {
    const word = input.getInt32(at, true);
    if ((((word - SPACES) & ~word) | zerosIn(word ^ BACKSLASHES) | zerosIn(word ^ QUOTES)) & HIGH_BITS) break;
    output.setInt32(out, word, true);
  }
  return at - from;
}

/** Skips the words that hold no tab, and returns where it stopped. */
export function skipWordsWithoutTab(input: DataView, from: number, to: number): number {
  while (from + 4 <= to && !(zerosIn(input.getInt32(from, true) ^ TABS) & HIGH_BITS)) from += 4;
  return from;
}

/** Has a high bit set only if a byte of the word is zero. */
function zerosIn(word: number): number {
  return (word - EACH_BYTE) & ~word;
}

/** Below this length, making the view that a native copy needs takes longer than a loop does. */
const SHORT_BYTES = 320;

/** Copies from one buffer after another, and is quick for short runs of bytes, such as rows. */
export class RunCopier {
  #source: Buffer = Buffer.alloc(0);
  #words = viewOf(this.#source);

  /** `target` and `words` are the same bytes, and must have room for the run from `out` on. */
  copy(source: Buffer, from: number, to: number, target: Buffer, words: DataView, out: number): void {
    if (to - from > SHORT_BYTES) return void source.copy(target, out, from, to);
    if (source !== this.#source) this.#words = viewOf((this.#source = source));
    const input = this.#words;
    for (; from + 4 <= to; from += 4, out += 4) words.setInt32(out, input.getInt32(from, true), true);
    while (from < to) target[out++] = source[from++]!;
  }
}
