import avsc from "avsc";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseDefinition } from "../../../../src/config/definition/parse.ts";
import { keepSecrets, redactDefinition } from "../../../../src/config/definition/secrets.ts";
import { framed } from "../../../../src/connectors/common/formats/avro/framing.ts";
import { AvroReader } from "../../../../src/connectors/common/formats/avro/reader.ts";
import { Malformed } from "../../../../src/connectors/common/formats/debezium/decode/malformed.ts";
import { type JsonObject, printJson } from "../../../../src/values/json.ts";

const row = (type: unknown) => ({ type: "record", name: "Row", namespace: "shop", fields: [{ name: "v", type }] });

async function readerOf(schema: object) {
  const reader = new AvroReader({
    schemaOf: async () => ({ type: "AVRO", text: JSON.stringify(schema), referenced: [] }),
  });
  await reader.prepare([framed(1, Buffer.alloc(0))]);
  return (bytes: Buffer) => reader.read(framed(1, bytes), false);
}

const logical = (type: string, logicalType: string, more = {}) => ({ type, logicalType, ...more });
const point = { type: "record", name: "Point", fields: [{ name: "x", type: "int" }] };
const twice = {
  type: "record",
  name: "Line",
  fields: [
    { name: "a", type: point },
    { name: "b", type: "Point" },
  ],
};

test.for([
  ["long", "ffffffffffffffffff01", "bigint", "-9223372036854775808"],
  [{ type: "int", "connect.type": "int16" }, "03", "smallint", "-2"],
  ["float", "cdcccc3d", "real", "0.1"],
  ["double", "0000000000000080", "double precision", "-0"],
  [["string", "null"], "000261", "text", "a"],
  [logical("bytes", "decimal", { precision: 5, scale: 2 }), "02ff", "numeric(5,2)", "-0.01"],
  [logical("fixed", "decimal", { name: "Sum", size: 2, precision: 4 }), "0080", "numeric(4,0)", "128"],
  [logical("int", "date"), "02", "date", "1970-01-02"],
  [logical("long", "local-timestamp-micros"), "02", "timestamp without time zone", "1970-01-01 00:00:00.000001"],
  [logical("long", "date"), "02", "bigint", "1"],
  [{ type: "map", values: "int" }, "0402320202310400", "jsonb", '{"2":1,"1":2}'],
  [["null", "int", "string"], "040261", "jsonb", '"a"'],
  [{ type: "array", items: ["null", "long"] }, "0306020200" + "00", "bigint[]", "{1,NULL}"],
  [twice, "0204", "jsonb", '{"a":{"x":1},"b":{"x":2}}'],
] as const)("as %j, the bytes %s are read", async ([type, hex, column, text]) => {
  const { payload, schema } = (await readerOf(row(type)))(Buffer.from(hex, "hex"));
  const reading = schema!.rowColumns!.get("v")!;
  expect([reading.type, reading.read((payload as JsonObject).get("v")!)]).toEqual([column, text]);
});

test.for([
  [row(["null", "Row"]), "00", "contains itself"],
  [row("Other"), "00", "does not define"],
  [row("string"), "02ff", "not UTF-8"],
  [row("int"), "0202", "not Avro of its schema"],
  [row({ type: "array", items: "null" }), "feffffff0f00", "not Avro of its schema"],
] as const)("as %j, the bytes %s are refused", async ([schema, hex, reason]) => {
  const read = await readerOf(schema);
  expect(() => read(Buffer.from(hex, "hex"))).toThrow(reason);
});

test("a damaged record is malformed, and never another error", async () => {
  const schema = row({ type: "array", items: ["null", { type: "map", values: ["long", "string", twice] }] });
  const whole = avsc.Type.forSchema(schema as avsc.Schema).toBuffer({ v: [null, { a: 1, b: "x" }] });
  const read = await readerOf(schema);
  expect(printJson(read(whole).payload)).toBe('{"v":[null,{"a":1,"b":"x"}]}');
  const isHandled = (at: number, bytes: Uint8Array) => {
    try {
      return read(Buffer.concat([whole.subarray(0, at), bytes, whole.subarray(at + 1)])).payload instanceof Map;
    } catch (error) {
      return error instanceof Malformed;
    }
  };
  fc.assert(fc.property(fc.nat(whole.length), fc.uint8Array({ maxLength: 3 }), isHandled), { seed: 1, numRuns: 1000 });
});

test("an id that the registry did not know is asked for again, and a known one is not", async () => {
  const answers = [null, { type: "AVRO", text: JSON.stringify(row("int")), referenced: [] }];
  const reader = new AvroReader({ schemaOf: async () => answers.shift() ?? null });
  const record = framed(1, Buffer.from([2]));
  await reader.prepare([record, record]);
  expect(() => reader.read(record, false)).toThrow("no schema with the id 1");
  await reader.prepare([record]);
  await reader.prepare([record]);
  expect(printJson(reader.read(record, false).payload)).toBe('{"v":1}');
});

const to = (destination: object) => parseDefinition({ id: "p", source: { url: "postgres://db/shop" }, destination });
const [url, registry] = ["kafka://broker", "https://app:secret@registry.test/apis"];

test.for([
  [{ url: "https://hook.test/in", registry }, "destination.registry: is only for kafka://"],
  [{ url: "nats://broker", registry }, "destination.registry: is only for kafka://"],
  [{ url, registry, format: "plain" }, "destination.format"],
  [{ url, registry, schemas: true }, "destination.schemas"],
  [{ url, decimals: "string" }, "destination.decimals"],
  [{ url, registry: "registry:8081" }, "destination.registry"],
  [{ url, registry: `${registry}?key=1` }, "without a query"],
  [{ url, registry: "https://app:12/secret@registry.test" }, "without an @ after a /"],
  [{ url, registry: "https://app:se@cr/et@registry.test" }, "without an @ after a /"],
] as const)("%j is refused", ([destination, message]) => {
  expect(() => to(destination)).toThrow(message);
});

test("a registry's password is hidden, and never follows it to another server", () => {
  const stored = to({ url, registry });
  const shown = redactDefinition(stored);
  expect(shown.destination.registry).toBe("https://app:***@registry.test/***");
  expect(keepSecrets(shown, stored)).toEqual(stored);
  expect(() => keepSecrets(to({ url, registry: "https://app:***@other.test" }), stored)).toThrow(
    "destination.registry",
  );
});
