import { daysSince1970, isValidDate, POSTGRES_EPOCH, SECONDS_PER_DAY } from "../../../../values/time/calendar.ts";
import type { Converter, Cursor } from "./cursor.ts";

const [SPACE, DASH, POINT, COLON] = [0x20, 0x2d, 0x2e, 0x3a];
const [DATE_LENGTH, CLOCK_LENGTH] = [10, 8];
const TWO_ZEROS = 0x3030;
/** Stands for two bytes that are not digits. It makes any year or time of day negative. */
const NO_PAIR = -1_000_000;
const FRACTION_DIGITS = 6;
/** 2^26 seconds are exactly 15,625 times 2^32 microseconds. */
const [SPAN_SECONDS, WORDS_PER_SPAN] = [2 ** 26, 15_625];

/** The last date's bytes, and its value. Rows that follow one another are mostly of the same day. */
const lastDate = { year: 0, month: 0, day: 0, days: Number.NaN };

// Each reader returns NaN for a spelling that it does not know. Sums keep the NaN, so one check at the end is enough.

export const date: Converter = (cursor) => {
  if (putInfinity(cursor, false)) return true;
  const days = readDays(cursor);
  cursor.put32(days);
  return !Number.isNaN(days);
};

export const time: Converter = (cursor) => putMicroseconds(cursor, readSeconds(cursor), readFraction(cursor));

export const timestamp: Converter = (cursor) => putInfinity(cursor, true) || putTimestamp(cursor);

export const timestampWithZone: Converter = (cursor) =>
  putInfinity(cursor, true) || (putTimestamp(cursor) && cursor.skipText("+00"));

function putTimestamp(cursor: Cursor): boolean {
  const days = readDays(cursor);
  return (
    cursor.skip(SPACE) && putMicroseconds(cursor, days * SECONDS_PER_DAY + readSeconds(cursor), readFraction(cursor))
  );
}

// It is computed in two halves, since a double holds only 285 years of microseconds.
function putMicroseconds(cursor: Cursor, seconds: number, fraction: number): boolean {
  const spans = Math.floor(seconds / SPAN_SECONDS);
  const rest = (seconds - spans * SPAN_SECONDS) * 1e6 + fraction;
  cursor.put32(spans * WORDS_PER_SPAN + Math.floor(rest / 2 ** 32));
  cursor.put32(rest);
  return !Number.isNaN(rest);
}

/** The infinities are the least and the greatest number of the type's width. */
function putInfinity(cursor: Cursor, wide: boolean): boolean {
  if (cursor.digit(cursor.at) >= 0) return false;
  const negative = cursor.skipText("-infinity");
  if (!negative && !cursor.skipText("infinity")) return false;
  cursor.put32(negative ? 0x8000_0000 : 0x7fff_ffff);
  if (wide) cursor.put32(negative ? 0 : -1);
  return true;
}

function readDays(cursor: Cursor): number {
  if (!cursor.has(DATE_LENGTH)) return Number.NaN;
  const { words, at } = cursor;
  const year = words.getInt32(at);
  const month = words.getInt32(at + 4);
  const day = words.getUint16(at + 8);
  const last = lastDate;
  if (year !== last.year || month !== last.month || day !== last.day) {
    last.year = year;
    last.month = month;
    last.day = day;
    last.days = parseDays(cursor);
  }
  cursor.at += DATE_LENGTH;
  return last.days;
}

function parseDays({ input, words, at }: Cursor): number {
  const year = 100 * pair(words, at) + pair(words, at + 2);
  const month = pair(words, at + 5);
  const day = pair(words, at + 8);
  if (year < 1 || input[at + 4] !== DASH || input[at + 7] !== DASH || !isValidDate(year, month, day)) return Number.NaN;
  return daysSince1970(year, month, day) - POSTGRES_EPOCH;
}

function readSeconds(cursor: Cursor): number {
  if (!cursor.has(CLOCK_LENGTH)) return Number.NaN;
  const { input, words, at } = cursor;
  const hour = pair(words, at);
  const minute = pair(words, at + 3);
  const second = pair(words, at + 6);
  const seconds = 3600 * hour + 60 * minute + second;
  cursor.at += CLOCK_LENGTH;
  const valid = seconds >= 0 && hour < 24 && minute < 60 && second < 60;
  return valid && input[at + 2] === COLON && input[at + 5] === COLON ? seconds : Number.NaN;
}

/** Reads the fraction of a second, as microseconds. */
function readFraction(cursor: Cursor): number {
  if (!cursor.skip(POINT)) return 0;
  const from = cursor.at;
  let fraction = cursor.digits(from + FRACTION_DIGITS);
  for (let index = cursor.at - from; index < FRACTION_DIGITS; index++) fraction *= 10;
  return cursor.at > from ? fraction : Number.NaN;
}

function pair(words: DataView, at: number): number {
  const both = words.getUint16(at) ^ TWO_ZEROS;
  return both >> 8 <= 9 && (both & 255) <= 9 ? 10 * (both >> 8) + (both & 255) : NO_PAIR;
}
