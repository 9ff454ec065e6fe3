import { type ArrayItem, delimiterOf, parseArray } from "./array.ts";
import { canonicalText } from "./canonical.ts";
import { decimalSortKey, parseDecimal, roundDecimal } from "./decimal.ts";
import { countCodePoints } from "./text.ts";
import { parseInstant, parseTime } from "./time/instant.ts";
import { readInterval } from "./time/printed.ts";
import { type CalendarKind, type DataType, elementOf, parseType, precisionOf } from "./type.ts";

/** Whether a column keeps a value, given as text, as it is. */
export type FitTest = (text: string) => boolean;

const NAME_BYTES = 63;
const MONEY_SCALE = 2;
const FRACTION = /\.(\d+)/;
const BEYOND_MICROSECONDS = /\.\d{6}0*[1-9]/;
const TIME_KINDS = new Set<DataType["kind"]>(["time", "timetz", "timestamp", "timestamptz", "interval"]);
/** What an interval with these fields leaves out. */
const INTERVAL_UNITS = { hour: 3_600_000_000n, minute: 60_000_000n };

/**
 * For values of the type `from` that Postgres would accept into a column of the type `to`, and silently round, cut or
 * guess at. Null where it keeps or rejects every value.
 */
export function fitTest(from: DataType, to: DataType): FitTest | null {
  if (from.text === to.text) return null;
  switch (to.kind) {
    case "numeric":
      return to.scale === undefined ? null : keepsScale(to.scale);
    case "money":
      return keepsScale(MONEY_SCALE);
    case "real":
    case "double precision": {
      const store = canonicalText(to);
      return (text) => decimalSortKey(store(text) ?? text) === decimalSortKey(text);
    }
    case "char":
    case "varchar": {
      // Postgres cuts off spaces that do not fit. They mean nothing only in a `char`.
      const { length } = to;
      return length === undefined || from.kind === "char" ? null : (text) => countCodePoints(text) <= length;
    }
    case "date":
    case "timestamp":
    case "timestamptz":
      return keepsInstant(to.kind, precisionOf(to));
    case "time":
    case "timetz":
      return keepsTime(to.kind, to.precision);
    case "interval":
      return keepsInterval(to.fields, to.precision);
    case "array": {
      const fits = fitTest(elementOf(from), to.element);
      const allFit = (items: ArrayItem<string>[]): boolean =>
        items.every((item) => item === null || (typeof item === "string" ? fits!(item) : allFit(item)));
      return fits && from.kind === "array" ? (text) => allFit(parseArray(text, delimiterOf(from.element))) : null;
    }
    case "other":
      return to.name === "name" ? (text) => Buffer.byteLength(text) <= NAME_BYTES : null;
    default:
      return null;
  }
}

/** Whether the text is a valid time or interval, or an array of them, but for digits beyond the microsecond. */
export function isTooPreciseTime(text: string, type: DataType): boolean {
  if (!TIME_KINDS.has(elementOf(type).kind) || !BEYOND_MICROSECONDS.test(text)) return false;
  return fitTest(parseType(type.kind === "array" ? "text[]" : "text"), type)!(text.replace(/\.\d+/g, ""));
}

function keepsScale(scale: number): FitTest {
  return (text) => {
    const value = parseDecimal(text);
    return !value || roundDecimal(roundDecimal(value, scale), value.scale).units === value.units;
  };
}

function keepsFraction(text: string, precision = 6): boolean {
  return !/[1-9]/.test(FRACTION.exec(text)?.[1]?.slice(precision) ?? "");
}

/** Text that is not ISO 8601 does not fit, since Postgres would guess which number is the month. */
function keepsInstant(kind: CalendarKind, precision: number | undefined): FitTest {
  return (text) => {
    const kept = parseInstant(kind, text);
    // Read as a timestamptz, the text loses neither its time of day nor its offset.
    return kept !== undefined && kept === (parseInstant("timestamptz", text) ?? kept) && keepsFraction(text, precision);
  };
}

function keepsTime(kind: "time" | "timetz", precision: number | undefined): FitTest {
  return (text) =>
    parseTime(text) !== undefined &&
    keepsFraction(text, precision) &&
    (kind === "timetz" || !/[+-](?![0:]+$)/.test(text));
}

function keepsInterval(fields: string, precision: number | undefined): FitTest {
  const smallest = fields.split(" ").at(-1);
  return (text) => {
    const { months, days, microseconds } = readInterval(text) ?? { months: 0n, days: 0n, microseconds: 0n };
    if (smallest === "year" || smallest === "month")
      return days === 0n && microseconds === 0n && (smallest === "month" || months % 12n === 0n);
    if (smallest === "day") return microseconds === 0n;
    if (smallest === "hour" || smallest === "minute") return microseconds % INTERVAL_UNITS[smallest] === 0n;
    return keepsFraction(text, precision);
  };
}
