// This is needed for speed. To make a string for `parseFloat` takes several times as long as all of this.
import type { Cursor } from "./cursor.ts";

const [MINUS, POINT, ZERO, LETTER_E] = [0x2d, 0x2e, 0x30, 0x65];
/** A double holds each of these exactly. */
const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));
/** A number below this can take one more digit, and stay exact. */
const HAS_ROOM = 1e14;
const MAX_FURTHER_DIGITS = 5;
const SPLITTER = 2 ** 27 + 1;
/** Far more than the relative error of the quotient's small part. */
const MARGIN = 2 ** -40;

/**
 * Reads a number of up to 20 digits, with no exponent, as the nearest double. Returns NaN for any other text, and for a
 * number that is too close to halfway between two doubles to tell.
 */
export function readShortDecimal(cursor: Cursor): number {
  const { input } = cursor;
  const sign = cursor.skip(MINUS) ? -1 : 1;
  const from = cursor.at;
  let at = from;
  let point = -1;
  let leading = 0;
  let further = 0;
  let furtherDigits = 0;
  for (; at < input.length; at++) {
    const digit = input[at]! - ZERO;
    if (digit === POINT - ZERO && point < 0 && at > from) point = at;
    else if (digit < 0 || digit > 9) break;
    else if (leading < HAS_ROOM) leading = 10 * leading + digit;
    else if (furtherDigits++ < MAX_FURTHER_DIGITS) further = 10 * further + digit;
    else return Number.NaN;
  }
  const decimals = point < 0 ? 0 : at - point - 1;
  if (at === from || input[at] === LETTER_E || decimals >= POWERS_OF_TEN.length) return Number.NaN;
  cursor.at = at;
  const divisor = POWERS_OF_TEN[decimals]!;
  // The quotient of two exact numbers is rounded correctly.
  if (furtherDigits === 0) return sign * (leading / divisor);

  // Otherwise both the digits and the quotient are kept as the sum of a large and a small double.
  const scale = POWERS_OF_TEN[furtherDigits]!;
  const large = leading * scale;
  const small = lostInProduct(leading, scale) + further;
  const quotient = large / divisor;
  const rest = (large - quotient * divisor - lostInProduct(quotient, divisor) + small) / divisor;
  const nearest = quotient + rest * (1 + MARGIN);
  return nearest === quotient + rest * (1 - MARGIN) ? sign * nearest : Number.NaN;
}

/** What rounding takes from `a * b`, exactly. This is Dekker's method: the products of the factors' halves are exact. */
function lostInProduct(a: number, b: number): number {
  const aHigh = SPLITTER * a - (SPLITTER * a - a);
  const bHigh = SPLITTER * b - (SPLITTER * b - b);
  const aLow = a - aHigh;
  const bLow = b - bHigh;
  return aHigh * bHigh - a * b + aHigh * bLow + aLow * bHigh + aLow * bLow;
}
