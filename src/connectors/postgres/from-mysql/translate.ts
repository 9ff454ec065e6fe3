import type { Expression } from "../../../domain/mysql-structure.ts";
import type { Column } from "../../../domain/table.ts";
import { parseType } from "../../../values/type.ts";
import { identifier, literal } from "../quote.ts";
import { FUNCTIONS } from "./functions.ts";
import { OPERATORS } from "./operators.ts";
import {
  asJson,
  asMoment,
  asNumber,
  asText,
  bytesValue,
  columnValue,
  numberValue,
  refuse,
  textValue,
  typeOfColumn,
  Untranslatable,
  type Value,
} from "./values.ts";

const TRANSLATIONS = new Map(Object.entries({ ...OPERATORS, ...FUNCTIONS }));
/** These take any number of further arguments. Every other takes just those that its translation names. */
const VARIADIC = new Set([
  ..."= <> <=> < <= > >= between in / div % mod case if coalesce ifnull greatest least concat concat_ws".split(" "),
  ..."substr substring round truncate now current_timestamp curtime current_time utc_timestamp".split(" "),
  "json_object",
  "json_array",
]);

/** Gives a source's column as the destination has it. Undefined if it is left out, or holds other values there. */
export type ColumnFinder = (name: string) => Column | undefined;

/** Null where the work meets something that cannot be translated with certainty. */
export function ifTranslatable<Result>(work: () => Result): Result | null {
  try {
    return work();
  } catch (error) {
    if (error instanceof Untranslatable) return null;
    throw error;
  }
}

/** `row` goes ahead of each column's name, as in `new.`. */
export function translate(expression: Expression, find: ColumnFinder, row = ""): Value {
  switch (expression.kind) {
    case "column": {
      const column = find(expression.name) ?? refuse();
      return columnValue(column, row + identifier(column.name));
    }
    case "string":
      return textValue(expression.value);
    case "number":
      return numberValue(expression.value);
    case "null":
      return { sql: "null", type: "null" };
    case "call": {
      const { name, args } = expression;
      const translation = TRANSLATIONS.get(name) ?? refuse();
      if (args.length < translation.length || (args.length > translation.length && !VARIADIC.has(name))) refuse();
      return translation(...args.map((arg) => translate(arg, find, row)));
    }
    default:
      return refuse();
  }
}

/** The SQL for the value that MySQL would store in the column. */
export function storedValue(expression: Expression, column: Column, find: ColumnFinder, row = ""): string {
  const type = parseType(column.type);
  if (type.kind === "bit") return bitsOf(expression, type.length ?? 1);
  const wanted = typeOfColumn(column);
  if (expression.kind === "hex") {
    if (wanted === "bytes") return bytesValue(expression.value).sql;
    const isUnicode = wanted === "text" && column.native?.charset?.startsWith("utf8");
    return isUnicode ? textValue(Buffer.from(expression.value, "hex").toString()).sql : refuse();
  }

  const value = translate(expression, find, row);
  const written = value.type === "text" ? value.literal : undefined;
  if (value.type === "null") return "null";
  switch (wanted) {
    case "text":
      return value.type === "json" ? `${value.sql}::text` : asText(value).sql;
    case "integer":
    case "decimal":
    case "float":
      return asNumber(value).sql;
    case "date":
    case "datetime": {
      const { sql } = asMoment(value);
      // SyncFlow's session has the catalog print a TIMESTAMP in UTC.
      return type.kind === "timestamptz" && written ? `(${sql}::timestamp at time zone 'UTC')` : sql;
    }
    case "bytes":
      if (written !== undefined) return bytesValue(Buffer.from(written).toString("hex")).sql;
      return value.type === "bytes" ? value.sql : refuse();
    case "json":
      return written === undefined ? `${asJson(value)}::${column.type}` : value.sql;
    case "uuid":
      return value.type === "uuid" ? value.sql : `${asText(value).sql}::uuid`;
    default:
      return written !== undefined || (wanted === "time" && value.type === "time") ? value.sql : refuse();
  }
}

/** A default may hold NUL, which a text cannot. */
export function defaultValue(expression: Expression, column: Column): string {
  const isBytes = expression.kind === "string" && typeOfColumn(column) === "bytes";
  if (isBytes) return bytesValue(Buffer.from(expression.value).toString("hex")).sql;
  // Postgres's defaults cannot read other columns.
  return storedValue(expression, column, () => undefined);
}

/** The source's names of the columns that it reads. */
export function columnsIn(expression: Expression): string[] {
  if (expression.kind === "column") return [expression.name];
  return expression.kind === "call" ? expression.args.flatMap(columnsIn) : [];
}

function bitsOf(expression: Expression, length: number): string {
  const isWhole = expression.kind === "number" && /^\d+$/.test(expression.value);
  const bits =
    expression.kind === "bits" ? expression.value : isWhole ? BigInt(expression.value).toString(2) : refuse();
  return `B${literal(bits.padStart(length, "0"))}`;
}
