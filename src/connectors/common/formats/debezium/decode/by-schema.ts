import { memberOf, printJson, textOf, type Json } from "../../../../../values/json.ts";
import { elementOf, parseType } from "../../../../../values/type.ts";
import { Malformed } from "./malformed.ts";
import * as readers from "./readers.ts";
import type { Reading } from "./readers.ts";

/** The columns that a record declares, by name and in their order. */
export type Declared = ReadonlyMap<string, Reading>;

const reading = (type: string, read = readers.plain): Reading => ({ type, read });
const TIMESTAMP = "timestamp without time zone";
const TIME = "time without time zone";

/** A string with no logical type. Decimals are declared in this way too, when Debezium writes them as text. */
export const BARE_TEXT = reading("text");

const PRIMITIVES = new Map([
  ["boolean", reading("boolean", readers.boolean)],
  ["int8", reading("smallint")],
  ["int16", reading("smallint")],
  ["int32", reading("integer")],
  ["int64", reading("bigint")],
  ["float", reading("real")],
  ["float32", reading("real")],
  ["double", reading("double precision")],
  ["float64", reading("double precision")],
  ["bytes", reading("bytea", readers.bytes)],
  ["string", BARE_TEXT],
]);

/** By the last word of the name that Debezium or Kafka Connect gives the type. */
const LOGICAL = new Map([
  ["Date", reading("date", readers.date)],
  ["IsoDate", reading("date", readers.date)],
  ["Time", reading("time(3) without time zone", readers.time(3))],
  ["MicroTime", reading(TIME, readers.time(6))],
  ["NanoTime", reading(TIME, readers.time(9))],
  ["IsoTime", reading(TIME, readers.time(6))],
  ["ZonedTime", reading("time with time zone", readers.zonedTime)],
  ["Timestamp", reading("timestamp(3) without time zone", readers.timestamp(3))],
  ["MicroTimestamp", reading(TIMESTAMP, readers.timestamp(6))],
  ["NanoTimestamp", reading(TIMESTAMP, readers.timestamp(9))],
  ["IsoTimestamp", reading(TIMESTAMP, readers.timestamp(6))],
  ["ZonedTimestamp", reading("timestamp with time zone", readers.timestamp(6, true))],
  ["MicroDuration", reading("interval", readers.interval(6))],
  ["NanoDuration", reading("interval", readers.interval(9))],
  ["Interval", reading("interval")],
  ["VariableScaleDecimal", reading("numeric", readers.variableDecimal)],
  ["Uuid", reading("uuid")],
  // This is not jsonb, which would reorder members and drop repeated ones.
  ["Json", reading("json")],
  ["Xml", reading("xml")],
  ["Point", reading("point", readers.point)],
]);

/** MySQL's TIME runs from -838 to 838 hours. */
const MYSQL_TIMES = new Map([
  ["MicroTime", reading("interval", readers.interval(6))],
  ["NanoTime", reading("interval", readers.interval(9))],
]);

/** Reads the row's columns from the schema of an envelope. */
export function columnsOfSchema(envelope: Json): Declared {
  const part = (name: string) => fieldsOf(envelope).find((field) => memberOf(field, "field") === name);
  const isMysql = /\.(mysql|mariadb)\./.test(textOf(memberOf(part("source"), "name")) ?? "");
  return columnsOfRow(part("after") ?? part("before"), isMysql);
}

/** Reads the columns from the schema of a row or a key. */
export function columnsOfRow(row: Json | undefined, isMysql = false): Declared {
  const fields = fieldsOf(row);
  return new Map(fields.map((field) => [textOf(memberOf(field, "field")) ?? "", readingOf(field, isMysql)]));
}

function fieldsOf(struct: Json | undefined): Json[] {
  const fields = memberOf(struct, "fields");
  return Array.isArray(fields) ? fields : [];
}

function readingOf(schema: Json | undefined, isMysql: boolean): Reading {
  const type = textOf(memberOf(schema, "type")) ?? "";
  const name = textOf(memberOf(schema, "name")) ?? "";
  const word = /^(?:io\.debezium|org\.apache\.kafka\.connect)\..*\.(\w+)$/.exec(name)?.[1] ?? "";
  const parameter = (key: string) => textOf(memberOf(memberOf(schema, "parameters"), key));

  const logical = (isMysql ? MYSQL_TIMES.get(word) : undefined) ?? LOGICAL.get(word);
  if (logical) return logical;
  if (word === "Decimal") return decimal(Number(parameter("scale")), Number(parameter("connect.decimal.precision")));
  if (word === "Bits") return bits(Number(parameter("length")));
  if (type === "string" && /^(numeric|decimal|number)/i.test(parameter("__debezium.source.column.type") ?? ""))
    return reading("numeric", readers.decimalText);
  if (type === "struct" || type === "map") return reading("jsonb", printJson);
  if (type === "array") {
    const element = readingOf(memberOf(schema, "items"), isMysql);
    return reading(`${elementOf(parseType(element.type)).text}[]`, readers.arrayOf(element.read));
  }
  const primitive = PRIMITIVES.get(type);
  if (!primitive) throw new Malformed("its schema has a type that Kafka Connect does not define");
  return primitive;
}

function decimal(scale: number, precision: number): Reading {
  const fits = Number.isInteger(precision) && precision >= 1 && precision <= 1000 && scale >= 0 && scale <= precision;
  const type = fits && Number.isInteger(scale) ? `numeric(${precision},${scale})` : "numeric";
  return reading(type, readers.scaledDecimal(scale));
}

function bits(length: number): Reading {
  const fixed = Number.isInteger(length) && length >= 1 && length <= 65_535;
  return fixed ? reading(`bit(${length})`, readers.bits(length)) : reading("bit varying", readers.bits());
}
