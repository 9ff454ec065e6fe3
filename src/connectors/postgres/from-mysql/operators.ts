import { literal } from "../quote.ts";
import { asCondition, asMoment, asNumber, asText, comparable, foldsCase, refuse, unify, type Value } from "./values.ts";

export type Translation = (...args: Value[]) => Value;

const INTERVAL_UNITS = ["microsecond", "second", "minute", "hour", "day", "week", "month", "year"];
/** What means the same to Postgres as to PCRE and ICU: no look-around, flags, back references or word boundaries. */
const PLAIN_PATTERN =
  /^(?:\\[^\w\s]|\\[dsw]|\[\^?(?:\[:[a-z]+:\]|\\[^\w\s]|\\[dsw]|[^\\[\]&])+\]|(?!\(\?|[*+?}]\+)[^\\[])*$/;

const condition = (sql: string): Value => ({ sql: `(${sql})`, type: "boolean" });

/** The order of texts depends on a collation that Postgres lacks. */
function ordered(values: readonly Value[]): string[] {
  return values.every(({ type }) => type === "text" || type === "uuid") ? refuse() : comparable(values);
}

function arithmetic(operator: string, ...operands: Value[]): Value {
  const { values, type } = unify(operands.map(asNumber));
  // MySQL computes in 64 bits, where Postgres would overflow an integer or round a real.
  const width = type === "float" ? "::float8" : type === "integer" ? "::bigint" : "";
  return { sql: `(${values[0]!.sql}${width} ${operator} ${values[1]!.sql})`, type };
}

function sum(operator: string): Translation {
  return (left, right) => {
    if (right.type !== "interval") return arithmetic(operator, left, right);
    return { sql: `(${asMoment(left).sql} ${operator} ${right.sql})`, type: "datetime" };
  };
}

/** MySQL gives NULL for a division by zero. */
function division(sql: (left: string, right: string) => string, result: "integer" | "decimal"): Translation {
  return (...operands) => {
    const { values, type } = unify(operands.map(asNumber));
    if (type === "float") refuse();
    return { sql: sql(`${values[0]!.sql}::numeric`, `nullif(${values[1]!.sql}, 0)`), type: result };
  };
}

function matching(exact: string, caseless: string, accepts: (pattern: string) => boolean): Translation {
  return (value, pattern) => {
    if (pattern.type !== "text" || pattern.literal === undefined || !accepts(pattern.literal)) refuse();
    return condition(`${asText(value).sql} ${foldsCase(value.collation) ? caseless : exact} ${pattern.sql}`);
  };
}

const remainder = division((left, right) => `mod(${left}, ${right})`, "decimal");
const regexp = matching("~", "~*", (pattern) => PLAIN_PATTERN.test(pattern));

/** By MySQL's name, which is as the expression's reader gives it. */
export const OPERATORS: Readonly<Record<string, Translation>> = {
  and: (left, right) => condition(`${asCondition(left)} and ${asCondition(right)}`),
  or: (left, right) => condition(`${asCondition(left)} or ${asCondition(right)}`),
  xor: (left, right) => condition(`${asCondition(left)} <> ${asCondition(right)}`),
  not: (value) => condition(`not ${asCondition(value)}`),
  "is null": ({ sql }) => condition(`${sql} is null`),
  "is true": (value) => condition(`${asCondition(value)} is true`),
  "is false": (value) => condition(`${asCondition(value)} is false`),

  "=": (...values) => condition(comparable(values).join(" = ")),
  "<>": (...values) => condition(comparable(values).join(" <> ")),
  "<=>": (...values) => condition(comparable(values).join(" is not distinct from ")),
  "<": (...values) => condition(ordered(values).join(" < ")),
  "<=": (...values) => condition(ordered(values).join(" <= ")),
  ">": (...values) => condition(ordered(values).join(" > ")),
  ">=": (...values) => condition(ordered(values).join(" >= ")),
  between(...values) {
    const [value, least, most] = ordered(values);
    return condition(`${value} between ${least} and ${most}`);
  },
  in(...values) {
    const [value, ...list] = comparable(values);
    return condition(`${value} in (${list.join(", ")})`);
  },
  like: matching("like", "ilike", (pattern) => !pattern.endsWith("\\")),
  regexp,
  regexp_like: regexp,

  "+": sum("+"),
  "-": sum("-"),
  "*": (left, right) => arithmetic("*", left, right),
  "/": division((left, right) => `(${left} / ${right})`, "decimal"),
  div: division((left, right) => `div(${left}, ${right})`, "integer"),
  "%": remainder,
  mod: remainder,
  negate: (value) => arithmetic("-", { sql: "0", type: "integer" }, value),
  interval(amount, { literal: unit = "" }) {
    if (amount.type !== "integer" || !INTERVAL_UNITS.includes(unit)) refuse();
    return { sql: `(${amount.sql} * interval ${literal(`1 ${unit}`)})`, type: "interval" };
  },
};
