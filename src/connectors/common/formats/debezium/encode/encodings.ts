import { type ArrayItem, type Delimiter, delimiterOf, parseArray } from "../../../../../values/array.ts";
import { moneyToDecimal } from "../../../../../values/decimal.ts";
import { readClock } from "../../../../../values/time/printed.ts";
import { type DataType, precisionOf } from "../../../../../values/type.ts";
import { PLACEHOLDER, PLACEHOLDER_BYTES } from "../vocabulary.ts";
import { bitsToBase64, hstoreToJson, pointToJson } from "./literals.ts";
import { dayNumber, intervalMicroseconds, sinceEpoch, zonedTime, zonedTimestamp } from "./times.ts";
import {
  sinceEpochWriter,
  type ValueWriter,
  writeBare,
  writeBoolean,
  writeDayNumber,
  writeDecimal,
  writeFloat,
  writeText,
  zonedTimestampWriter,
} from "./value-writers.ts";

/** A Kafka Connect schema, as its JSON converter writes it. */
export interface FieldSchema {
  readonly type: string;
  readonly name?: string;
  readonly version?: number;
  readonly optional?: boolean;
  readonly field?: string;
  readonly parameters?: Readonly<Record<string, string>>;
  readonly items?: FieldSchema;
  readonly fields?: readonly FieldSchema[];
}

/** The writer belongs to the function, so an encoding that replaces the one cannot keep the other by mistake. */
type ToJson = ((text: string) => string) & { readonly writer?: ValueWriter };

/** How Debezium writes the values of one type. */
export interface Encoding {
  readonly schema: FieldSchema;
  /** Converts Postgres's text to JSON text. No number passes through a double. */
  readonly json: ToJson;
  /** The JSON that stands for an unchanged TOAST value. */
  readonly unavailable: string;
  /** Whether the JSON loses part of this value. */
  readonly loses?: (text: string) => boolean;
}

