// ClickHouse wraps, cuts and clamps values without an error. So each is checked here, and only those reach the server
// that it is sure to take as they are. Its tab-separated format has the escapes of a row, so text needs no work.

import { decodeValue, encodeValue, NULL_FIELD } from "../../domain/row.ts";
import { canonicalText } from "../../values/canonical.ts";
import { nonFinite, trimFraction } from "../../values/decimal.ts";
import { fitTest } from "../../values/fit.ts";
import { formatFloat, narrow } from "../../values/float.ts";
import { parseInstant } from "../../values/time/instant.ts";
import { type CalendarKind, type DataType, type FloatKind, isFloat, parseType } from "../../values/type.ts";

/** Converts between a row's fields and the fields that go to ClickHouse and come from it. None of them is NULL. */
export interface Codec {
  /** The column's type in ClickHouse. */
  readonly type: string;
  /** Undefined if the column cannot hold the value as it is. */
  encode(field: string): string | undefined;
  /** For `unfit: replace`. It may be NULL. */
  nearest(field: string): string;
  print(sent: string): string;
  /** As regular expressions: the fields that the server takes as they are, once their ending `dropped` is gone. */
  readonly usual?: { readonly pattern: string; readonly dropped?: string } | undefined;
  /** Set where the field travels as a String: the SQL that makes the stored value of it, and the SQL for the way back. */
  readonly viaText?: { store(sql: string): string; read(sql: string): string };
}

interface Rules extends Pick<Codec, "type" | "viaText"> {
  /** Matches the usual fields, which need no parsing. */
  readonly usual: RegExp;
  /** Takes a field as Postgres prints it. */
  readonly send?: (field: string) => string | undefined;
  /** The end of `usual` that the server does not take. Null if it takes no field as it is. */
  readonly dropped?: string | null;
  readonly clamp?: (text: string) => string | undefined;
  readonly print?: Codec["print"];
}

const MOST_DECIMAL_DIGITS = 76;
/** Holds a `numeric` without a precision. A product has twice the scale, which still leaves it 16 whole digits. */
const UNBOUNDED = { precision: MOST_DECIMAL_DIGITS, scale: 30 };
const ANY_TEXT = parseType("text");
const YEARS = /^(?:19|2[0-2])\d\d-/;
/** Every day of ClickHouse's years but February 29. */
const DAY = String.raw`${YEARS.source}(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`;
const CLOCK = String.raw` (?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?`;
/** ClickHouse escapes a quote and a NUL, and leaves a vertical tab as it is. A row does the opposite. */
const RESPELLED: Readonly<Record<string, string>> = { "\\'": "'", "\\0": "\0", "\v": "\\v" };
const same = (field: string): string => field;

const TEXT: Codec = {
  type: "String",
  usual: { pattern: String.raw`[^\t\n]*` },
  encode: same,
  nearest: same,
  print: (sent) => sent.replace(/\\.|\v/g, (escape) => RESPELLED[escape] ?? escape),
};

/** The type by which a column is stored. It is `text` for all that ClickHouse has no exact type for. */
export function storedType(type: DataType): string {
  switch (type.kind) {
    case "numeric": {
      const { precision, scale = 0 } = type;
      if (precision === undefined) return "numeric";
      const digits = Math.max(precision - Math.min(scale, 0), scale);
      return digits <= MOST_DECIMAL_DIGITS ? `numeric(${digits},${Math.max(scale, 0)})` : "text";
    }
    case "timestamp":
      return "timestamp without time zone";
    case "timestamptz":
      return "timestamp with time zone";
    case "array":
      return type.element.kind === "box" ? "text" : `${storedType(type.element)}[]`;
    default:
      return rulesFor(type) ? type.kind : "text";
  }
}

const codecs = new Map<string, Codec>();

/** `stored` comes from `storedType`. */
export function codecOf(stored: string): Codec {
  if (!codecs.has(stored)) codecs.set(stored, newCodec(parseType(stored)));
  return codecs.get(stored)!;
}

