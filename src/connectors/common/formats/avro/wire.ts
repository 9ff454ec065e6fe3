// avsc reads and writes the bytes. It is given only what decides them: it would refuse names and defaults that Java
// allows, round a long to a double, and reorder a map's keys.
import avsc from "avsc";
import { type AvroType, withoutNull } from "./schema.ts";

/** A record's fields are `f0`, `f1` and so on. A map is an array of records, each with a key and a value. */
export type WireRecord = Record<string, unknown>;

const LONG = avsc.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer(value: bigint) {
    const bytes = Buffer.allocUnsafe(8);
    bytes.writeBigInt64LE(value);
    return bytes;
  },
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === "bigint",
  compare: (a: bigint, b: bigint) => Math.sign(Number(a - b)),
}) as avsc.Type;

/** How many more items of arrays the record that is being read can hold. */
let itemsLeft = 0;

/** avsc trusts an array's length, so a damaged one would fill the memory. This counts the items as they are read. */
class CountedItem extends avsc.types.LogicalType {
  override _fromValue(item: unknown): unknown {
    if (--itemsLeft < 0) throw new RangeError("too many items");
    return item;
  }

  override _toValue(item: unknown): unknown {
    return item;
  }
}

export function wireTypeOf(type: AvroType): avsc.Type {
  switch (type.kind) {
    case "long":
      return LONG;
    // Strings are checked to be UTF-8 when they are read.
    case "string":
      return avsc.Type.forSchema("bytes");
    case "enum":
      return avsc.Type.forSchema("int");
    case "fixed":
      return build({ type: "fixed", size: type.size });
    case "record":
      return build(record(type.fields.map((field) => wireTypeOf(field.type))));
    case "array":
      return arrayOf([wireTypeOf(type.items)]);
    case "map":
      return arrayOf([avsc.Type.forSchema("bytes"), wireTypeOf(type.items)]);
    case "union": {
      const branches = type.branches.map(wireTypeOf);
      if (withoutNull(type) !== type) return build(branches, { wrapUnions: "never" });
      // A value of several possible types comes as `{b2: {f0: value}}`.
      const named = branches.map((branch, index) => ({ ...record([branch]), name: `b${index}` }));
      return build(named, { wrapUnions: "always" });
    }
    default:
      return avsc.Type.forSchema(type.kind);
  }
}

/** Returns undefined unless the bytes from `start` on are exactly one value of the type. */
export function readWire(type: avsc.Type, bytes: Buffer, start: number): unknown {
  itemsLeft = bytes.length;
  try {
    const { value, offset } = type.decode(bytes, start) as { value: unknown; offset: number };
    return offset === bytes.length ? value : undefined;
  } catch {
    return undefined;
  }
}

function record(fields: readonly avsc.Type[]): object {
  return { type: "record", fields: fields.map((type, index) => ({ name: `f${index}`, type })) };
}

function arrayOf(fields: readonly avsc.Type[]): avsc.Type {
  const items = { ...record(fields), logicalType: "counted" };
  return build({ type: "array", items }, { logicalTypes: { counted: CountedItem }, assertLogicalTypes: true });
}

function build(schema: object, options: Partial<avsc.ForSchemaOptions> = {}): avsc.Type {
  return avsc.Type.forSchema(schema as avsc.Schema, { omitRecordMethods: true, ...options });
}
