import { isUtf8 } from "node:buffer";
import { formatFloat } from "../../../../values/float.ts";
import { type Json, JsonNumber, memberOf } from "../../../../values/json.ts";
import { Malformed } from "../debezium/decode/malformed.ts";
import { scaledDecimal, variableDecimal } from "../debezium/decode/readers.ts";
import { PLACEHOLDER, PLACEHOLDER_BASE64 } from "../debezium/vocabulary.ts";
import { type AvroType, withoutNull } from "./schema.ts";
import { connectSchemaOf, DECIMAL, VARIABLE_DECIMAL } from "./to-connect.ts";
import type { WireRecord } from "./wire.ts";

/** Converts what avsc has read to the JSON that Kafka Connect's converter would have written. Throws Malformed. */
export type ToJson = (value: unknown) => Json;

/** With `textDecimals`, a decimal becomes its digits, as in the JSON of SyncFlow's own records. */
export function jsonConverter(type: AvroType, textDecimals: boolean): ToJson {
  const convert = plainConverter(type, textDecimals);
  if (!textDecimals || type.kind === "union") return convert;
  const { name, parameters } = connectSchemaOf(type);
  const read =
    name === DECIMAL ? scaledDecimal(Number(parameters?.scale)) : name === VARIABLE_DECIMAL && variableDecimal;
  if (!read) return convert;
  return (value) => {
    const json = convert(value) ?? "";
    return (memberOf(json, "value") ?? json) === PLACEHOLDER_BASE64 ? PLACEHOLDER : read(json);
  };
}

function plainConverter(type: AvroType, textDecimals: boolean): ToJson {
  const converterOf = (inner: AvroType) => jsonConverter(inner, textDecimals);
  switch (type.kind) {
    case "null":
    case "boolean":
      return (value) => value as null | boolean;
    case "int":
    case "long":
      return (value) => new JsonNumber(String(value));
    case "float":
    case "double": {
      const kind = type.kind === "float" ? "real" : "double precision";
      return (value) => (Number.isFinite(value) ? new JsonNumber(formatFloat(kind, value as number)) : String(value));
    }
    case "bytes":
    case "fixed":
      return (value) => (value as Buffer).toString("base64");
    case "string":
      return textOf;
    case "enum":
      return (value) => type.symbols[value as number] ?? refuse("an enum's value is not in its schema");
    case "record": {
      const fields = type.fields.map((field, index) => [field.name, `f${index}`, converterOf(field.type)] as const);
      return (value) => {
        const object = new Map<string, Json>();
        for (const [name, place, convert] of fields) object.set(name, convert((value as WireRecord)[place]));
        return object;
      };
    }
    case "array": {
      const convert = converterOf(type.items);
      return (value) => (value as WireRecord[]).map(({ f0 }) => convert(f0));
    }
    case "map": {
      const convert = converterOf(type.items);
      return (value) => new Map((value as WireRecord[]).map(({ f0, f1 }) => [textOf(f0), convert(f1)]));
    }
    case "union": {
      if (withoutNull(type) !== type) {
        const convert = converterOf(withoutNull(type));
        return (value) => (value === null ? null : convert(value));
      }
      const branches = new Map(type.branches.map((branch, index) => [`b${index}`, converterOf(branch)]));
      return (value) => {
        const [name, { f0 }] = Object.entries(value as Record<string, WireRecord>)[0]!;
        return branches.get(name)!(f0);
      };
    }
  }
}

function textOf(value: unknown): string {
  return isUtf8(value as Buffer) ? (value as Buffer).toString() : refuse("a string is not UTF-8");
}

function refuse(reason: string): never {
  throw new Malformed(reason);
}
