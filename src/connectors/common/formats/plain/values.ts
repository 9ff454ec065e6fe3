// Converts Postgres's text of a value to the JSON of a plain record. No number passes through a double.

import type { Column, Shape } from "../../../../domain/table.ts";
import { valueUnfit } from "../../../../domain/unfit.ts";
import { type ArrayItem, delimiterOf, parseArray } from "../../../../values/array.ts";
import { moneyToDecimal } from "../../../../values/decimal.ts";
import { isJson } from "../../../../values/json.ts";
import { isoDate, isoDuration, isoTimestamp, isoZonedTime } from "../../../../values/time/iso.ts";
import { type DataType, parseType } from "../../../../values/type.ts";

export type ToJson = (text: string) => string;

const bare: ToJson = (text) => text;
const quoted: ToJson = (text) => JSON.stringify(text);

/** The function throws a `rejected` error for a value that is not of the column's type. */
export function plainValue(table: Shape, column: Column): ToJson {
  const type = parseType(column.type, table.types);
  const mysqlType = column.native?.type ?? "";
  // These have a wider type in Postgres than they need.
  if (type.kind === "bigint" && /^int\b/.test(mysqlType)) return bare;
  if (type.kind === "interval" && /^time\b/.test(mysqlType)) return quoted;
  return toJson(type, (text) => {
    // A Kafka source passes on whatever a record calls JSON, and that must not break the record around it.
    if (!isJson(text)) throw valueUnfit(table, column);
    // In valid JSON these lie only between tokens. Without them, a record is one line.
    return text.replace(/[\n\r\t]/g, "");
  });
}

function toJson(type: DataType, document: ToJson): ToJson {
  switch (type.kind) {
    case "boolean":
      return (text) => String(text === "t");
    case "smallint":
    case "integer":
    case "oid":
      return bare;
    case "real":
    case "double precision":
      // JSON has no NaN and no infinities.
      return (text) => (/\d$/.test(text) ? text : quoted(text));
    case "money":
      return (text) => quoted(moneyToDecimal(text));
    case "bytea":
      return (text) => `"${Buffer.from(text.slice(2), "hex").toString("base64")}"`;
    case "json":
    case "jsonb":
      return document;
    case "date":
      return (text) => quoted(isoDate(text));
    case "timetz":
      return (text) => quoted(isoZonedTime(text));
    case "timestamp":
      return (text) => quoted(isoTimestamp(text, ""));
    case "timestamptz":
      return (text) => quoted(isoTimestamp(text, "Z"));
    case "interval":
      return (text) => quoted(isoDuration(text));
    case "array": {
      const [element, delimiter] = [toJson(type.element, document), delimiterOf(type.element)];
      const item = (each: ArrayItem<string>): string =>
        each === null ? "null" : typeof each === "string" ? element(each) : `[${each.map(item).join()}]`;
      return (text) => item(parseArray(text, delimiter));
    }
    default:
      return quoted;
  }
}
