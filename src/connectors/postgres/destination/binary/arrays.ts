import { BACKSLASH, NEWLINE, TAB } from "../../../../domain/row.ts";
import { CONVERTERS } from "./converters.ts";
import type { Converter, Cursor } from "./cursor.ts";
import { ESCAPED_BYTES } from "./strings.ts";

const [SPACE, QUOTE, COMMA, OPEN_BRACE, CLOSE_BRACE] = [0x20, 0x22, 0x2c, 0x7b, 0x7d];
const LENGTH_BYTES = 4;
const NULL_WORD = "null";
const LOWER_CASE_BIT = 0x20;

/** By the OID of an array type, that of its elements. Those of the second list are printed without quotes. */
const OF_STRINGS = { 1009: 25, 1014: 1042, 1015: 1043 };
const OF_PLAIN_VALUES = { 1000: 16, 1005: 21, 1007: 23, 1016: 20, 1021: 700, 1022: 701, 1231: 1700, 2951: 2950 };

/**
 * Converters for arrays of one dimension, by OID. An array can grow to many times its text, so they give up once the
 * output is past `limit`.
 */
export function arrayConverters(limit: number): Map<number, Converter> {
  return new Map([
    ...Object.entries(OF_STRINGS).map(([oid, element]) => [Number(oid), arrayOf(element, string, limit)] as const),
    ...Object.entries(OF_PLAIN_VALUES).map(
      ([oid, element]) => [Number(oid), arrayOf(element, CONVERTERS.get(element)!, limit)] as const,
    ),
  ]);
}

function arrayOf(elementOid: number, convert: Converter, limit: number): Converter {
  return (cursor) => {
    if (cursor.out > limit || !cursor.skip(OPEN_BRACE)) return false;
    const isEmpty = cursor.skip(CLOSE_BRACE);
    // The dimensions, a flag for NULLs that the server ignores, and the elements' type.
    cursor.put32(isEmpty ? 0 : 1);
    cursor.put32(0);
    cursor.put32(elementOid);
    if (isEmpty) return true;
    const lengthAt = cursor.out;
    cursor.out += LENGTH_BYTES;
    // The lower bound.
    cursor.put32(1);
    let length = 0;
    do {
      if (cursor.out > limit || !putElement(cursor, convert)) return false;
      length++;
    } while (cursor.skip(COMMA));
    cursor.view.setInt32(lengthAt, length);
    return cursor.skip(CLOSE_BRACE);
  };
}

function putElement(cursor: Cursor, convert: Converter): boolean {
  const start = (cursor.out += LENGTH_BYTES);
  const after = cursor.input[cursor.at + NULL_WORD.length];
  const isNull = (after === COMMA || after === CLOSE_BRACE) && cursor.skipText("NULL");
  if (!isNull && !convert(cursor)) return false;
  cursor.putLength(start, isNull ? -1 : cursor.out - start);
  return true;
}

const string: Converter = (cursor) => (cursor.skip(QUOTE) ? quoted(cursor) : bare(cursor));

function bare(cursor: Cursor): boolean {
  const { input, output, at: from } = cursor;
  for (let byte: number; (byte = input[cursor.at]!) !== COMMA && byte !== CLOSE_BRACE; cursor.at++) {
    if (!(byte > SPACE) || byte === QUOTE || byte === BACKSLASH || byte === OPEN_BRACE) return false;
    output[cursor.out++] = byte;
  }
  if (cursor.at - from !== NULL_WORD.length) return cursor.at > from;
  // The server takes the word for NULL in any case of letters.
  for (let index = 0; index < NULL_WORD.length; index++)
    if ((input[from + index]! | LOWER_CASE_BIT) !== NULL_WORD.charCodeAt(index)) return true;
  return false;
}

/** The array's own escapes lie inside those of the row. */
function quoted(cursor: Cursor): boolean {
  for (let byte: number; (byte = unescaped(cursor)) !== QUOTE; cursor.output[cursor.out++] = byte) {
    if (byte === BACKSLASH) byte = unescaped(cursor);
    if (byte === 0) return false;
  }
  return true;
}

/** Reads one byte of the field's value. It is 0 at the field's end. */
function unescaped(cursor: Cursor): number {
  const byte = cursor.input[cursor.at++] ?? 0;
  if (byte === TAB || byte === NEWLINE) return 0;
  return byte === BACKSLASH ? (ESCAPED_BYTES[cursor.input[cursor.at++]!] ?? 0) : byte;
}
