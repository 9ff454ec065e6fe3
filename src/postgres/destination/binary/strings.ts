import { BACKSLASH, ESCAPE_LETTERS, NEWLINE, TAB } from "../../../domain/row.ts";
import type { Converter, Transcript } from "./transcript.ts";

const DASH = 0x2d;
const JSONB_VERSION = 1;
const UUID_GROUP_BYTES = [4, 2, 2, 2, 6];

/** For each letter that follows a backslash, the byte that it stands for, or 0. */
const ESCAPED_BYTES = new Uint8Array(256);
for (const [byte, letter] of ESCAPE_LETTERS.entries()) if (letter !== 0) ESCAPED_BYTES[letter] = byte;

const HEX_VALUES = Int8Array.from({ length: 256 }, (_, byte) => "0123456789abcdef".indexOf(String.fromCharCode(byte)));

export const characters: Converter = (text) => {
  const { input, output } = text;
  let { at, out } = text;
  for (let byte: number; (byte = input[at]!) !== TAB && byte !== NEWLINE; at++) {
    if (byte === BACKSLASH && (byte = ESCAPED_BYTES[input[++at]!]!) === 0) return false;
    output[out++] = byte;
  }
  text.at = at;
  text.out = out;
  return true;
};

export const jsonb: Converter = (text) => {
  text.output[text.out++] = JSONB_VERSION;
  return characters(text);
};

export const bytea: Converter = (text) => {
  if (!text.takesWord("\\\\x")) return false;
  putHex(text);
  return true;
};

export const uuid: Converter = (text) => {
  for (let group = 0; group < UUID_GROUP_BYTES.length; group++)
    if ((group > 0 && !text.takes(DASH)) || putHex(text) !== UUID_GROUP_BYTES[group]) return false;
  return true;
};

/** Converts as many pairs of digits as there are, and gives their count. */
function putHex(text: Transcript): number {
  const { input, output } = text;
  let { at, out } = text;
  for (let high, low; (high = HEX_VALUES[input[at]!]!) >= 0 && (low = HEX_VALUES[input[at + 1]!]!) >= 0; at += 2)
    output[out++] = (high << 4) | low;
  const count = out - text.out;
  text.at = at;
  text.out = out;
  return count;
}