function newCodec(stored: DataType): Codec {
  const rules = rulesFor(stored);
  if (!rules) return TEXT;
  const type = stored.text === "numeric" ? parseType(`numeric(${UNBOUNDED.precision},${UNBOUNDED.scale})`) : stored;
  const { usual, send = same, clamp, print = same, dropped = "" } = rules;
  // A float's text only has to name the same float.
  const [canonical, fits] = [canonicalText(type), isFloat(type) ? null : fitTest(ANY_TEXT, type)];
  const rounded = (text: string): string | undefined => {
    const printed = canonical(text);
    return printed === undefined ? undefined : send(encodeValue(printed));
  };
  return {
    type: rules.type,
    viaText: rules.viaText,
    usual: dropped === null ? undefined : { pattern: usual.source.slice(1, -1 - dropped.length), dropped },
    print,
    encode(field) {
      if (usual.test(field)) return send(field);
      const text = decodeValue(field) ?? "";
      return (fits?.(text) ?? true) ? rounded(text) : undefined;
    },
    nearest: (field) => rounded(decodeValue(field) ?? "") ?? clamp?.(field) ?? NULL_FIELD,
  };
}

function rulesFor(type: DataType): Rules | null {
  switch (type.kind) {
    case "boolean":
      return { type: "Bool", usual: /^[tf]$/, send: (field) => String(field === "t"), print: (sent) => sent[0]! };
    case "smallint":
      return { type: "Int16", usual: /^(?:0|-?[1-9]\d{0,3})$/ };
    case "integer":
      return { type: "Int32", usual: /^(?:0|-?[1-9]\d{0,8})$/ };
    case "bigint":
      return { type: "Int64", usual: /^(?:0|-?[1-9]\d{0,17})$/ };
    case "numeric":
      return decimal(type.precision, type.scale);
    case "real":
    case "double precision":
      return float(type.kind);
    case "date":
    case "timestamp":
    case "timestamptz":
      return calendar(type.kind);
    case "uuid":
      return { type: "UUID", usual: /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/ };
    case "bytea":
      return {
        type: "String",
        usual: /^\\\\x[\da-f]*$/,
        dropped: null,
        send: (field) => field.slice(3),
        print: (sent) => `\\\\x${sent}`,
        viaText: { store: (sql) => `unhex(${sql})`, read: (sql) => `lower(hex(${sql}))` },
      };
    default:
      return null;
  }
}

function decimal(declared: number | undefined, scale = UNBOUNDED.scale): Rules {
  const precision = declared ?? UNBOUNDED.precision;
  const whole = precision > scale ? String.raw`0|[1-9]\d{0,${precision - scale - 1}}` : "0";
  const fraction = declared === undefined ? String.raw`(?:\.\d{1,${scale}})?` : String.raw`\.\d{${scale}}`;
  return {
    type: `Decimal(${precision}, ${scale})`,
    usual: new RegExp(`^-?(?:${whole})${scale > 0 ? fraction : ""}$`),
    print: declared === undefined ? trimFraction : same,
    send: (field) => (field === "NaN" ? undefined : field),
  };
}

function float(kind: FloatKind): Rules {
  const type = kind === "real" ? "Float32" : "Float64";
  return {
    type,
    usual: /^-?\d{1,20}(?:\.\d{1,20})?$/,
    print: (sent) => formatFloat(kind, narrow(kind, Number(nonFinite(sent.replace("-nan", "nan")) ?? sent))),
    // The server's formats may miss a float's last bit. A cast does not, under `precise_float_parsing`.
    viaText: { store: (sql) => `cast(${sql} as Nullable(${type}))`, read: same },
  };
}

function calendar(kind: CalendarKind): Rules {
  const [isDate, zone] = [kind === "date", kind === "timestamptz" ? "+00" : ""];
  const dropped = zone && String.raw`\+00`;
  const [first, last] = isDate ? ["1900-01-01", "2299-12-31"] : ["1900-01-01 00:00:00", "2299-12-31 23:59:59.999999"];
  return {
    type: isDate ? "Date32" : "DateTime64(6, 'UTC')",
    usual: new RegExp(`${DAY}${isDate ? "" : CLOCK}${dropped}$`),
    dropped,
    send: (field) =>
      YEARS.test(field) && !field.endsWith("BC") ? field.slice(0, field.length - zone.length) : undefined,
    print: (sent) => trimFraction(sent) + zone,
    clamp(text) {
      const instant = parseInstant(kind, text);
      return instant === undefined ? undefined : instant < 0 ? first : last;
    },
  };
}
