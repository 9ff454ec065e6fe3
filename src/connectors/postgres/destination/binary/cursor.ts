import { BACKSLASH, NULL_FIELD } from "../../../../domain/row.ts";
import { viewOf } from "../../../../lib/word-copy.ts";

const ZERO = 48;
const LENGTH_BYTES = 4;

/**
 * An index `at` in the rows' text, and an index `out` in their binary form. Each converter moves both past its value.
 */
export class Cursor {
  input: Buffer = Buffer.alloc(0);
  /** A view of the input. Reading four bytes costs no more than reading one. */
  words: DataView = new DataView(this.input.buffer);
  at = 0;
  readonly output: Buffer;
  readonly view: DataView;
  out = 0;

  constructor(capacity: number) {
    this.output = Buffer.allocUnsafeSlow(capacity);
    this.view = new DataView(this.output.buffer);
  }

  read(input: Buffer): void {
    this.input = input;
    this.words = viewOf(input);
    this.at = 0;
  }

  /** Whether the input has this many bytes left, and one more for the separator. */
  has(bytes: number): boolean {
    return this.at + bytes < this.input.length;
  }

  /** Moves past this byte, if it is the next one. */
  skip(byte: number): boolean {
    if (this.input[this.at] !== byte) return false;
    this.at++;
    return true;
  }

  skipText(word: string): boolean {
    for (let index = 0; index < word.length; index++)
      if (this.input[this.at + index] !== word.charCodeAt(index)) return false;
    this.at += word.length;
    return true;
  }

  /** The digit at this index of the input, or -1. */
  digit(at: number): number {
    const digit = this.input[at]! - ZERO;
    return digit >= 0 && digit <= 9 ? digit : -1;
  }

  /** Reads digits as a number, but not past the index `to`. */
  digits(to: number): number {
    const { input } = this;
    let { at } = this;
    let value = 0;
    for (let digit; at < to && (digit = input[at]! - ZERO) >= 0 && digit <= 9; at++) value = 10 * value + digit;
    this.at = at;
    return value;
  }

  /** The end of the digits that begin at this index. */
  digitsEnd(at: number): number {
    while (this.digit(at) >= 0) at++;
    return at;
  }

  put16(value: number): void {
    this.view.setInt16(this.out, value);
    this.out += 2;
  }

  /** Writes the low 32 bits of an integer. */
  put32(value: number): void {
    this.view.setInt32(this.out, value | 0);
    this.out += 4;
  }

  /** Converts the next value, which may be NULL, and puts its length ahead of it. Returns what `convert` does. */
  putField(convert: Converter): boolean {
    const start = (this.out += LENGTH_BYTES);
    const isNull = this.input[this.at] === BACKSLASH && this.skipText(NULL_FIELD);
    if (!isNull && !convert(this)) return false;
    this.putLength(start, isNull ? -1 : this.out - start);
    return true;
  }

  /** For the value that begins at `start`. V8 does not inline a DataView's method if an argument has a condition. */
  putLength(start: number, length: number): void {
    this.view.setInt32(start - LENGTH_BYTES, length);
  }

  /** Returns the output so far. Later output overwrites it. */
  take(): Buffer {
    const part = this.output.subarray(0, this.out);
    this.out = 0;
    return part;
  }
}

/** Returns false unless the value is spelled the way Postgres prints it. Other spellings are left to the server. */
export type Converter = (cursor: Cursor) => boolean;
