// These are needed for speed. Each gives the same JSON as an encoding's `json`, for the usual values of its type, and
// makes no string on the way.

import { BACKSLASH } from "../../../../../domain/row.ts";
import { copyJsonWords, type Viewed } from "../../../../../lib/word-copy.ts";
import { daysSince1970, SECONDS_PER_DAY } from "../../../../../values/time/calendar.ts";

/**
 * Writes the JSON of a field that does not begin with a backslash. `to` has room for `mostJsonBytes` from `at` on.
 * Returns where the JSON ends, or DECLINED.
 */
export type ValueWriter = (row: Viewed, start: number, end: number, to: Viewed, at: number) => number;

export const DECLINED = -1;

const code = (character: string): number => character.charCodeAt(0);
const [QUOTE, SPACE, DASH, DOT, ZERO] = [code('"'), code(" "), code("-"), code("."), code("0")];
const [LETTER_T, LETTER_Z, TRUE_FIELD] = [code("T"), code("Z"), code("t")];
const [TRUE, FALSE] = [Buffer.from("true"), Buffer.from("false")];
/** 1 for the letters of the escapes that rows and JSON have in common. */
const SHARED_ESCAPES = Uint8Array.from({ length: 256 }, (_, byte) => +"\\bfnrt".includes(String.fromCharCode(byte)));
const DATE_BYTES = "2000-01-01".length;
const TIMESTAMP_BYTES = "2000-01-01 00:00:00".length;

export function mostJsonBytes(fieldBytes: number): number {
  return 2 * fieldBytes + 16;
}

export const writeBare: ValueWriter = (row, start, end, to, at) => copy(row.bytes, start, end, to.bytes, at);

export const writeFloat: ValueWriter = (row, start, end, to, at) =>
  end > start && isDigit(row.bytes[end - 1]!) ? writeBare(row, start, end, to, at) : DECLINED;

export const writeDecimal: ValueWriter = (row, start, end, to, at) =>
  end > start && isDigit(row.bytes[end - 1]!) ? writeText(row, start, end, to, at) : DECLINED;

export const writeBoolean: ValueWriter = ({ bytes: row }, start, end, { bytes: to }, at) => {
  const word = end === start + 1 && row[start] === TRUE_FIELD ? TRUE : FALSE;
  return copy(word, 0, word.length, to, at);
};

export const writeText: ValueWriter = ({ bytes: row, words }, start, end, { bytes: to, words: toWords }, at) => {
  to[at++] = QUOTE;
  for (let from = start; from < end; from++) {
    const plain = copyJsonWords(words, from, end, toWords, at);
    at += plain;
    if ((from += plain) === end) break;
    let byte = row[from]!;
    if (byte < SPACE) return DECLINED;
    if (byte === QUOTE) to[at++] = BACKSLASH;
    else if (byte === BACKSLASH) {
      byte = row[++from]!;
      if (!SHARED_ESCAPES[byte]) return DECLINED;
      to[at++] = BACKSLASH;
    }
    to[at++] = byte;
  }
  to[at++] = QUOTE;
  return at;
};

export const writeDayNumber: ValueWriter = ({ bytes: row }, start, end, { bytes: to }, at) =>
  end - start === DATE_BYTES && row[start + 4] === DASH ? writePositive(daysAt(row, start), to, at) : DECLINED;

export function sinceEpochWriter(digits: number): ValueWriter {
  return ({ bytes: row }, start, end, { bytes: to }, at) => {
    if (!isUsualTimestamp(row, start, end)) return DECLINED;
    const minutes = twoDigits(row, start + 11) * 60 + twoDigits(row, start + 14);
    at = writePositive(daysAt(row, start) * SECONDS_PER_DAY + minutes * 60 + twoDigits(row, start + 17), to, at);
    if (at === DECLINED) return DECLINED;
    const fraction = start + TIMESTAMP_BYTES + 1;
    const given = Math.min(fractionDigits(row, fraction), digits);
    return writeZeros(digits - given, to, copy(row, fraction, fraction + given, to, at));
  };
}

export function zonedTimestampWriter(digits: number): ValueWriter {
  return ({ bytes: row }, start, end, { bytes: to }, at) => {
    if (!isUsualTimestamp(row, start, end)) return DECLINED;
    to[at++] = QUOTE;
    const fraction = start + TIMESTAMP_BYTES + 1;
    copy(row, start, fraction - 1, to, at);
    to[at + DATE_BYTES] = LETTER_T;
    at += TIMESTAMP_BYTES;
    const given = fractionDigits(row, fraction);
    if (given > 0 || digits > 0) to[at++] = DOT;
    at = writeZeros(digits - given, to, copy(row, fraction, fraction + given, to, at));
    to[at++] = LETTER_Z;
    to[at++] = QUOTE;
    return at;
  };
}

function copy(row: Buffer, start: number, end: number, to: Buffer, at: number): number {
  for (let from = start; from < end; from++) to[at++] = row[from]!;
  return at;
}

/** Its year has four digits, and is not BC. */
function isUsualTimestamp(row: Buffer, start: number, end: number): boolean {
  return end - start >= TIMESTAMP_BYTES && row[start + DATE_BYTES] === SPACE && isDigit(row[end - 1]!);
}

/** How many digits there are from `at` on, if a dot comes before them. */
function fractionDigits(row: Buffer, at: number): number {
  if (row[at - 1] !== DOT) return 0;
  let end = at;
  while (isDigit(row[end]!)) end++;
  return end - at;
}

function daysAt(row: Buffer, at: number): number {
  const year = twoDigits(row, at) * 100 + twoDigits(row, at + 2);
  return daysSince1970(year, twoDigits(row, at + 5), twoDigits(row, at + 8));
}

function writePositive(number: number, to: Buffer, at: number): number {
  if (!(number > 0)) return DECLINED;
  let end = at;
  for (let power = 1; power <= number; power *= 10) end++;
  for (let place = end - 1, rest = number; place >= at; place--) {
    const higher = Math.floor(rest / 10);
    to[place] = ZERO + rest - 10 * higher;
    rest = higher;
  }
  return end;
}

function writeZeros(count: number, to: Buffer, at: number): number {
  for (let written = 0; written < count; written++) to[at++] = ZERO;
  return at;
}

function twoDigits(row: Buffer, at: number): number {
  return (row[at]! - ZERO) * 10 + row[at + 1]! - ZERO;
}

function isDigit(byte: number): boolean {
  return byte >= ZERO && byte <= ZERO + 9;
}
