import { type Json, JsonNumber } from "../../../../values/json.ts";
import { type AvroType, withoutNull } from "./schema.ts";
import type { WireRecord } from "./wire.ts";

/** Converts Kafka Connect's JSON to what avsc writes. Throws Unfit. */
export type FromJson = (value: Json) => unknown;

/** A value that its Avro type cannot hold. */
export class Unfit extends Error {
  /** The names of the fields that it lies in, from the outermost. */
  readonly path: string[] = [];

  constructor(readonly value: Json) {
    super("a value does not fit its Avro type");
  }
}

/** Takes the types that `avroSchemaOf` gives. */
export function wireConverter(type: AvroType): FromJson {
  switch (type.kind) {
    case "boolean":
      return (value) => (typeof value === "boolean" ? value : unfit(value));
    case "int":
      return (value) => (value instanceof JsonNumber ? Number(value.text) : unfit(value));
    case "long":
      return (value) => {
        const number = value instanceof JsonNumber ? BigInt(value.text) : unfit(value);
        return BigInt.asIntN(64, number) === number ? number : unfit(value);
      };
    case "float":
    case "double":
      return (value) => {
        if (value instanceof JsonNumber) return Number(value.text);
        return value === "NaN" || value === "Infinity" || value === "-Infinity" ? Number(value) : unfit(value);
      };
    case "string":
    case "bytes": {
      const encoding = type.kind === "bytes" ? "base64" : "utf8";
      return (value) => (typeof value === "string" ? Buffer.from(value, encoding) : unfit(value));
    }
    case "array": {
      const convert = wireConverter(type.items);
      return (value) => (Array.isArray(value) ? value.map((item) => ({ f0: convert(item) })) : unfit(value));
    }
    case "union": {
      const convert = wireConverter(withoutNull(type));
      return (value) => (value === null ? null : convert(value));
    }
    case "record": {
      const fields = type.fields.map((field, index) => [field.name, `f${index}`, wireConverter(field.type)] as const);
      return (value) => {
        if (!(value instanceof Map)) return unfit(value);
        const record: WireRecord = {};
        for (const [name, place, convert] of fields) {
          try {
            record[place] = convert(value.get(name) ?? null);
          } catch (error) {
            if (error instanceof Unfit) error.path.unshift(name);
            throw error;
          }
        }
        return record;
      };
    }
    default:
      throw new Error(`no column is written as Avro's ${type.kind}`);
  }
}

function unfit(value: Json): never {
  throw new Unfit(value);
}
