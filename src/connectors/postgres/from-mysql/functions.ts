import { literal } from "../quote.ts";
import type { Translation } from "./operators.ts";
import {
  asCondition,
  asJson,
  asMoment,
  asNumber,
  asText,
  collationOf,
  comparable,
  refuse,
  unify,
  type Value,
} from "./values.ts";

/** Members only. MySQL takes a scalar for an array of one, and Postgres takes a number for an index. */
const JSON_PATH = /^\$(?:\.(?:[a-z_]\w*|"[a-z_][\w -]*"))+$/i;

const text = (sql: string, ...from: Value[]): Value => ({ sql, type: "text", collation: collationOf(from) });
const integer = (sql: string): Value => ({ sql, type: "integer", printed: `${sql}::text` });

function ofText(name: string): Translation {
  return (value) => text(`${name}(${asText(value).sql})`, value);
}

/** The two engines differ in what a negative position or length means. */
function count({ type, literal: digits }: Value, least: number): string {
  return type === "integer" && Number(digits) >= least ? digits! : refuse();
}

function choice(sql: (results: string[]) => string, results: readonly Value[]): Value {
  const { values, type, collation } = unify(results);
  const written = values.map((value) => (value.type === "json" ? asJson(value) : value.sql));
  return { sql: sql(written), type, collation };
}

/** Takes pairs of a condition and a result, and then the result for all other cases. */
function cases(...args: Value[]): Value {
  const isCondition = (place: number): boolean => place % 2 === 0 && place < args.length - 1;
  const conditions = args.filter((_, place) => isCondition(place)).map(asCondition);
  const branches = (results: string[]): string[] => conditions.map((test, at) => `when ${test} then ${results[at]}`);
  const results = args.filter((_, place) => !isCondition(place));
  return choice((each) => `case ${branches(each).join(" ")} else ${each.at(-1)} end`, results);
}

function coalesce(...values: Value[]): Value {
  return choice((each) => `coalesce(${each.join(", ")})`, values);
}

/** Postgres would pass over a NULL. */
function extreme(name: string): Translation {
  return (...values) => {
    if (values.some(({ type }) => type === "text")) refuse();
    const anyNull = values.map(({ sql }) => `${sql} is null`).join(" or ");
    return choice((each) => `case when ${anyNull} then null else ${name}(${each.join(", ")}) end`, values);
  };
}

function ofExactNumber(name: string): Translation {
  return (value, ...digits) => {
    const { sql, type } = asNumber(value);
    if (type === "float" || digits.length > 1) refuse();
    return { sql: `${name}(${[`${sql}::numeric`, ...digits.map((each) => count(each, 0))].join(", ")})`, type };
  };
}

function datePart(part: string): Translation {
  return (value) => integer(`extract(${part} from ${asMoment(value).sql})::int`);
}

/** MySQL cuts the time off where Postgres would round it up, and takes it from the statement's start. */
function clock(digits: readonly Value[]): string {
  const precision = Number(digits[0]?.literal ?? 0);
  if (precision > 3) return "statement_timestamp()";
  return `date_trunc('${precision === 0 ? "second" : "milliseconds"}', statement_timestamp())`;
}

function jsonAt(document: Value, { literal: path = "" }: Value): string {
  if (!JSON_PATH.test(path)) refuse();
  const members = path.split(".").slice(1);
  return `(${[asJson(document), ...members.map((member) => literal(member.replaceAll('"', "")))].join(" -> ")})`;
}

function jsonOf(builder: string): Translation {
  return (...values) => {
    if (values.some(({ type }) => !["text", "integer", "null"].includes(type))) refuse();
    return { sql: `${builder}(${values.map(({ sql }) => sql).join(", ")})`, type: "json" };
  };
}

const now: Translation = (...digits) => ({ sql: clock(digits), type: "datetime" });
const today: Translation = () => ({ sql: "current_date", type: "date" });
const timeOfDay: Translation = (...digits) => ({ sql: `${clock(digits)}::time::interval`, type: "time" });
const dateOf: Translation = (value) => ({ sql: `${asMoment(value).sql}::date`, type: "date" });
const hexBytes = (sql: string): Value => ({ sql: `decode(${sql}, 'hex')`, type: "bytes" });
const substring: Translation = (value, start, ...length) =>
  text(`substr(${[asText(value).sql, count(start, 1), ...length.map((each) => count(each, 0))].join(", ")})`, value);

