import { expect, test } from "vitest";
import { AvroReader } from "../../../../src/connectors/common/formats/avro/reader.ts";
import { AvroWriter } from "../../../../src/connectors/common/formats/avro/writer.ts";
import { EventTables } from "../../../../src/connectors/common/formats/debezium/decode/event-tables.ts";
import { EventReader } from "../../../../src/connectors/common/formats/debezium/decode/event.ts";
import { RecordEncoder } from "../../../../src/connectors/common/formats/debezium/encode/envelope.ts";
import { RecordLayout } from "../../../../src/connectors/common/formats/debezium/encode/layout.ts";
import { PLACEHOLDER } from "../../../../src/connectors/common/formats/debezium/vocabulary.ts";
import { RowCursor } from "../../../../src/connectors/common/records/row-cursor.ts";
import type { LogSink } from "../../../../src/domain/change-stream.ts";
import { ABSENT_FIELD } from "../../../../src/domain/row.ts";
import { printJson } from "../../../../src/values/json.ts";

interface Options {
  readonly style?: "debezium" | "flat";
  readonly operation?: string;
  readonly key?: number[];
  /** The column's MySQL type. */
  readonly native?: string;
  readonly unfit?: "replace";
  /** The value's field in the old row. */
  readonly old?: string;
}

const rowOf = (field: string | undefined) => (field === undefined ? null : Buffer.from(`1\t${field}\n`));

/** Writes a row with one value as Avro. Without `field`, there is no new row. */
async function write(type: string, field: string | undefined, options: Options) {
  const { style, operation = "insert", key = [0], native, unfit, old } = options;
  const columns = [
    { id: 1, name: "id", type: "integer" },
    { id: 2, name: "a value", type, native: native && { type: native } },
  ];
  const table = { id: "1", schema: "s", name: "a.b", columns, key, primaryKey: key, types: [] };
  const origin = { instance: "i", connector: native ? "mysql" : "postgresql", database: null };
  const layout = new RecordLayout(table, origin, { style, name: "n", keys: "row", tombstones: true, schemas: true });
  const moment = { generation: 1, high: 0, low: 1, atCut: operation === "snapshot", committedAt: 1000 };
  const change = { operation, moment, ordinal: 0, count: 1, before: rowOf(old), after: rowOf(field) };
  const [record] = new RecordEncoder(layout).encode(new RowCursor([change]));

  const schemas: string[] = [];
  const register = async (_subject: string, schema: string) => schemas.push(schema) - 1;
  const sent = await new AvroWriter({ register }, { perTable: true, decimals: undefined, unfit }).rewrite(record, "t");
  const avro = new AvroReader({ schemaOf: async (id) => ({ type: "AVRO", text: schemas[id], referenced: [] }) });
  await avro.prepare([sent.key, sent.value]);
  return { columns, sent, avro };
}

/** What a consumer reads who knows nothing of SyncFlow's headers, and which columns count as replaced. */
async function consume(type: string, field: string | undefined, options: Options) {
  const { sent, avro } = await write(type, field, options);
  const payload = JSON.parse(printJson(avro.read(sent.value, true).payload));
  const values = options.style === "flat" ? [payload] : [payload.before, payload.after].filter(Boolean);
  return { values: values.map((row) => row["a value"]), replaced: [...sent.replaced] };
}

/** Writes such a row, and reads it as a Kafka source does. Gives the operation and the value's field. */
async function relay(type: string, field: string, options: Options = {}) {
  const { style, key = [0] } = options;
  const { columns, sent, avro } = await write(type, field, options);
  const headers = {
    ...sent.headers,
    id: sent.id,
    "syncflow.position": sent.position,
    "syncflow.columns": JSON.stringify(columns.map((each, index) => [each.name, each.type, key.includes(index)])),
    "syncflow.table": style === "flat" ? '["s","a.b"]' : undefined,
  };
  const header = (name: string) => headers[name] && Buffer.from(headers[name]);
  const event = new EventReader(style, avro).read({ topic: "t", key: sent.key, value: sent.value, time: 1, header })!;
  expect(event.table).toEqual({ schema: "s", name: "a.b" });

  let seen: string[] = [];
  const note = (_id, made, { bytes }) => (seen = [made, bytes.toString().slice("1\t".length, -1)]);
  const sink = { appear() {}, outline: async () => null, change: note } as unknown as LogSink;
  const tables = new EventTables([], new Map());
  await tables.open(sink, event);
  tables.pass(sink, event);
  return seen;
}

