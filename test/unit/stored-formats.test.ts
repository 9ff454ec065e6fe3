import { describe, expect, test } from "vitest";
import { EventTables } from "../../src/connectors/common/formats/debezium/decode/event-tables.ts";
import { EventReader } from "../../src/connectors/common/formats/debezium/decode/event.ts";
import { CHUNK_HEADER, parseLabel } from "../../src/connectors/common/queue/chunk.ts";
import { FrameAssembler } from "../../src/connectors/common/queue/frame-assembler.ts";
import { firstPoint, parseOffset as parseKafkaOffset } from "../../src/connectors/kafka/source/offset.ts";
import { Partition } from "../../src/connectors/kafka/source/partition.ts";
import { catalogStateOf } from "../../src/connectors/mysql/source/catalog-state.ts";
import { shapeOf } from "../../src/connectors/mysql/source/definition.ts";
import { parseOffset, pointOf } from "../../src/connectors/mysql/source/offset.ts";
import type { LogSink } from "../../src/domain/change-stream.ts";
import { joinPoint } from "../../src/domain/position.ts";
import { openCursor } from "../../src/flow/capture/cursor-seal.ts";
import { FrameReader, readSteps } from "../../src/flow/frames/reader.ts";
import type { TablePlan } from "../../src/flow/tables/planner.ts";
import { readFixture, releasesWith } from "../fixtures/formats/releases.ts";

test.each(releasesWith("queue.json"))("the queue's messages of release %s open as a frame", (release) => {
  const messages = JSON.parse(readFixture(release, "queue.json"));
  const assembler = new FrameAssembler();
  const { bytes } = messages
    .map(({ headers, body }, sequence) =>
      assembler.add({ sequence, label: parseLabel(headers[CHUNK_HEADER]), bytes: Buffer.from(body, "base64") }),
    )
    .at(-1);
  const frame = new FrameReader().open(bytes);
  expect(frame.header).toMatchObject({ run: { epoch: 5 }, number: 1, events: 7, closing: { states: { 7: null } } });

  const [cut, commit] = [1_767_225_600_000_000, 1_767_225_601_000_000];
  const moment = { generation: 1, high: 1, low: 200, atCut: false, committedAt: commit };
  const steps = readSteps(frame).map((step) => ({ ...step, rows: `${step.before ?? ""}|${step.after ?? ""}` }));
  expect(steps).toMatchObject([
    { operation: "define", at: cut, table: { id: "7", name: "items", key: [0] } },
    { operation: "restore" },
    { operation: "start-copy" },
    { operation: "start-sweep" },
    {
      operation: "snapshot",
      rows: "|1\té\n2\t\\N\n",
      count: 2,
      presenceUnknown: true,
      moment: { atCut: true, low: 100 },
    },
    { operation: "finish-copy" },
    { operation: "insert", rows: "|3\ta\\tb\n", ordinal: 0, moment, partial: false, presenceUnknown: false },
    { operation: "update", rows: "3\t\\N\n|4\t\\U\n", ordinal: 1, partial: true },
    { operation: "delete", rows: "4\t\\N\n|", ordinal: 2 },
    { operation: "truncate", rows: "|", ordinal: 3 },
    { operation: "cascade", rows: "1\n|", graph: { links: [{ reference: { onDelete: "cascade" } }] } },
    { operation: "reject", entry: { row: { value: "{" }, problem: { code: "source.record-unreadable" } } },
    { operation: "forget", at: commit },
  ]);

  bytes.writeUInt16LE(99, 2);
  expect(() => new FrameReader().open(bytes)).toThrow("format 99");
  expect(() => parseLabel(`9${messages[0].headers[CHUNK_HEADER]}`)).toThrow("did not write");
});

test.each(releasesWith("mysql-source.json"))("a MySQL source's state of release %s opens", (release) => {
  const { offset, tables } = JSON.parse(readFixture(release, "mysql-source.json"));
  const { place, shift, point } = parseOffset(offset);
  expect(pointOf(place, shift)).toBe(BigInt(point));
  expect(tables.map(({ shape }) => shape.name).toSorted()).toEqual(["items", "owners"]);
  for (const table of tables) expect(shapeOf(table.shape.id, catalogStateOf(table).definition)).toEqual(table.shape);

  expect(() => parseOffset(JSON.stringify({ ...JSON.parse(offset), version: 99 }))).toThrow("this build");
  expect(() => catalogStateOf({ basis: '{"version":99}' })).toThrow("newer build");
});

test.each(releasesWith("sealed-cursor.json"))("a sealed cursor of release %s opens", (release) => {
  const { mapping, cursor, sealed } = JSON.parse(readFixture(release, "sealed-cursor.json"));
  expect(openCursor({ mapping } as TablePlan, sealed)).toBe(cursor);
});

describe.each(releasesWith("kafka-source.json"))("what a Kafka source of release %s read and stored", (release) => {
  const { offset, tables, records } = JSON.parse(readFixture(release, "kafka-source.json"));
  const reader = new EventReader();
  const events = records.map(({ key, value, headers }) => {
    const bytes = (text) => text && Buffer.from(text);
    return reader.read({ key: bytes(key), value: bytes(value), time: 1, header: (name) => bytes(headers[name]) });
  });

  test("the offset goes on after the records, and knows them for repeats", () => {
    const stored = parseKafkaOffset(offset);
    const [{ name, partitions }] = stored.topics;
    const partition = new Partition(name, 0, partitions[0]);
    expect(partition.nextOffset).toBe(records.length);
    expect(events.map((event) => partition.isRepeat(event))).toEqual(records.map(() => true));
    for (const epoch of [1, Date.UTC(2100, 0)]) {
      expect(firstPoint(stored, epoch)).toBeGreaterThan(joinPoint(stored.high % 2 ** 32, stored.low ?? 0));
      expect(firstPoint(stored, epoch)).toBeLessThan(2n ** 64n);
    }
    expect(() => parseKafkaOffset(JSON.stringify({ ...stored, version: 99 }))).toThrow("this build");
  });

  test("the records give their rows, and the tables' states remember the truncate", async () => {
    expect(events.map(({ operation }) => operation)).toEqual(["snapshot", "truncate", "insert", "delete", "insert"]);
    const seen: unknown[] = [];
    const sink = {
      outline: async () => null,
      change: (id, operation, { bytes }) => seen.push([id, operation, String(bytes)]),
    } as unknown as LogSink;
    const known = new EventTables(tables, new Map());
    const [copied, truncated, inserted, removed, moved] = events;
    for (const event of [copied, inserted]) await known.open(sink, event);
    for (const event of [copied, truncated, inserted]) known.pass(sink, event);
    known.pass(sink, moved, removed);
    expect(seen).toEqual([
      ["public.items", "insert", "1\tglad\t1 mon\n"],
      ["public.items", "update", "1\t\\U\t\\U\n2\tglad\t1 mon\n"],
    ]);

    const later = new EventTables([{ ...tables[0], basis: '{"version":99}' }], new Map());
    await expect(later.open(sink, inserted)).rejects.toMatchObject({ code: "source.offset-format" });
  });
});
