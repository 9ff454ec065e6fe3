import type { Converter, Cursor } from "./cursor.ts";

const [PLUS, MINUS, POINT, LETTER_E] = [0x2b, 0x2d, 0x2e, 0x65];
/** Postgres prints at most 17 digits. JavaScript need not round a number of more than 20 correctly. */
const MAX_DIGITS = 20;
/** Exponents stay clear of where a real overflows or loses digits, so that the server decides about those values. */
const [LEAST_REAL, GREATEST_REAL, LEAST_DOUBLE] = [1e-37, 1e38, 1e-307];
const MAX_EXPONENT_DIGITS = 3;
/** A double has 29 bits more than a real. With these, it lies halfway between two reals. */
const [EXTRA_BITS, HALFWAY] = [0x1fff_ffff, 0x1000_0000];

export const doublePrecision: Converter = (cursor) => {
  const value = read(cursor, LEAST_DOUBLE, Number.MAX_VALUE);
  cursor.view.setFloat64(cursor.out, value);
  cursor.out += 8;
  return !Number.isNaN(value);
};

export const real: Converter = (cursor) => {
  const value = read(cursor, LEAST_REAL, GREATEST_REAL);
  const { view, out } = cursor;
  view.setFloat64(out, value);
  // Rounding twice, to a double and then to a real, can go wrong only from a double that lies halfway.
  const isHalfway = (view.getUint32(out + 4) & EXTRA_BITS) === HALFWAY;
  view.setFloat32(out, value);
  cursor.out += 4;
  return !Number.isNaN(value) && !isHalfway;
};

/** Returns NaN unless it is a plain decimal number that is zero, or whose size is within the bounds. */
function read(cursor: Cursor, least: number, greatest: number): number {
  const from = cursor.at;
  cursor.skip(MINUS);
  const whole = skipDigits(cursor);
  const digits = whole + (cursor.skip(POINT) ? skipDigits(cursor) : 0);
  const hasExponent = cursor.skip(LETTER_E);
  if (hasExponent && !cursor.skip(MINUS)) cursor.skip(PLUS);
  const exponentDigits = hasExponent ? skipDigits(cursor) : 0;
  if (whole === 0 || digits > MAX_DIGITS + 1 || exponentDigits > MAX_EXPONENT_DIGITS) return Number.NaN;
  if (hasExponent && exponentDigits === 0) return Number.NaN;
  // A leading zero is no significant digit.
  if (digits > MAX_DIGITS && cursor.digit(cursor.input[from] === MINUS ? from + 1 : from) !== 0) return Number.NaN;
  const value = Number.parseFloat(cursor.input.toString("latin1", from, cursor.at));
  const size = Math.abs(value);
  return (size === 0 ? !hasExponent : size >= least && size <= greatest) ? value : Number.NaN;
}

function skipDigits(cursor: Cursor): number {
  const from = cursor.at;
  cursor.at = cursor.digitsEnd(from);
  return cursor.at - from;
}