test.for([
  ["numeric", "-128.00"],
  ["numeric(3,-2)", "-12800"],
  ["numeric(4,1)[]", "{12.8,NULL,-12.9}"],
  ["money", "-0.07"],
  ["real", "-0"],
  ["bigint", "-9223372036854775808"],
  ["interval", "290000 years"],
  ["timestamp without time zone", "infinity"],
  ["point", "(NaN,1.5)"],
  ["text", PLACEHOLDER],
])("a %s of %s comes back as it went in", async ([type, text]) => {
  for (const style of ["debezium", "flat"] as const)
    expect(await relay(type, text, { style })).toEqual(["insert", text]);
});

test.for(["text", "numeric", "numeric(5,2)[]", "bytea", "real[]"])("an unchanged %s stays unchanged", async (type) => {
  for (const style of ["debezium", "flat"] as const)
    expect(await relay(type, ABSENT_FIELD, { style, operation: "update" })).toEqual(["update", ABSENT_FIELD]);
});

test("without a key, a flat insert or copied row is added, and an update is not", async () => {
  for (const operation of ["insert", "snapshot"])
    expect(await relay("text", "a", { style: "flat", key: [], operation })).toEqual([operation, "a"]);
  await expect(relay("text", "a", { style: "flat", key: [], operation: "update" })).rejects.toThrow("no old row");
});

const UNFIT = { code: "destination.value-unfit" };

test.for([
  ["numeric(5,2)", "NaN", null],
  ["numeric", "-Infinity", null],
  ["numeric", BigInt(`0x${Buffer.from(PLACEHOLDER).toString("hex")}`).toString(), null],
  ["numeric(4,1)[]", "{12.8,NaN}", ["12.8", null]],
  ["integer[]", "{{1,2},{NULL,4}}", [1, 2, null, 4]],
  ["interval", "178000000 years", null],
  ["timestamp without time zone", "294276-12-31 23:59:59.999999", null],
  ["numeric(20,0)", "9223372036854775808", null, "bigint unsigned"],
] as const)("a %s of %s is rejected, or else replaced and counted", async ([type, text, replacement, native]) => {
  for (const style of ["debezium", "flat"] as const) {
    const [strict, lenient] = [
      { style, native },
      { style, native, unfit: "replace" },
    ] as const;
    await expect(consume(type, text, strict)).rejects.toMatchObject(UNFIT);
    expect(await consume(type, text, lenient)).toEqual({ values: [replacement], replaced: ["a value"] });
    expect(await relay(type, text, lenient)).toEqual(["insert", text]);
    await expect(consume(type, text, { ...lenient, key: [1] })).rejects.toMatchObject(UNFIT);

    const deletion = { ...strict, operation: "delete", old: text };
    expect(await consume(type, undefined, deletion)).toEqual({ values: [null], replaced: [] });
    await expect(consume(type, undefined, { ...deletion, key: [] })).rejects.toMatchObject(UNFIT);
  }
});

test("the update that corrects such a value is sent", async () => {
  const update = { operation: "update", old: "NaN" };
  expect(await consume("numeric", "1.5", update)).toEqual({ values: [null, "1.5"], replaced: [] });
});

test("an unsigned bigint is written as far as a long goes", async () => {
  const most = "9223372036854775807";
  expect(await relay("numeric(20,0)", most, { native: "bigint unsigned" })).toEqual(["insert", most]);
});

test("an unchanged value whose type has no placeholder is rejected", async () => {
  await expect(relay("boolean[]", ABSENT_FIELD, { operation: "update" })).rejects.toMatchObject({
    code: "destination.row-incomplete",
  });
});
