import fc from "fast-check";
import { expect, test } from "vitest";
import { layoutOfHeaders } from "../../../../src/connectors/common/formats/debezium/decode/by-headers.ts";
import { EventTables } from "../../../../src/connectors/common/formats/debezium/decode/event-tables.ts";
import { EventReader } from "../../../../src/connectors/common/formats/debezium/decode/event.ts";
import { Malformed } from "../../../../src/connectors/common/formats/debezium/decode/malformed.ts";
import type { LogSink } from "../../../../src/domain/change-stream.ts";
import { decodeRow } from "../../../../src/domain/row.ts";
import type { Shape } from "../../../../src/domain/table.ts";

const ORACLE = { connector: "oracle", name: "erp", db: "PDB1", schema: "SALES", table: "ORDERS", scn: "1", ts_ms: 1 };

/** Passes values, as JSON text, through the decoder into a sink that records what it receives. */
async function decode(values: string[], outline: object | null = null) {
  const seen = { shape: {} as Shape, rows: [] as unknown[][] };
  const define = ({ shape }) => (seen.shape = shape);
  const sink = {
    appear: define,
    reshape: define,
    outline: async () => outline,
    change: (_id, _operation, { bytes, beforeEnd }) => seen.rows.push(decodeRow(bytes.subarray(beforeEnd))),
  } as unknown as LogSink;
  const [reader, tables] = [new EventReader(), new EventTables([], new Map())];
  for (const value of values) {
    const event = reader.read({ topic: "t", key: null, value: Buffer.from(value), time: 1, header: () => undefined });
    if (event && !tables.isOpen(event.table)) await tables.open(sink, event);
    if (event) tables.pass(sink, event);
  }
  return seen;
}

const envelope = (json: string, source: object = ORACLE) =>
  `{"after":{"v":${json}},"source":${JSON.stringify(source)},"op":"c"}`;

function wrapped(field: object, json: string, connector = "oracle") {
  const after = { type: "struct", field: "after", fields: [{ ...field, field: "v" }] };
  const source = { type: "struct", field: "source", name: `io.debezium.connector.${connector}.Source` };
  return `{"schema":${JSON.stringify({ type: "struct", fields: [after, source] })},"payload":${envelope(json)}}`;
}

test("under a naming, a column takes its type and key from the destination's column of that spelling", async () => {
  const outline = { columns: [{ name: "due_on", type: "date" }], primaryKey: ["due_on"], nameOf: () => "due_on" };
  const { shape, rows } = await decode([`{"after":{"DueOn":1},"source":${JSON.stringify(ORACLE)},"op":"c"}`], outline);
  expect(shape).toMatchObject({ columns: [{ name: "DueOn", type: "date" }], key: [0] });
  expect(rows).toEqual([["1970-01-02"]]);
});

const named = (type: string, name: string, parameters?: object) => ({ type, name: `io.debezium.${name}`, parameters });
const decimal = (parameters: object) => ({ type: "bytes", name: "org.apache.kafka.connect.data.Decimal", parameters });

test.for([
  [{ type: "int64" }, "-9223372036854775808", "bigint", "-9223372036854775808"],
  [decimal({ scale: "4", "connect.decimal.precision": "19" }), '"/w=="', "numeric(19,4)", "-0.0001"],
  [decimal({ scale: "-2", "connect.decimal.precision": "5" }), '"AIA="', "numeric", "12800"],
  [decimal({ scale: "2" }), "12.50", "numeric", "12.50"],
  [named("struct", "data.VariableScaleDecimal"), '{"scale":1,"value":"BNI="}', "numeric", "123.4"],
  [named("int32", "time.Date"), "-719163", "date", "0001-12-31 BC"],
  [named("int64", "time.Timestamp"), "-1", "timestamp(3) without time zone", "1969-12-31 23:59:59.999"],
  [
    named("int64", "time.NanoTimestamp"),
    "1700000000123456700",
    "timestamp without time zone",
    "2023-11-14 22:13:20.1234567",
  ],
  [named("int64", "time.NanoTime"), "86399000000100", "time without time zone", "23:59:59.0000001"],
  [
    named("string", "time.ZonedTimestamp"),
    '"2024-01-02T03:04:05.10+05:30"',
    "timestamp with time zone",
    "2024-01-02 03:04:05.1+05:30",
  ],
  [named("int64", "time.MicroDuration"), "-90000000000", "interval", "-25:00:00"],
  [named("bytes", "data.Bits", { length: "12" }), '"AQI="', "bit(12)", "001000000001"],
  [{ type: "array", items: { type: "bytes" } }, '["AA==",null]', "bytea[]", String.raw`{"\\x00",NULL}`],
  [{ type: "map" }, '{"a":1.10}', "jsonb", '{"a":1.10}'],
] as const)("by its schema %j, %s is read", async ([field, json, type, text]) => {
  // The second record takes the path of a schema that is known.
  const { shape, rows } = await decode([wrapped(field, json), wrapped(field, json)]);
  expect([shape.columns[0].type, rows]).toEqual([type, [[text], [text]]]);
});

