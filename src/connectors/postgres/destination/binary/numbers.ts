import type { Converter, Cursor } from "./cursor.ts";

const [MINUS, POINT, LETTER_F, LETTER_T] = [0x2d, 0x2e, 0x66, 0x74];
const WORD = 2 ** 32;
/** This many digits always fit in 32 bits. */
const WORD_DIGITS = 9;
const MAX_BIGINT_DIGITS = 19;
/** A numeric is a list of groups of four digits, counted from the point. */
const GROUP = 4;
const MAX_NUMERIC_DIGITS = 1000;
const [POSITIVE, NEGATIVE, NOT_A_NUMBER] = [0, 0x4000, 0xc000];

export const boolean: Converter = (cursor) => {
  const letter = cursor.input[cursor.at++];
  cursor.output[cursor.out++] = letter === LETTER_T ? 1 : 0;
  return letter === LETTER_T || letter === LETTER_F;
};

export const smallint: Converter = (cursor) => {
  const value = whole(cursor);
  cursor.put16(value);
  return value >= -0x8000 && value <= 0x7fff;
};

export const integer: Converter = (cursor) => {
  const value = whole(cursor);
  cursor.put32(value);
  return value >= -0x8000_0000 && value <= 0x7fff_ffff;
};

// It is computed in two halves, since a double holds only 53 bits.
export const bigint: Converter = (cursor) => {
  const negative = cursor.skip(MINUS);
  const from = cursor.at;
  let high = 0;
  let low = cursor.digits(from + WORD_DIGITS);
  for (let digit; (digit = cursor.digit(cursor.at)) >= 0; cursor.at++) {
    low = 10 * low + digit;
    const carry = low < WORD ? 0 : Math.floor(low / WORD);
    low -= carry * WORD;
    high = 10 * high + carry;
  }
  cursor.put32(negative ? -high - Math.sign(low) : high);
  cursor.put32(negative ? -low : low);
  return cursor.at > from && cursor.at - from <= MAX_BIGINT_DIGITS && high <= 0x7fff_ffff;
};

export const numeric: Converter = (cursor) => {
  if (cursor.skipText("NaN")) {
    putHeader(cursor, 0, 0, NOT_A_NUMBER, 0);
    return true;
  }
  const sign = cursor.skip(MINUS) ? NEGATIVE : POSITIVE;
  const from = cursor.at;
  const point = (cursor.at = cursor.digitsEnd(from));
  const scale = cursor.skip(POINT) ? cursor.digitsEnd(cursor.at) - cursor.at : 0;
  cursor.at += scale;
  if (point === from || cursor.at - from > MAX_NUMERIC_DIGITS) return false;

  const before = ((point - from + GROUP - 1) / GROUP) | 0;
  const after = ((scale + GROUP - 1) / GROUP) | 0;
  putHeader(cursor, before + after, before - 1, sign, scale);
  putGroups(cursor, point - before * GROUP, before, from, point);
  putGroups(cursor, point + 1, after, point + 1, cursor.at);
  return true;
};

/** Reads a signed integer. Returns NaN if there is no digit. */
function whole(cursor: Cursor): number {
  const sign = cursor.skip(MINUS) ? -1 : 1;
  const from = cursor.at;
  const value = cursor.digits(from + WORD_DIGITS + 1);
  return cursor.at > from ? sign * value : Number.NaN;
}

function putHeader(cursor: Cursor, groups: number, weight: number, sign: number, scale: number): void {
  cursor.put16(groups);
  cursor.put16(weight);
  cursor.put16(sign);
  cursor.put16(scale);
}

/** Writes groups of four digits. Indexes outside `from`..`to` count as zeros. */
function putGroups(cursor: Cursor, at: number, groups: number, from: number, to: number): void {
  for (; groups > 0; groups--) {
    let group = 0;
    for (const end = at + GROUP; at < end; at++) group = 10 * group + (at >= from && at < to ? cursor.digit(at) : 0);
    cursor.put16(group);
  }
}
