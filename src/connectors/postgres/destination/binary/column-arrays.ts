import { BACKSLASH, NEWLINE, NULL_FIELD, TAB } from "../../../../domain/row.ts";
import type { Parameter } from "../../messages.ts";
import { CONVERTERS, GROWTH_PER_VALUE } from "./converters.ts";
import { type Converter, Cursor } from "./cursor.ts";
import { ESCAPED_BYTES } from "./strings.ts";

/** A set that could take more than this as arrays is streamed by COPY instead. */
const MAX_BYTES = 8 * 1024 * 1024;
const ARRAY_HEADER_BYTES = 20;
const [QUOTE, COMMA, OPEN_BRACE, CLOSE_BRACE] = [0x22, 0x2c, 0x7b, 0x7d];

export interface ArrayElement {
  readonly typeOid: number;
  /** The type whose binary form it takes. */
  readonly binaryOid: number;
}

/** All connections share it, because each result is copied before the next is made. */
let shared: Cursor | undefined;
/** Holds the rows of a set that come in several buffers. */
let sharedInput: Buffer | undefined;

export function fitsInArrays(rows: readonly Buffer[], count: number, columns: number): boolean {
  const bytes = rows.reduce((sum, { length }) => sum + length, 0);
  // As text, a value made of quotes doubles.
  return 2 * bytes + columns * (count * GROWTH_PER_VALUE + ARRAY_HEADER_BYTES) <= MAX_BYTES;
}

/**
 * Turns rows into an array for each column. It is binary if each of the column's values can be converted, and text
 * otherwise. The rows must pass `fitsInArrays`, and the next call overwrites the result.
 */
export function columnArrays(rows: readonly Buffer[], count: number, elements: readonly ArrayElement[]): Parameter[] {
  const cursor = (shared ??= new Cursor(MAX_BYTES));
  const input = rows.length === 1 ? rows[0]! : joined(rows);
  cursor.read(input);
  cursor.out = 0;
  // For each row, where this column's value starts, and where the next column's does.
  let [starts, next]: [number[], number[]] = [[0], []];
  while (starts.length < count) starts.push(input.indexOf(NEWLINE, starts.at(-1)) + 1);

  return elements.map(({ typeOid, binaryOid }, column) => {
    const separator = column + 1 < elements.length ? TAB : NEWLINE;
    const from = cursor.out;
    const converter = CONVERTERS.get(binaryOid);
    const binary = converter !== undefined && putBinary(cursor, starts, next, separator, converter, typeOid);
    if (!binary) {
      cursor.out = from;
      putText(cursor, starts, next, separator);
    }
    [starts, next] = [next, starts];
    return { bytes: cursor.output.subarray(from, cursor.out), binary };
  });
}

/** The values of one row, as text. The row must pass `fitsInArrays`, and the next call overwrites the result. */
export function rowValues(row: Buffer): Parameter[] {
  const cursor = (shared ??= new Cursor(MAX_BYTES));
  const { output } = cursor;
  const values: Parameter[] = [];
  for (let at = 0, out = 0; at < row.length; at++) {
    const isNull = row[at] === BACKSLASH && row[at + 1] === NULL_FIELD.charCodeAt(1);
    const from = out;
    for (let byte: number; at < row.length && (byte = row[at]!) !== TAB && byte !== NEWLINE; at++)
      output[out++] = byte === BACKSLASH ? ESCAPED_BYTES[row[++at]!] || row[at]! : byte;
    values.push(isNull ? null : { bytes: output.subarray(from, out), binary: false });
  }
  return values;
}

function joined(rows: readonly Buffer[]): Buffer {
  const input = (sharedInput ??= Buffer.allocUnsafeSlow(MAX_BYTES / 2));
  let size = 0;
  for (const run of rows) {
    input.set(run, size);
    size += run.length;
  }
  return input.subarray(0, size);
}

function putBinary(
  cursor: Cursor,
  starts: readonly number[],
  next: number[],
  separator: number,
  convert: Converter,
  typeOid: number,
): boolean {
  // The dimensions, a flag for NULLs that the server ignores, the element's type, the length and the lower bound.
  for (const word of [1, 0, typeOid, starts.length, 1]) cursor.put32(word);
  for (let row = 0; row < starts.length; row++) {
    cursor.at = starts[row]!;
    if (!cursor.putField(convert) || !cursor.skip(separator)) return false;
    next[row] = cursor.at;
  }
  return true;
}

function putText(cursor: Cursor, starts: readonly number[], next: number[], separator: number): void {
  const { input, output } = cursor;
  let { out } = cursor;
  for (let row = 0; row < starts.length; row++) {
    output[out++] = row === 0 ? OPEN_BRACE : COMMA;
    let at = (cursor.at = starts[row]!);
    if (cursor.skipText(NULL_FIELD)) {
      out += output.write("NULL", out);
      at = cursor.at;
    } else {
      output[out++] = QUOTE;
      for (let byte: number; at < input.length && (byte = input[at]!) !== TAB && byte !== NEWLINE; at++) {
        if (byte === BACKSLASH) byte = ESCAPED_BYTES[input[++at]!] || input[at]!;
        if (byte === BACKSLASH || byte === QUOTE) output[out++] = BACKSLASH;
        output[out++] = byte;
      }
      output[out++] = QUOTE;
    }
    if (input[at] !== separator) throw new RangeError("a row does not have one value for each column");
    next[row] = at + 1;
  }
  output[out++] = CLOSE_BRACE;
  cursor.out = out;
}