test("MySQL's time may be longer than a day", async () => {
  const { shape, rows } = await decode([wrapped(named("int64", "time.MicroTime"), "3020399000000", "mysql")]);
  expect([shape.columns[0].type, rows]).toEqual(["interval", [["838:59:59"]]]);
});

test.for([
  [ORACLE, '"SALES"."ORDERS"'],
  [{ connector: "sqlserver", db: "erp", schema: "dbo", table: "Orders", commit_lsn: "0:1:2" }, 'dbo."Orders"'],
  [{ connector: "db2", db: "ERP", schema: "DB2INST1", table: "T", change_lsn: null }, '"DB2INST1"."T"'],
  [{ connector: "mysql", db: "shop", table: "orders", file: "b.1", pos: 4 }, "shop.orders"],
] as const)("the source %j names its table", async ([source, id]) => {
  expect((await decode([envelope("1", source)])).shape.id).toBe(id);
});

test.for([
  ["numeric(8,2)", '"12.30"', "12.30"],
  ["numeric(8,2)", '"1234"', "-26588.24"],
  ["numeric", '"NAN"', "NaN"],
  ["timestamp(3) with time zone", "1700000000001", "2023-11-14 22:13:20.001+00"],
  ["date", "19675", "2023-11-14"],
])("into an existing %s, %s without a schema is %s", async ([type, json, text]) => {
  const { rows } = await decode([envelope(json)], { columns: [{ name: "v", type }], primaryKey: [] });
  expect(rows).toEqual([[text]]);
});

test.for([
  ["numeric", '"BNI="'],
  ["bytea", '"not base64"'],
  ["date", "1700000000000"],
  ["timestamp without time zone", "1700000000000"],
  ["timestamp without time zone", "1700000000000000000"],
  ["timestamp(3) without time zone", "1700000000000000"],
])("into an existing %s, %s is refused", async ([type, json]) => {
  await expect(decode([envelope(json)], { columns: [{ name: "v", type }], primaryKey: [] })).rejects.toThrow(Malformed);
});

test("a header cannot put anything but a type into a destination's DDL", () => {
  const columns = [
    ["a", "integer, b text", false],
    ["b", "public.unknown", false],
    ["c", "time(3) with time zone[]", true],
  ];
  const types = [...layoutOfHeaders(JSON.stringify(columns)).columns.values()].map(({ type }) => type);
  expect(types).toEqual(["text", "text", "time(3) with time zone[]"]);
  const domain = { id: "1", name: "public.d", schema: "public", kind: "domain", base: "integer not null" };
  expect(() => layoutOfHeaders("[]", JSON.stringify([domain]))).toThrow(Malformed);
});

test("a damaged record is malformed, and never another error", async () => {
  const whole = wrapped(named("int64", "time.MicroTimestamp"), "1700000000000000");
  const damage = fc.tuple(fc.nat(whole.length), fc.nat(20), fc.constantFrom("", "null", '"', "[", "9e99", "{}", "-"));
  const isHandled = ([at, length, text]: [number, number, string]) =>
    decode([whole.slice(0, at) + text + whole.slice(at + length)]).then(
      () => true,
      (error) => error instanceof Malformed,
    );
  await fc.assert(fc.asyncProperty(damage, isHandled), { seed: 1, numRuns: 2000 });
});
