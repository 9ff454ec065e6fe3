// MySQL converts between types wherever they meet, and Postgres does not. So each translated value knows its type, and
// only those meetings are translated whose result is the same in both.

import type { Column } from "../../../domain/table.ts";
import { isValidDate } from "../../../values/time/calendar.ts";
import { type DataType, parseType } from "../../../values/type.ts";
import { literal } from "../quote.ts";
import { collationIgnoresCase } from "./caseless.ts";

export type ValueType =
  | "null"
  | "boolean"
  | "integer"
  | "decimal"
  | "float"
  | "text"
  | "bytes"
  | "date"
  | "datetime"
  | "time"
  | "interval"
  | "json"
  | "uuid"
  | "other";

export interface Value {
  /** It needs no further parentheses. */
  readonly sql: string;
  readonly type: ValueType;
  /** For a literal, its text. */
  readonly literal?: string;
  /** For text that comes from a column, MySQL's collation. */
  readonly collation?: string | undefined;
  /** The SQL for the text that MySQL would print for it, where that is certain. */
  readonly printed?: string;
}

/** Postgres would compute something else, or might. */
export class Untranslatable extends Error {}

export function refuse(): never {
  throw new Untranslatable();
}

const NUMBER_TYPES: readonly ValueType[] = ["integer", "decimal", "float"];
const NUMBER = /^-?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?$/i;
const DATE = /^(\d{4})-(\d\d)-(\d\d)( \d\d:\d\d:\d\d(?:\.\d+)?)?$/;
const TYPES: Partial<Record<DataType["kind"], ValueType>> = {
  smallint: "integer",
  integer: "integer",
  bigint: "integer",
  numeric: "decimal",
  real: "float",
  "double precision": "float",
  text: "text",
  varchar: "text",
  bytea: "bytes",
  date: "date",
  timestamp: "datetime",
  timestamptz: "datetime",
  interval: "time",
  json: "json",
  jsonb: "json",
  uuid: "uuid",
};

export function typeOfColumn({ type }: Column): ValueType {
  return TYPES[parseType(type).kind] ?? "other";
}

export function columnValue(column: Column, sql: string): Value {
  const type = typeOfColumn(column);
  // The cast keeps citext's own operators and functions out of it.
  if (type === "text") return { sql: `${sql}::text`, type, collation: column.native?.collation };
  if (type === "date") return { sql, type, printed: `to_char(${sql}, 'YYYY-MM-DD')` };
  if (/zerofill|^year/.test(column.native?.type ?? "")) return { sql, type };
  return { sql, type, ...((type === "integer" || type === "decimal") && { printed: `${sql}::text` }) };
}

export function textValue(text: string): Value {
  return text.includes("\0") ? refuse() : { sql: literal(text), type: "text", literal: text };
}

export function numberValue(text: string): Value {
  if (!NUMBER.test(text)) refuse();
  const type = /e/i.test(text) ? "float" : text.includes(".") ? "decimal" : "integer";
  const sql = text.startsWith("-") ? `(${text})` : text;
  return {
    sql: type === "float" ? `${sql}::float8` : sql,
    type,
    literal: text,
    ...(type === "integer" && { printed: `${sql}::text` }),
  };
}

export function bytesValue(hex: string): Value {
  return { sql: `${literal(`\\x${hex}`)}::bytea`, type: "bytes" };
}

export function asNumber(value: Value): Value {
  if (value.type === "boolean") return { sql: `${value.sql}::int`, type: "integer" };
  if (value.type === "null") return { sql: "null::int", type: "integer" };
  if (value.type === "text" && value.literal !== undefined) return numberValue(value.literal);
  return NUMBER_TYPES.includes(value.type) ? value : refuse();
}

export function asCondition(value: Value): string {
  if (value.type === "text") refuse();
  return value.type === "boolean" ? value.sql : `(${asNumber(value).sql} <> 0)`;
}

export function asText(value: Value): Value {
  if (value.type === "text") return value;
  if (value.type === "null") return { sql: "null::text", type: "text" };
  return { sql: value.printed ?? refuse(), type: "text" };
}

export function asMoment(value: Value): Value {
  if (value.type === "date" || value.type === "datetime") return value;
  const [, year, month, day, time] = (value.type === "text" && DATE.exec(value.literal ?? "")) || [];
  if (!Number(year) || !isValidDate(Number(year), Number(month), Number(day))) refuse();
  return { sql: `${value.sql}::${time ? "timestamp" : "date"}`, type: time ? "datetime" : "date" };
}

export function asJson(value: Value): string {
  if (value.type === "json") return `${value.sql}::jsonb`;
  return value.type === "text" && value.literal !== undefined ? `${value.sql}::jsonb` : refuse();
}

/** Converts the values to one type, as for a comparison or for the branches of a CASE. */
export function unify(values: readonly Value[]): { values: Value[]; type: ValueType; collation?: string | undefined } {
  const types = new Set<ValueType>(values.map(({ type }) => type).filter((type) => type !== "null"));
  const convert = (type: ValueType, how: (value: Value) => Value) => ({
    type,
    values: values.map((value) => (value.type === "null" ? value : how(value))),
  });
  if (types.size <= 1) {
    const [type = "null"] = types;
    return { ...convert(type, (value) => value), collation: collationOf(values) };
  }
  if (types.has("date") || types.has("datetime")) return convert(types.has("datetime") ? "datetime" : "date", asMoment);
  if (types.has("text")) refuse();
  return convert(NUMBER_TYPES.findLast((type) => types.has(type)) ?? "integer", asNumber);
}

export function collationOf(values: readonly Value[]): string | undefined {
  const [collation, other] = new Set(values.flatMap((value) => value.collation ?? []));
  return other ? refuse() : collation;
}

/** The SQL for the values, in a form in which Postgres finds those equal that MySQL does. It cannot ignore accents. */
export function comparable(operands: readonly Value[]): string[] {
  const { values, type, collation } = unify(operands);
  if (type === "json" || type === "other" || type === "interval") refuse();
  if (type !== "text") return values.map(({ sql }) => sql);
  const [lowers, trims] = [foldsCase(collation), !/_0900_|_nopad_/.test(collation!)];
  return values.map(({ sql, literal: text }) => {
    const isPlain = text !== undefined && /^[ -@[-~]*$/.test(text) && !text.endsWith(" ");
    const trimmed = trims && !isPlain ? `rtrim(${sql})` : sql;
    return lowers && !isPlain ? `lower(${trimmed})` : trimmed;
  });
}

/** Fails for text whose collation is not known, or has rules of its own for case. */
export function foldsCase(collation: string | undefined): boolean {
  if (collation === undefined || (collation.endsWith("_ci") && !collationIgnoresCase(collation))) refuse();
  return collationIgnoresCase(collation);
}
