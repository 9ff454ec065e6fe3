// Where a column's Avro differs from its JSON: decimals are bytes, as Debezium writes them by default, an array has
// one dimension, since a schema must declare each, and a number has 64 bits.

import { type Decimal, parseDecimal, roundDecimal } from "../../../../values/decimal.ts";
import { type Json, JsonNumber } from "../../../../values/json.ts";
import type { DataType } from "../../../../values/type.ts";
import { PLACEHOLDER, PLACEHOLDER_BASE64, PLACEHOLDER_BYTES } from "../debezium/vocabulary.ts";
import type { ConnectSchema } from "./from-connect.ts";
import { DECIMAL, PRECISION, VARIABLE_DECIMAL } from "./to-connect.ts";

export interface AvroColumn {
  readonly schema: ConnectSchema;
  /** If Avro cannot hold the value, this calls `onLoss`, and gives what would replace it. */
  readonly convert: (value: Json, onLoss: () => void) => Json;
}

const MONEY_SCALE = 2;
const LONG_DIGITS = 19;
const VARIABLE_SCALE: ConnectSchema = {
  type: "struct",
  fields: [
    { type: "int32", field: "scale" },
    { type: "bytes", field: "value" },
  ],
  name: VARIABLE_DECIMAL,
  version: 1,
  doc: "Variable scaled decimal",
};

/** Undefined if the column's JSON needs no change. With `textDecimals`, decimals stay strings. */
export function avroColumn(schema: ConnectSchema, type: DataType, textDecimals: boolean): AvroColumn | undefined {
  if (type.kind === "array") return array(schema, avroColumn(schema.items!, type.element, textDecimals));
  // MySQL's unsigned bigint is a numeric that is written as a number.
  const mayOverflow = type.kind === "interval" || type.kind === "timestamp" || type.kind === "numeric";
  if (mayOverflow && schema.type === "int64") return { schema, convert: withinLong };
  if (type.kind === "point") return { schema: { ...schema, doc: "Geometry (POINT)" }, convert: (value) => value };
  if (textDecimals) return undefined;
  if (type.kind === "money") return decimal(schema, MONEY_SCALE);
  return type.kind === "numeric" ? decimal(schema, type.scale, type.precision) : undefined;
}

/** Postgres's longest intervals and latest timestamps have more microseconds than a long can count. */
function withinLong(value: Json, onLoss: () => void): Json {
  const count = value instanceof JsonNumber && value.text.length >= LONG_DIGITS ? BigInt(value.text) : 0n;
  if (BigInt.asIntN(64, count) === count) return value;
  onLoss();
  return null;
}

function array(schema: ConnectSchema, element: AvroColumn | undefined): AvroColumn {
  // A vector is an array itself.
  const isRow = (item: Json): item is Json[] =>
    Array.isArray(item) && (!schema.items!.items || item.some(Array.isArray));
  const flatten = (items: Json[]): Json[] => items.flatMap((item) => (isRow(item) ? flatten(item) : [item]));
  return {
    schema: { ...schema, items: element?.schema ?? schema.items },
    convert(value, onLoss) {
      if (!Array.isArray(value)) return value;
      const isNested = value.some(isRow);
      if (isNested) onLoss();
      const items = isNested ? flatten(value) : value;
      return element ? items.map((item) => element.convert(item, onLoss)) : items;
    },
  };
}

function decimal({ optional, field }: ConnectSchema, scale: number | undefined, precision?: number): AvroColumn {
  const parameters = { scale: String(scale), ...(precision !== undefined && { [PRECISION]: String(precision) }) };
  const schema = scale === undefined ? VARIABLE_SCALE : { type: "bytes", name: DECIMAL, version: 1, parameters };
  const written = (bytes: string, ownScale: number): Json =>
    scale === undefined
      ? new Map<string, Json>().set("scale", new JsonNumber(String(ownScale))).set("value", bytes)
      : bytes;
  return {
    schema: { ...schema, optional, field },
    convert(value, onLoss) {
      if (typeof value !== "string") return value;
      if (value === PLACEHOLDER) return written(PLACEHOLDER_BASE64, 0);
      const exact = parseDecimal(value);
      const bytes = exact && twosComplement(scale === undefined ? exact.units : unitsAt(exact, scale));
      // NaN and the infinities have no bytes, and one number has those of the placeholder.
      if (bytes && !bytes.equals(PLACEHOLDER_BYTES)) return written(bytes.toString("base64"), exact.scale);
      onLoss();
      return null;
    },
  };
}

/** The value times ten to the power of `scale`, which may be negative. */
function unitsAt(value: Decimal, scale: number): bigint {
  const { units } = roundDecimal(value, scale);
  return scale < 0 ? units / 10n ** BigInt(-scale) : units;
}

/** Big-endian, in the fewest bytes, as Java writes it. */
function twosComplement(units: bigint): Buffer {
  const magnitude = units < 0n ? ~units : units;
  const bytes = Math.floor(magnitude.toString(2).length / 8) + 1;
  return Buffer.from(
    BigInt.asUintN(8 * bytes, units)
      .toString(16)
      .padStart(2 * bytes, "0"),
    "hex",
  );
}
