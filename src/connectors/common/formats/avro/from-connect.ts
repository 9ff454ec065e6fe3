import type { FieldSchema } from "../debezium/encode/encodings.ts";
import { COLUMN_ATTRIBUTE } from "./schema.ts";
import { DECIMAL, PRECISION } from "./to-connect.ts";

/** With the parts of a Kafka Connect schema that SyncFlow's JSON leaves out. */
export interface ConnectSchema extends FieldSchema {
  readonly doc?: string;
  readonly default?: string;
  readonly items?: ConnectSchema;
  readonly fields?: readonly ConnectSchema[];
}

const AVRO_TYPES = new Map([
  ["int8", "int"],
  ["int16", "int"],
  ["int32", "int"],
  ["int64", "long"],
]);
/** What the converter declares for a decimal that has no precision. */
const DEFAULT_PRECISION = 64;

/** Respells a name as Debezium's adjustment mode `avro` does. */
export function avroName(name: string): string {
  return name.replace(/\W/g, "_").replace(/^(?=\d|$)/, "_");
}

export function avroFullName(name: string): string {
  return name.split(".").map(avroName).join(".");
}

/**
 * The schema that Confluent's AvroConverter registers. Members come in its order too: a registry may tell schemas apart
 * by their text, and a key's id chooses its partition.
 */
export function avroSchemaOf(schema: ConnectSchema, namespace = "", defined = new Set<string>()): unknown {
  const type = requiredType(schema, namespace, defined);
  if (!schema.optional) return type;
  // A default is of a union's first type.
  return schema.default === undefined ? ["null", type] : [type, "null"];
}

function requiredType(schema: ConnectSchema, namespace: string, defined: Set<string>): unknown {
  const { type, name, doc, version, parameters, items } = schema;
  const attributes = {
    "connect.doc": doc,
    "connect.version": version,
    "connect.parameters": parameters,
    "connect.default": schema.default,
    "connect.name": name && avroFullName(name),
    "connect.type": type === "int8" || type === "int16" ? type : undefined,
  };
  if (type === "struct") return recordType(schema, attributes, namespace, defined);
  if (items) return { type, items: avroSchemaOf(items, namespace, defined), ...attributes };
  if (name === DECIMAL) {
    const [scale, precision] = [Number(parameters!.scale), Number(parameters![PRECISION] ?? DEFAULT_PRECISION)];
    const isAllowed = scale >= 0 && scale <= precision;
    return { type, scale, precision, ...attributes, logicalType: isAllowed ? "decimal" : undefined };
  }
  const primitive = AVRO_TYPES.get(type) ?? type;
  return Object.values(attributes).some((each) => each !== undefined) ? { type: primitive, ...attributes } : primitive;
}

/** A record is defined where it first occurs, and named from then on. */
function recordType(schema: ConnectSchema, attributes: object, outer: string, defined: Set<string>): unknown {
  const fullName = avroFullName(schema.name!);
  const dot = fullName.lastIndexOf(".");
  const [namespace, name] = [fullName.slice(0, dot), fullName.slice(dot + 1)];
  if (defined.has(fullName)) return namespace === outer ? name : fullName;
  defined.add(fullName);
  const fields = schema.fields!.map((field) => ({
    name: avroName(field.field!),
    type: avroSchemaOf(field, namespace, defined),
    default: field.default ?? (field.optional ? null : undefined),
    [COLUMN_ATTRIBUTE]: avroName(field.field!) === field.field ? undefined : field.field,
  }));
  return { type: "record", name, namespace: namespace === outer ? undefined : namespace, fields, ...attributes };
}