const NEEDS_ESCAPES = /["\\\p{Cc}]/u;

// Debezium writes the hex digits of an escape in capitals. We must too, because a key's bytes choose its partition.
function quote(text: string): string {
  if (!NEEDS_ESCAPES.test(text)) return `"${text}"`;
  const json = JSON.stringify(text);
  return json.includes("\\u00")
    ? json.replace(/\\(?:u(....)|.)/g, (all, hex?: string) => (hex ? `\\u${hex.toUpperCase()}` : all))
    : json;
}

function encoding(type: string, name: string | null, json: Encoding["json"], more?: Partial<Encoding>): Encoding {
  const schema = name === null ? { type } : { type, name: `io.debezium.${name}`, version: 1 };
  const unavailable = type === "bytes" ? PLACEHOLDER_BYTES.toString("base64") : PLACEHOLDER;
  return { schema, json, unavailable: `"${unavailable}"`, ...more };
}

function withWriter(writer: ValueWriter, json: ToJson): ToJson {
  return Object.assign((value: string) => json(value), { writer });
}

const bare = withWriter(writeBare, (text) => text);
const float = withWriter(writeFloat, (text) => (/\d$/.test(text) ? text : `"${text}"`));
const quoted = withWriter(writeText, quote);
const truth = withWriter(writeBoolean, (text) => (text === "t" ? "true" : "false"));
const decimal = withWriter(writeDecimal, (text) => `"${text.length < 10 ? (NON_FINITE.get(text) ?? text) : text}"`);
const epoch = (digits: 3 | 6): ToJson => withWriter(sinceEpochWriter(digits), (text) => sinceEpoch(text, digits));
const zoned = (digits: number): ToJson =>
  withWriter(zonedTimestampWriter(digits), (text) => `"${zonedTimestamp(text, digits)}"`);
const text = (name: string | null = null): Encoding => encoding("string", name, quoted);
const NON_FINITE = new Map([
  ["NaN", "NAN"],
  ["Infinity", "POSITIVE_INFINITY"],
  ["-Infinity", "NEGATIVE_INFINITY"],
]);

function bits(length: number): Encoding {
  if (length === 1) return encoding("boolean", null, (value) => String(value === "1"));
  const bytes = encoding("bytes", "data.Bits", (value) => `"${bitsToBase64(value)}"`);
  return withParameters(bytes, { length: String(length) });
}

function withParameters(base: Encoding, parameters: FieldSchema["parameters"]): Encoding {
  return { ...base, schema: { ...base.schema, parameters } };
}

function vector(name: string, type: string): Encoding {
  const schema = { type: "array", items: { type, optional: false }, name: `io.debezium.data.${name}`, version: 1 };
  return { schema, json: bare, unavailable: `[${PLACEHOLDER_BYTES.join()}]` };
}

const POINT: FieldSchema = {
  type: "struct",
  fields: [
    { type: "double", optional: false, field: "x" },
    { type: "double", optional: false, field: "y" },
    { type: "bytes", optional: true, field: "wkb" },
    { type: "int32", optional: true, field: "srid" },
  ],
  name: "io.debezium.data.geometry.Point",
  version: 1,
};

const HSTORE = encoding("string", "data.Json", (value) => quote(hstoreToJson(value)), {
  unavailable: quote(JSON.stringify({ [PLACEHOLDER]: PLACEHOLDER })),
});

const EXTENSIONS = new Map([
  ["hstore", HSTORE],
  ["ltree", text("data.Ltree")],
  ["vector", vector("DoubleVector", "double")],
  ["halfvec", vector("FloatVector", "float")],
]);

export function encodingOf(type: DataType): Encoding {
  const digits = precisionOf(type) ?? 6;
  switch (type.kind) {
    case "boolean":
      return encoding("boolean", null, truth);
    case "smallint":
      return encoding("int16", null, bare);
    case "integer":
      return encoding("int32", null, bare);
    case "bigint":
    case "oid":
      return encoding("int64", null, bare);
    case "real":
      return encoding("float", null, float);
    case "double precision":
      return encoding("double", null, float);
    case "numeric":
      return encoding("string", null, decimal);
    case "money":
      return encoding("string", null, (value) => `"${moneyToDecimal(value)}"`);
    case "bytea":
      return encoding("bytes", null, (value) => `"${Buffer.from(value.slice(2), "hex").toString("base64")}"`);
    case "bit":
      return bits(type.length ?? 1);
    case "varbit":
      return { ...bits(type.length ?? 2 ** 31 - 1), loses: () => true };
    case "uuid":
      return text("data.Uuid");
    case "json":
    case "jsonb":
      return text("data.Json");
    case "xml":
      return text("data.Xml");
    case "point":
      return { schema: POINT, json: pointToJson, unavailable: "null" };
    case "date":
      return encoding("int32", "time.Date", withWriter(writeDayNumber, dayNumber));
    case "time":
      if (digits <= 3) return encoding("int32", "time.Time", (value) => String(readClock(value) / 1000));
      return encoding("int64", "time.MicroTime", (value) => String(readClock(value)));
    case "timetz":
      return encoding("string", "time.ZonedTime", (value) => `"${zonedTime(value)}"`, { loses: () => true });
    case "timestamp":
      if (digits <= 3) return encoding("int64", "time.Timestamp", epoch(3));
      return encoding("int64", "time.MicroTimestamp", epoch(6));
    case "timestamptz":
      return encoding("string", "time.ZonedTimestamp", zoned(digits));
    case "interval":
      return encoding("int64", "time.MicroDuration", intervalMicroseconds, { loses: (value) => /[a-z]/.test(value) });
    case "enum":
      return withParameters(text("data.Enum"), { allowed: type.definition.labels.map(({ label }) => label).join() });
    case "array":
      return array(encodingOf(type.element), delimiterOf(type.element));
    case "extension":
      return EXTENSIONS.get(type.name) ?? text();
    case "text":
    case "char":
    case "varchar":
    case "inet":
    case "box":
    case "composite":
    case "range":
    case "multirange":
    case "other":
      return text();
  }
}

function array(element: Encoding, delimiter: Delimiter): Encoding {
  const json = (item: ArrayItem<string>): string =>
    item === null ? "null" : typeof item === "string" ? element.json(item) : `[${item.map(json).join()}]`;
  const numeric = /^(int|float|double)/.test(element.schema.type);
  return {
    schema: { type: "array", items: { ...element.schema, optional: true } },
    json: (value) => json(parseArray(value, delimiter)),
    unavailable: `[${numeric ? PLACEHOLDER_BYTES.join() : element.unavailable}]`,
    // JSON cannot hold an array's lower bounds, as in `[0:1]={a,b}`.
    loses: (value) => element.loses !== undefined || value.startsWith("["),
  };
}
