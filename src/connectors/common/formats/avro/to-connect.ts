import type { FieldSchema } from "../debezium/encode/encodings.ts";
import { type AvroType, withoutNull } from "./schema.ts";

export const DECIMAL = "org.apache.kafka.connect.data.Decimal";
export const VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal";
export const PRECISION = "connect.decimal.precision";

const CONNECT_TYPES: Readonly<Record<AvroType["kind"], string>> = {
  null: "string",
  boolean: "boolean",
  int: "int32",
  long: "int64",
  float: "float",
  double: "double",
  bytes: "bytes",
  fixed: "bytes",
  string: "string",
  enum: "string",
  record: "struct",
  union: "struct",
  array: "array",
  map: "map",
};

/** Debezium's name for each of Avro's logical types, by that and the type which it annotates. */
const LOGICAL_NAMES = new Map([
  ["date int", "time.Date"],
  ["time-millis int", "time.Time"],
  ["time-micros long", "time.MicroTime"],
  ["timestamp-millis long", "time.Timestamp"],
  ["timestamp-micros long", "time.MicroTimestamp"],
  ["timestamp-nanos long", "time.NanoTimestamp"],
  ["uuid string", "data.Uuid"],
]);

/** The schema that Kafka Connect's JSON converter would write for the same data, as far as the decoder uses it. */
export function connectSchemaOf(written: AvroType): FieldSchema {
  const type = withoutNull(written);
  const { "connect.type": narrower, "connect.name": name, "connect.parameters": parameters } = type.attributes;
  return {
    type: narrower === "int8" || narrower === "int16" ? narrower : CONNECT_TYPES[type.kind],
    ...(type.kind === "record" && {
      name: type.name,
      fields: type.fields.map((field) => ({ ...connectSchemaOf(field.type), field: field.name })),
    }),
    ...(type.kind === "array" && { items: connectSchemaOf(type.items) }),
    ...logicalTypeOf(type),
    ...(typeof name === "string" && { name }),
    ...(typeof parameters === "object" && parameters && { parameters: parameters as FieldSchema["parameters"] }),
  };
}

function logicalTypeOf({ kind, attributes }: AvroType): Partial<FieldSchema> {
  const { logicalType, precision, scale = 0, "connect.name": connectName } = attributes;
  if (typeof logicalType !== "string") return {};
  if (logicalType === "decimal" && CONNECT_TYPES[kind] === "bytes") {
    // The converter makes up a precision for a decimal that has none, so only its own parameter counts.
    const declared = connectName === undefined && { [PRECISION]: JSON.stringify(precision) };
    return { name: DECIMAL, parameters: { scale: JSON.stringify(scale), ...declared } };
  }
  const name = LOGICAL_NAMES.get(`${logicalType.replace(/^local-/, "")} ${kind}`);
  return name ? { name: `io.debezium.${name}` } : {};
}
