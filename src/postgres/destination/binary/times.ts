import type { Converter, Transcript } from "./transcript.ts";

const [SPACE, DASH, POINT, COLON] = [0x20, 0x2d, 0x2e, 0x3a];
const DAYS_BEFORE_MONTH = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
/** Postgres counts from 2000-01-01, which is this many days after 0001-01-01. */
const EPOCH_DAYS = 730_119;
const SECONDS_A_DAY = 86_400;
const FRACTION_DIGITS = 6;
/** So many seconds are a whole number of 32-bit words of microseconds. */
const [SPAN_SECONDS, WORDS_A_SPAN] = [2 ** 26, 15_625];

// Each reader gives NaN for what it does not know, which then runs through every sum.

export const date: Converter = (text) => {
  if (putInfinity(text, false)) return true;
  const days = readDays(text);
  text.put32(days);
  return !Number.isNaN(days);
};

export const time: Converter = (text) => putMicroseconds(text, readSeconds(text), readFraction(text));

export const timestamp: Converter = (text) => putInfinity(text, true) || putMoment(text);

export const timestampWithZone: Converter = (text) =>
  putInfinity(text, true) || (putMoment(text) && text.takesWord("+00"));

function putMoment(text: Transcript): boolean {
  const days = readDays(text);
  return text.takes(SPACE) && putMicroseconds(text, days * SECONDS_A_DAY + readSeconds(text), readFraction(text));
}

// In two halves, since a double holds only 285 years of microseconds.
function putMicroseconds(text: Transcript, seconds: number, fraction: number): boolean {
  const spans = Math.floor(seconds / SPAN_SECONDS);
  const rest = (seconds - spans * SPAN_SECONDS) * 1e6 + fraction;
  text.put32(spans * WORDS_A_SPAN + Math.floor(rest / 2 ** 32));
  text.put32(rest);
  return !Number.isNaN(rest);
}

/** The infinities are the least and the greatest number of the type's width. */
function putInfinity(text: Transcript, wide: boolean): boolean {
  const negative = text.takesWord("-infinity");
  if (!negative && !text.takesWord("infinity")) return false;
  text.put32(negative ? 0x8000_0000 : 0x7fff_ffff);
  if (wide) text.put32(negative ? 0 : -1);
  return true;
}

function readDays(text: Transcript): number {
  const year = 100 * readPair(text, 99) + readPair(text, 99);
  const month = text.takes(DASH) ? readPair(text, 12) : Number.NaN;
  if (!(year > 0 && month > 0 && text.takes(DASH))) return Number.NaN;
  const leap = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 1 : 0;
  const first = DAYS_BEFORE_MONTH[month - 1]! + (month > 2 ? leap : 0);
  const day = readPair(text, DAYS_BEFORE_MONTH[month]! + (month > 1 ? leap : 0) - first);
  const past = year - 1;
  const leapDays = Math.floor(past / 4) - Math.floor(past / 100) + Math.floor(past / 400);
  return day > 0 ? 365 * past + leapDays + first + day - 1 - EPOCH_DAYS : Number.NaN;
}

function readSeconds(text: Transcript): number {
  const hour = readPair(text, 23);
  const minute = text.takes(COLON) ? readPair(text, 59) : Number.NaN;
  const second = text.takes(COLON) ? readPair(text, 59) : Number.NaN;
  return 3600 * hour + 60 * minute + second;
}

/** In microseconds. */
function readFraction(text: Transcript): number {
  if (!text.takes(POINT)) return 0;
  if (text.digit(text.at) < 0) return Number.NaN;
  let fraction = 0;
  for (let place = 0; place < FRACTION_DIGITS; place++) {
    const digit = text.digit(text.at);
    fraction = 10 * fraction + Math.max(digit, 0);
    if (digit >= 0) text.at++;
  }
  return fraction;
}

function readPair(text: Transcript, most: number): number {
  const [tens, ones] = [text.digit(text.at), text.digit(text.at + 1)];
  if (tens < 0 || ones < 0 || 10 * tens + ones > most) return Number.NaN;
  text.at += 2;
  return 10 * tens + ones;
}
