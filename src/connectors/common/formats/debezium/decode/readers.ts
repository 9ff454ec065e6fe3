import { type Delimiter, formatArray } from "../../../../../values/array.ts";
import { formatDecimal, roundDecimal } from "../../../../../values/decimal.ts";
import { formatHstore } from "../../../../../values/hstore.ts";
import { JsonNumber, memberOf, printJson, type Json } from "../../../../../values/json.ts";
import { type Digits, formatClock } from "../../../../../values/time/format.ts";
import { Malformed, parseRecordJson } from "./malformed.ts";
import { dateText, intervalText, isoText, timestampText } from "./times.ts";

/** Converts a JSON value that is not null to Postgres's text. Throws Malformed. */
export type Reader = (value: NonNullable<Json>) => string;

/** A column's Postgres type, and the reader of its values. */
export interface Reading {
  readonly type: string;
  readonly read: Reader;
}

const BASE64 = /^[A-Za-z\d+/]*={0,2}$/;
const DECIMAL = /^[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?$/;
const NON_FINITE = new Map([
  ["NAN", "NaN"],
  ["NaN", "NaN"],
  ["POSITIVE_INFINITY", "Infinity"],
  ["NEGATIVE_INFINITY", "-Infinity"],
]);
/** The most digits that Postgres's numeric has on either side of the point. */
const MAX_SCALE = 131_072;

export const plain: Reader = (value) => (typeof value === "string" ? value : printJson(value));

export const boolean: Reader = (value) => (typeof value === "boolean" ? (value ? "t" : "f") : plain(value));

export const bytes: Reader = (value) => `\\x${fromBase64(value).toString("hex")}`;

export const date: Reader = (value) =>
  typeof value === "string" ? isoText(value, false) : dateText(integerOf(value, 10));

export function time(digits: Digits): Reader {
  return (value) => (typeof value === "string" ? value.replace(/Z$/, "") : formatClock(integerOf(value), digits));
}

export const zonedTime: Reader = (value) => stringOf(value).replace(/Z$/, "+00");

export function timestamp(digits: Digits, zoned = false): Reader {
  return (value) =>
    typeof value === "string" ? isoText(value, zoned) : timestampText(integerOf(value), digits, zoned);
}

export function interval(digits: Digits): Reader {
  return (value) => (typeof value === "string" ? value : intervalText(integerOf(value), digits));
}

/** Reads big-endian two's complement in base64, or the plain number that the converter may write instead. */
export function scaledDecimal(scale: number): Reader {
  return (value) => (value instanceof JsonNumber ? value.text : withScale(fromBase64(value), scale));
}

export const variableDecimal: Reader = (value) =>
  withScale(fromBase64(memberOf(value, "value")), Number(integerOf(memberOf(value, "scale"))));

/** Reads a decimal in any of Debezium's forms. Base64 can be read only with a `scale`. */
export function anyDecimal(scale: number | undefined): Reader {
  let sawBase64 = false;
  return (value) => {
    if (value instanceof Map) return variableDecimal(value);
    if (typeof value !== "string") return plain(value);
    // "1234" is valid base64 too. With a scale it must be that, since the decimal's text would have a point.
    const ambiguous = value.length % 4 === 0 && BASE64.test(value) && (sawBase64 || (scale ?? 0) > 0);
    if (NON_FINITE.has(value) || (DECIMAL.test(value) && !ambiguous)) return NON_FINITE.get(value) ?? value;
    if (scale === undefined) {
      const fix = "Turn on the converter's schemas, or give the destination's column the source's precision and scale.";
      throw new Malformed("it is not a decimal, or is one in base64 whose scale is unknown", fix);
    }
    const text = withScale(fromBase64(value), scale);
    sawBase64 = true;
    return text;
  };
}

export const decimalText: Reader = (value) => NON_FINITE.get(plain(value)) ?? plain(value);

/** Reads a little-endian number as bits. Without a `length`, its leading zeros are lost. */
export function bits(length = 0): Reader {
  return (value) => {
    if (typeof value === "boolean") return value ? "1" : "0";
    const number = BigInt(`0x0${Buffer.from(fromBase64(value).toReversed()).toString("hex")}`);
    return number.toString(2).padStart(length, "0");
  };
}

export const point: Reader = (value) => {
  const [x, y] = [memberOf(value, "x") ?? null, memberOf(value, "y") ?? null];
  return x === null || y === null ? stringOf(value) : `(${plain(x)},${plain(y)})`;
};

export const hstore: Reader = (value) => {
  const pairs = typeof value === "string" ? parseRecordJson(value) : value;
  if (!(pairs instanceof Map)) throw new Malformed("it is not an object");
  return formatHstore(Array.from(pairs, ([key, item]) => [key, item === null ? null : plain(item)]));
};

export function arrayOf(element: Reader, delimiter: Delimiter = ","): Reader {
  return (value) => (Array.isArray(value) ? formatArray(value, delimiter, element) : stringOf(value));
}

function integerOf(value: Json | undefined, maxDigits = 19): bigint {
  const text = value instanceof JsonNumber ? value.text : "";
  if (!/^-?\d+$/.test(text) || text.length > maxDigits + (text.startsWith("-") ? 1 : 0))
    throw new Malformed("it is not a whole number in range");
  return BigInt(text);
}

function stringOf(value: Json): string {
  if (typeof value !== "string") throw new Malformed("it is not of the column's type");
  return value;
}

function fromBase64(value: Json | undefined): Buffer {
  if (typeof value !== "string" || value.length % 4 !== 0 || !BASE64.test(value))
    throw new Malformed("it is not base64");
  return Buffer.from(value, "base64");
}

function withScale(unscaled: Buffer, scale: number): string {
  if (unscaled.length === 0 || !(Math.abs(scale) <= MAX_SCALE)) throw new Malformed("it is not a decimal");
  const units = BigInt.asIntN(8 * unscaled.length, BigInt(`0x${unscaled.toString("hex")}`));
  return formatDecimal(scale < 0 ? roundDecimal({ units, scale }, 0) : { units, scale });
}
