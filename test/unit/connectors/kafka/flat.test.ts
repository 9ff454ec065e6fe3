import { expect, test } from "vitest";
import { EventTables } from "../../../../src/connectors/common/formats/debezium/decode/event-tables.ts";
import { EventReader } from "../../../../src/connectors/common/formats/debezium/decode/event.ts";
import type { LogSink } from "../../../../src/domain/change-stream.ts";
import { decodeRow } from "../../../../src/domain/row.ts";
import { formatTableName } from "../../../../src/domain/table-name.ts";

interface Options {
  readonly topic?: string;
  readonly key?: object | null;
  readonly headers?: Record<string, string>;
}

function read(value: object | null, { topic = "erp.dbo.orders", key = { id: 1 }, headers = {} }: Options = {}) {
  const bytes = (json: object | null) => json && Buffer.from(JSON.stringify(json));
  const header = (name: string) => (name in headers ? Buffer.from(headers[name]) : undefined);
  const message = { topic, key: bytes(key), value: bytes(value), time: 1, header };
  const reader = new EventReader("flat");
  return value ? reader.read(message) : reader.readTombstone(message, () => undefined);
}

/** The old rows of the changes that an event makes. */
async function pass(event: ReturnType<typeof read>, outline: object | null = null) {
  const rows: unknown[] = [];
  const change = (_id, _operation, { bytes, beforeEnd }) => rows.push(decodeRow(bytes.subarray(0, beforeEnd)));
  const sink = { appear() {}, outline: async () => outline, change } as unknown as LogSink;
  const tables = new EventTables([], new Map());
  await tables.open(sink, event!);
  tables.pass(sink, event!);
  return rows;
}

test.for([
  [{ id: 1, __deleted: "true" }, {}, "delete"],
  [{ id: 1, __deleted: true }, {}, "delete"],
  [{ id: 1, __deleted: "false" }, {}, "insert"],
  [{ id: 1, __op: "u" }, {}, "update"],
  [{ id: 1 }, { __op: "r" }, "snapshot"],
  [{ id: 1 }, { __op: '{"schema":null,"payload":"d"}' }, "delete"],
  [{ id: 1, status: "END", ddl: "", op: "c" }, {}, "insert"],
  [null, {}, "delete"],
] as const)("%j with the headers %j is a %s", ([value, headers, operation]) => {
  expect(read(value, { headers })?.operation).toBe(operation);
});

test("added fields are no columns, but other names that begin with __ are", () => {
  const event = read({ id: 1, __v: 2, __op: "c", __lsn: 5, __source_ts_ms: 7, __ts_ms: 9, __transaction_id: null })!;
  expect([[...event.after!.keys()], event.committedAt]).toEqual([["id", "__v"], 7000]);
});

const named = (name: string) => ({ schema: { name, fields: [{ field: "id", type: "int32" }] }, payload: { id: 1 } });

test.for([
  [{ id: 1, __table: "a", __schema: "b", __db: "c" }, { topic: "all" }, "b.a"],
  [{ id: 1, __source_table: "a", __source_db: "c" }, { topic: "all" }, "c.a"],
  [{ id: 1 }, { topic: "all", key: { id: 1, __dbz__physicalTableIdentifier: "erp.b.a" } }, "b.a"],
  [named("erp.b.a.Value"), { topic: "renamed" }, "b.a"],
  [named("erp.b.a_1.Value"), { topic: "erp.b.a-1" }, 'b."a-1"'],
  [{ id: 1 }, { topic: "orders" }, "public.orders"],
] as const)("%j in %j is of the table %s", ([value, options, table]) => {
  expect(formatTableName(read(value, options)!.table)).toBe(table);
});

test("heartbeats, schema changes and transactions' markers are skipped", () => {
  expect(read({ ts_ms: 1 }, { key: { serverName: "erp" } })).toBeNull();
  expect(read({ source: {}, ddl: "drop table a" })).toBeNull();
  expect(read({ status: "END", id: "1", event_count: 1, data_collections: [] })).toBeNull();
});

test("a record without a key or an operation is refused, since it may be an update", async () => {
  await expect(pass(read({ n: 1 }, { key: null }))).rejects.toThrow("no key and no __op");
});

test("a first tombstone deletes from a table that exists, by its key's schema, and makes no table", async () => {
  const fields = [
    { field: "id", type: "bytes", name: "org.apache.kafka.connect.data.Decimal", parameters: { scale: "0" } },
  ];
  const tombstone = read(null, { key: { schema: { fields }, payload: { id: "1234" } } });
  expect(await pass(tombstone)).toEqual([]);
  const outline = { columns: [{ name: "id", type: "numeric" }], primaryKey: ["id"] };
  expect(await pass(tombstone, outline)).toEqual([["-2658824"]]);
});