/** Postgres counts the bytes of UTF-8. */
const byteLength: Translation = ({ sql, type, collation = "" }) => {
  if (type === "bytes" || (type === "text" && /^(?:utf8|ascii)/.test(collation)))
    return integer(`octet_length(${sql})`);
  return type === "text" && collation.startsWith("latin1_") ? integer(`length(${sql})`) : refuse();
};

export const FUNCTIONS: Readonly<Record<string, Translation>> = {
  case: cases,
  if: cases,
  coalesce,
  ifnull: coalesce,
  nullif: (value, other) =>
    cases(
      { sql: `(${comparable([value, other]).join(" = ")})`, type: "boolean" },
      { sql: "null", type: "null" },
      value,
    ),
  greatest: extreme("greatest"),
  least: extreme("least"),

  lower: ofText("lower"),
  lcase: ofText("lower"),
  upper: ofText("upper"),
  ucase: ofText("upper"),
  trim: ofText("btrim"),
  ltrim: ofText("ltrim"),
  rtrim: ofText("rtrim"),
  reverse: ofText("reverse"),
  md5: (value) => (/^(?:utf8|ascii)/.test(value.collation ?? "") ? ofText("md5")(value) : refuse()),
  concat: (...values) => text(`(${values.map((value) => asText(value).sql).join(" || ")})`, ...values),
  concat_ws: (...values) => text(`concat_ws(${values.map((value) => asText(value).sql).join(", ")})`, ...values),
  replace: (value, from, to) => text(`replace(${[value, from, to].map((each) => asText(each).sql).join(", ")})`, value),
  left: (value, length) => text(`left(${asText(value).sql}, ${count(length, 0)})`, value),
  right: (value, length) => text(`right(${asText(value).sql}, ${count(length, 0)})`, value),
  substr: substring,
  substring,
  char_length: (value) => integer(`length(${asText(value).sql})`),
  length: byteLength,
  octet_length: byteLength,

  abs: (value) => ({ sql: `abs(${asNumber(value).sql})`, type: asNumber(value).type }),
  round: ofExactNumber("round"),
  truncate: ofExactNumber("trunc"),
  floor: ofExactNumber("floor"),
  ceiling: ofExactNumber("ceil"),
  rand: () => ({ sql: "random()", type: "float" }),

  now,
  current_timestamp: now,
  curdate: today,
  current_date: today,
  curtime: timeOfDay,
  current_time: timeOfDay,
  utc_timestamp: (...digits) => ({ sql: `(${clock(digits)} at time zone 'UTC')`, type: "datetime" }),
  utc_date: () => ({ sql: "(statement_timestamp() at time zone 'UTC')::date", type: "date" }),
  unix_timestamp: () => integer("floor(extract(epoch from statement_timestamp()))::bigint"),
  "cast as date": dateOf,
  year: datePart("year"),
  quarter: datePart("quarter"),
  month: datePart("month"),
  dayofmonth: datePart("day"),
  to_days: (value) => integer(`(${dateOf(value).sql} - date '0001-01-01' + 366)`),

  uuid: () => text("gen_random_uuid()::text"),
  uuid_to_bin: (value) => hexBytes(`replace(${asText(value).sql}, '-', '')`),
  unhex: (value) => hexBytes(asText(value).sql),

  json_object: jsonOf("jsonb_build_object"),
  json_array: jsonOf("jsonb_build_array"),
  "cast as json": (value) => ({ sql: asJson(value), type: "json" }),
  json_valid: ({ sql, type }) =>
    type === "json" ? { sql: `(case when ${sql} is not null then true end)`, type: "boolean" } : refuse(),
  json_extract: (document, path) => ({ sql: jsonAt(document, path), type: "json" }),
  // Postgres turns JSON's null into NULL, and MySQL into the word.
  json_unquote: (value) => ({
    type: "text",
    sql: `coalesce(${asJson(value)} #>> '{}', ${asJson(value)}::text)`,
    collation: "utf8mb4_bin",
  }),
};
