import { BACKSLASH, ESCAPE_LETTERS, NEWLINE, TAB } from "../../../../domain/row.ts";
import { copyPlainWords } from "../../../../lib/word-copy.ts";
import type { Converter } from "./cursor.ts";

const DASH = 0x2d;
const JSONB_VERSION = 1;
const UUID_LENGTH = 36;
/** Where each group of four digits starts in a UUID's text. */
const UUID_GROUPS = Uint8Array.of(0, 4, 9, 14, 19, 24, 28, 32);

/** For each letter that follows a backslash, the byte that it stands for, or 0. */
export const ESCAPED_BYTES = new Uint8Array(256);
for (const [byte, letter] of ESCAPE_LETTERS.entries()) if (letter !== 0) ESCAPED_BYTES[letter] = byte;

const HEX_VALUES = Int8Array.from({ length: 256 }, (_, byte) => "0123456789abcdef".indexOf(String.fromCharCode(byte)));

export const characters: Converter = (cursor) => {
  const { input, output } = cursor;
  const plain = copyPlainWords(cursor.words, cursor.at, input.length, cursor.view, cursor.out);
  let at = cursor.at + plain;
  let out = cursor.out + plain;
  for (let byte: number; at < input.length && (byte = input[at]!) !== TAB && byte !== NEWLINE; at++) {
    if (byte === BACKSLASH && (byte = ESCAPED_BYTES[input[++at]!]!) === 0) return false;
    output[out++] = byte;
  }
  cursor.at = at;
  cursor.out = out;
  return true;
};

export const jsonb: Converter = (cursor) => {
  cursor.output[cursor.out++] = JSONB_VERSION;
  return characters(cursor);
};

export const bytea: Converter = (cursor) => {
  if (!cursor.skipText("\\\\x")) return false;
  const { input, output } = cursor;
  let { at, out } = cursor;
  for (let high, low; (high = HEX_VALUES[input[at]!]!) >= 0 && (low = HEX_VALUES[input[at + 1]!]!) >= 0; at += 2)
    output[out++] = (high << 4) | low;
  cursor.at = at;
  cursor.out = out;
  return true;
};

export const uuid: Converter = (cursor) => {
  if (!cursor.has(UUID_LENGTH)) return false;
  const { input, words, view, at, out } = cursor;
  let allBits = 0;
  for (let group = 0; group < UUID_GROUPS.length; group++) {
    const value = hexGroup(words.getInt32(at + UUID_GROUPS[group]!));
    view.setInt16(out + 2 * group, value);
    allBits |= value;
  }
  cursor.at += UUID_LENGTH;
  cursor.out += 2 * UUID_GROUPS.length;
  return (
    allBits >= 0 &&
    input[at + 8] === DASH &&
    input[at + 13] === DASH &&
    input[at + 18] === DASH &&
    input[at + 23] === DASH
  );
};

/** The value of four hex digits. It is negative if one of the bytes is not a hex digit. */
function hexGroup(word: number): number {
  const values = HEX_VALUES;
  return (
    (values[word >>> 24]! << 12) |
    (values[(word >> 16) & 255]! << 8) |
    (values[(word >> 8) & 255]! << 4) |
    values[word & 255]!
  );
}
