import { spawnSync } from "node:child_process";
import pg from "pg";
import { expect, test } from "vitest";
import { loadLibrary } from "../../../../src/connectors/kafka/library.ts";
import { Producer } from "../../../../src/connectors/kafka/producer.ts";
import { deleteRecords, deleteTopic, ensureTopic } from "../../../../src/connectors/kafka/topics.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { startClickHouse } from "../../../support/clickhouse.ts";
import { startDebezium } from "../../../support/debezium.ts";
import { expectMirrored } from "../../../support/expect-mirrored.ts";
import { anyKafka, clientOf, readTopic, uniqueName } from "../../../support/kafka.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

const kafka = await anyKafka();
const SOURCE = { name: "erp", db: "erp", schema: "dbo", table: "orders" };

function envelope(op: string, after: object | null, more: object = {}) {
  return JSON.stringify({ before: null, after, source: SOURCE, op, ts_ms: Date.now(), ...more });
}

/** A topic of the test's own, and a pipeline that is to read all topics of its prefix. */
async function setUp({ partitions = 1, existing = "", more = {} as Record<string, object> } = {}) {
  const prefix = uniqueName();
  const destination = await createDatabase();
  if (existing) await destination.sql(existing);
  const service = await startService();
  const client = clientOf(kafka);
  const producer = await Producer.open(client);
  const topic = `${prefix}.orders`;
  async function send(key: object | null, value: string | Buffer | null, { name = topic, partition = 0 } = {}) {
    const writer = await producer.topic({ name, partitions, replicationFactor: 1 });
    writer.send(key && JSON.stringify(key), value, [], partition);
    await producer.flush();
  }
  const start = () =>
    startMirror(service, kafka, destination, { ...more, source: { topics: [`${prefix}.*`], ...more.source } });
  const rows = async () => (await destination.sql("select o::text from dbo.orders o order by 1")).map(({ o }) => o);
  return { prefix, topic, destination, service, client, send, start, rows };
}

const codes = ({ warnings }) => warnings.map(({ code }) => code);

test("what the real Debezium writes is mirrored, with schemas and without", async () => {
  const source = await createDatabase();
  const table = `create table things (
    id bigint primary key, price numeric(12,2), free numeric, ratio float8, day date, at timestamp, coarse timestamp(3),
    zoned timestamptz, clock time, span interval, blob bytea, tags text[], counts int[], doc json, code uuid, flags bit(10),
    yes boolean, large text)`;
  await source.sql(`${table}; alter table things alter large set storage external;
    create table gone (id int primary key); insert into gone values (1);
    insert into things values (9223372036854775807, -12.30, 123456789012345678901234567890.000000001, 0.1, '1969-12-31',
      '2024-02-29 23:59:59.999999', '1901-01-01 00:00:00.001', '2024-06-01 12:00:00.5+02', '23:59:59.000001', '100:00:01.5',
      '\\x00ff', '{"a,b","",NULL,"NULL"}', '{1,NULL}', '{"b": 1,  "a": 1e400}', gen_random_uuid(), '0000000101', true, repeat('x', 9000));
    insert into things (id, day, at, zoned) values (1, 'infinity', '-infinity', 'infinity'), (2, null, null, null)`);
  const [prefix, bare] = [uniqueName(), uniqueName()];
  const client = clientOf(kafka);
  const [things, gone] = [`${prefix}.public.things`, `${prefix}.public.gone`];
  await ensureTopic(client, { name: things, partitions: 3, replicationFactor: 1 });
  await ensureTopic(client, { name: gone, partitions: 1, replicationFactor: 1 });
  const properties = { "topic.prefix": prefix, "decimal.handling.mode": "precise", "converter.schemas.enable": "true" };
  const debezium = await startDebezium(source, { kafka: kafka.broker, properties });
  const holds = (name: string, count: number) => async () => (await readTopic(kafka, name)).length >= count;
  await debezium.waitFor("its snapshot", holds(things, 3));
  await source.sql(`update things set yes = false; update things set id = 9007199254740993 where id > 2;
    delete from things where id = 2; truncate gone; insert into gone values (2)`);
  await debezium.waitFor("its changes", async () => (await holds(things, 11)()) && holds(gone, 3)());
  await debezium.stop();

  const [typed, prepared] = [await createDatabase(), await createDatabase()];
  const service = await startService();
  await (await startMirror(service, kafka, typed, { source: { topics: [`${prefix}.*`] } })).settle();
  await expectMirrored(source, typed);

  const producer = await Producer.open(client);
  const payloadOf = (bytes: Buffer | null) => bytes && String(bytes).replace(/^.*?,"payload":(.*)\}$/s, "$1");
  for (const name of [things, gone]) {
    const writer = await producer.topic({ name: name.replace(prefix, bare), partitions: 3, replicationFactor: 1 });
    for (const { key, value, headers, partition } of await readTopic(kafka, name))
      writer.send(
        payloadOf(key),
        payloadOf(value),
        headers.map(([header, text]) => [header, payloadOf(text) ?? ""]),
        partition,
      );
  }
  await producer.flush();
  await prepared.sql(`${table}; create table gone (id int primary key)`);
  const pipeline = await startMirror(service, kafka, prepared, { source: { topics: [`${bare}.*`] } });
  await pipeline.settle();
  await expectMirrored(source, prepared);
  expect(codes(await pipeline.status())).toContain("source.types-assumed");
});

test("without schemas or a table, types are guessed and widened, and a warning says so", async () => {
  const { send, start, rows, destination, prefix } = await setUp();
  const pipeline = await start();
  expect(codes(await pipeline.catchUp())).toEqual(["source.no-topic"]);
  await send({ id: 1 }, envelope("r", { id: 1, total: 5, placed: 1_700_000_000_000, note: null }));
  await pipeline.settle();
  await send({ id: 2 }, envelope("c", { id: 2, total: 5.25, placed: 0, note: true, added: "x" }));
  await send({ id: 3 }, envelope("c", { id: 3 }, { source: { ...SOURCE, table: "later" } }), {
    name: `${prefix}.later`,
  });
  await pipeline.settle();
  expect(await rows()).toEqual(["(1,5,1700000000000,,)", "(2,5.25,0,t,x)"]);
  expect(await destination.value("select id from dbo.later")).toBe("3");
  expect(codes(await pipeline.status())).toEqual(
    expect.arrayContaining(["source.types-guessed", "source.columns-changed"]),
  );
});

test("a malformed record is a dead letter, once, and the records around it arrive", async () => {
  const existing = "create schema dbo; create table dbo.orders (id int primary key, placed timestamp)";
  const { send, start, rows, topic } = await setUp({ existing });
  await send({ id: 1 }, envelope("c", { id: 1, placed: 1_700_000_000_000_001 }));
  await send(null, '{"op":');
  await send(null, Buffer.from([0, 0, 0, 0, 7, 255]));
  await send({ id: 2 }, envelope("c", { id: 2, placed: 1_700_000_000_000 }));
  await send(null, null);
  await send(null, JSON.stringify({ ts_ms: 1 }));
  await send(null, envelope("c", { id: 3, placed: null }));
  const pipeline = await start();
  await pipeline.catchUp();
  await pipeline.backlog(async () => {});
  expect(await pipeline.catchUp()).toMatchObject({ eventCount: 5, deadLetters: 3 });
  expect(await rows()).toEqual(['(1,"2023-11-14 22:13:20.000001")', "(3,)"]);
  const deadLetters = await pipeline.items("/dead-letters");
  expect(deadLetters[0].row).toEqual({ topic, partition: "0", offset: "1", key: null, value: '{"op":' });
  expect(deadLetters.map(({ error }) => /not JSON|Avro|microseconds/.exec(error.message)?.[0])).toEqual([
    "not JSON",
    "Avro",
    "microseconds",
  ]);
  expect(await pipeline.call("POST", "/dead-letters/1/replay")).toMatchObject({
    status: "pending",
    error: deadLetters[0].error,
  });
});

test("mappings apply, also after an edit, and a dead letter shows nothing that they hide", async () => {
  const columns = { card: { to: "masked", transforms: [{ type: "mask", keepLast: 2 }] } };
  const mappings = [{ table: "dbo.orders", columns, where: [{ column: "id", op: "lt", value: 10 }] }];
  const { send, start, rows } = await setUp({ more: { mappings } });
  await send({ id: 1 }, envelope("r", { id: 1, card: "12345678" }));
  await send({ id: 10 }, envelope("r", { id: 10, card: "12345678" }));
  await send({ id: 2 }, envelope("c", { id: 2, card: "12345678" }).slice(0, -1));
  const pipeline = await start();
  await pipeline.catchUp();
  expect(await rows()).toEqual(["(1,******78)"]);
  expect(JSON.stringify(await pipeline.items("/dead-letters"))).not.toContain("12345678");

  await pipeline.backlog(async () => {
    await pipeline.call("PUT", "", { ...pipeline.definition, mappings: [{ table: "dbo.orders", columns }] });
    await send({ id: 11 }, envelope("c", { id: 11, card: "4321" }));
  });
  expect(codes(await pipeline.catchUp())).toContain("pipeline.cannot-copy");
  expect(await rows()).toEqual(["(1,******78)", "(11,**21)"]);
});

test("a truncate is put in its place among the partitions, and one that comes too late erases nothing", async () => {
  const { send, start, rows } = await setUp({ partitions: 2 });
  await send({ id: 1 }, envelope("c", { id: 1 }, { ts_ms: 1 }), { partition: 0 });
  await send({ id: 2 }, envelope("c", { id: 2 }, { ts_ms: 3 }), { partition: 0 });
  await send(null, envelope("t", null, { ts_ms: 2 }), { partition: 1 });
  const pipeline = await start();
  await pipeline.settle();
  expect(await rows()).toEqual(["(2)"]);
  await send(null, envelope("t", null, { ts_ms: 2 }), { partition: 1 });
  expect(await pipeline.catchUp()).toMatchObject({ deadLetters: 1 });
  expect(await rows()).toEqual(["(2)"]);
});

test("offsets lost to retention fail the pipeline, and a resync goes on without doubling a row", async () => {
  const { send, start, rows, client, topic } = await setUp({ partitions: 2 });
  await send(null, envelope("c", { n: 1 }), { partition: 1 });
  const pipeline = await start();
  await pipeline.settle();
  await pipeline.backlog(async () => {
    for (const n of [2, 3]) await send(null, envelope("c", { n }));
    await deleteRecords(client, (await client.findTopic(topic))!, 1);
  });
  expect(await pipeline.failure()).toMatchObject({
    code: "source.offsets-lost",
    fix: expect.stringContaining("resync"),
  });
  await pipeline.call("POST", "/resync", {}, 202);
  await pipeline.command("start");
  await pipeline.settle();
  expect(await rows()).toEqual(["(1)", "(3)"]);

  await deleteTopic(client, topic);
  await ensureTopic(client, { name: topic, partitions: 2, replicationFactor: 1 });
  expect((await pipeline.failure()).message).toMatch(/deleted and made again|no longer has offset/);
});

test("batches that librdkafka compressed and later partitions are read, and aborted transactions are not", async () => {
  const { send, start, rows, topic } = await setUp();
  await send(null, envelope("c", { n: "plain" }));
  const pipeline = await start();
  await pipeline.settle();
  const { Admin, Producer: LibraryProducer, stringSerializers } = await loadLibrary();
  const options = { clientId: "test", bootstrapBrokers: [kafka.broker], retries: 50, retryDelay: 200 };
  const admin = new Admin(options);
  const transactional = new LibraryProducer({
    ...options,
    serializers: stringSerializers,
    idempotent: true,
    transactionalId: topic,
  });
  cleanUp(() => Promise.all([admin.close(), transactional.close()]));
  for (const ending of ["abort", "commit"] as const) {
    const transaction = await transactional.beginTransaction();
    await transaction.send({ messages: [{ topic, partition: 0, value: envelope("c", { n: ending }) }] });
    await transaction[ending]();
  }
  await admin.createPartitions({ topics: [{ name: topic, count: 2, assignments: null }] });
  for (const codec of ["gzip", "snappy", "lz4"]) {
    const input = `${envelope("c", { n: codec }, { filler: "x".repeat(70_000) })}\n`;
    expect(spawnSync("kcat", ["-b", kafka.broker, "-P", "-t", topic, "-p", "1", "-z", codec], { input }).status).toBe(
      0,
    );
  }
  await expect.poll(rows).toEqual(["(commit)", "(gzip)", "(lz4)", "(plain)", "(snappy)"]);
});

test("batches that Java compressed with gzip, snappy, lz4 or zstd are read", async () => {
  const { client, prefix, start, destination } = await setUp();
  const producer = await Producer.open(client);
  const codecs = ["gzip", "lz4", "snappy", "zstd"];
  for (const codec of codecs) {
    // The broker compresses each batch with the classes that Java's producer uses.
    const config = { "compression.type": codec };
    const writer = await producer.topic({ name: `${prefix}.${codec}`, partitions: 1, replicationFactor: 1, config });
    for (let n = 1; n <= 300; n++) {
      writer.send(null, envelope("c", { codec, n, filler: String(n).padEnd(1000, "x") }));
      // The first batch has one record. The second is large enough for several of each codec's blocks.
      if (n === 1) await producer.flush();
    }
  }
  await producer.flush();
  await (await start()).settle();
  const totals = await destination.sql(`select codec, count(*)::int as rows, sum(n)::int as sum
    from dbo.orders where filler = rpad(n::text, 1000, 'x') group by 1 order by 1`);
  expect(totals).toEqual(codecs.map((codec) => ({ codec, rows: 300, sum: 45_150 })));
});

test("positions rise from run to run, also over many hours", async () => {
  const { service, send, start } = await setUp();
  const control = new pg.Client(service.env.SYNCFLOW_DATABASE_URL);
  await control.connect();
  cleanUp(() => control.end());
  const pipeline = await start();
  for (const id of [1, 2, 3, 4]) {
    await send({ id }, envelope("c", { id }));
    await pipeline.settle();
    // An epoch is the control database's clock, in milliseconds.
    await pipeline.backlog(() => control.query("update pipelines set epoch = epoch + 2 * 3600000"));
  }
  const changes = await pipeline.items("/changes");
  const positions = changes.map(({ position }) => position);
  expect(changes.map(({ after }) => after.id)).toEqual(["1", "2", "3", "4"]);
  expect(positions).toEqual([...new Set<string>(positions)].toSorted());
});

test("with snapshot never, only what comes after the first start is read", async () => {
  const { send, start, rows } = await setUp({ more: { source: { snapshot: "never" } } });
  await send({ id: 1 }, envelope("c", { id: 1 }));
  const pipeline = await start();
  await pipeline.settle();
  await send({ id: 2 }, envelope("c", { id: 2 }));
  await pipeline.settle();
  expect(await rows()).toEqual(["(2)"]);
});

test("a tombstone deletes its row if compaction has removed the delete, and otherwise adds nothing", async () => {
  const { send, start, rows } = await setUp();
  for (const id of [1, 2, 3]) await send({ id }, envelope("c", { id }));
  await send({ id: 1 }, envelope("d", null, { before: { id: 1 } }));
  await send({ id: 1 }, null);
  const pipeline = await start();
  await pipeline.settle();
  await pipeline.backlog(() => send({ id: 2 }, null));
  await pipeline.settle();

  expect(await rows()).toEqual(["(3)"]);
  expect(await pipeline.status()).toMatchObject({ eventCount: 5 });
});

/** An insert as Debezium's Postgres connector writes it, published now or at `ts_ms`. */
function logged(lsn: number, id: number, { committed = 1000, ...more }: Record<string, number> = {}) {
  const source = { ...SOURCE, connector: "postgresql", sequence: `["1","${lsn}"]`, ts_ms: committed };
  return envelope("c", { id }, { source, ...more });
}

test("what Debezium sends again adds no row to a table without a key, but equal rows and a restored log do", async () => {
  const { send, start, rows } = await setUp();
  const sendAll = async () => {
    for (const [lsn, id] of [
      [9, 1],
      [10, 2],
      [10, 2],
    ])
      await send(null, logged(lsn, id));
  };
  await sendAll();
  const pipeline = await start();
  await pipeline.settle();
  await pipeline.backlog(sendAll);
  await send(null, logged(10, 3));
  await send(null, logged(5, 4, { committed: 2000 }));
  await pipeline.settle();
  expect(await rows()).toEqual(["(1)", "(2)", "(2)", "(3)", "(4)"]);
});

test("a repeat adds no row to an append table, and is a dead letter where it may have changed partitions", async () => {
  const more = { mappings: [{ table: "dbo.orders", mode: "append" }] };
  const { send, start, destination } = await setUp({ partitions: 2, more });
  for (const id of [1, 2, 2, 1, 2, 3]) await send({ id }, logged(id, id));
  const pipeline = await start();
  await pipeline.settle();
  expect(await destination.value("select array_agg(id::int order by id) from dbo.orders")).toEqual([1, 2, 3]);
  await send(null, logged(2, 2, { ts_ms: Date.now() + 1 }), { partition: 1 });
  expect(await pipeline.catchUp()).toMatchObject({ deadLetters: 1 });
});

test("a time in nanoseconds is a dead letter, or is rounded and counted", async () => {
  const fields = [{ type: "int64", name: "io.debezium.time.NanoTime", field: "at" }];
  const schema = JSON.stringify({ type: "struct", fields: [{ type: "struct", field: "after", fields }] });
  const { send, start, rows } = await setUp();
  for (const at of [1000, 2700]) await send(null, `{"schema":${schema},"payload":${envelope("c", { at })}}`);
  const pipeline = await start();
  expect(await pipeline.catchUp()).toMatchObject({ deadLetters: 1 });
  expect(await rows()).toEqual(["(00:00:00.000001)"]);
  const destination = { ...pipeline.definition.destination, unfit: "replace" };
  await pipeline.backlog(() => pipeline.call("PUT", "", { ...pipeline.definition, destination }));
  await pipeline.call("POST", "/dead-letters/replay");
  expect(await rows()).toEqual(["(00:00:00.000001)", "(00:00:00.000003)"]);
  expect(codes(await pipeline.status())).toContain("destination.values-replaced");
});

test("a tombstone that expired unread fails the pipeline, but neither a first read nor a resync", async () => {
  const { send, start, rows, client, topic, service } = await setUp();
  const config = {
    "cleanup.policy": "compact",
    "delete.retention.ms": "1",
    "segment.ms": "1",
    "min.cleanable.dirty.ratio": "0",
  };
  await ensureTopic(client, { name: topic, partitions: 1, replicationFactor: 1, config });
  /** The cleaner leaves the newest segment alone, so this keeps starting new ones. */
  const compactAway = (id: number) =>
    expect
      .poll(
        async () => {
          await send({ id: 9 }, envelope("c", { id: 9 }));
          return (await readTopic(kafka, topic)).map(({ key }) => String(key));
        },
        { interval: 300 },
      )
      .not.toContain(JSON.stringify({ id }));
  for (const id of [1, 2, 3]) await send({ id }, envelope("c", { id }));
  const pipeline = await start();
  await pipeline.settle();
  await pipeline.backlog(async () => {
    await send({ id: 2 }, null);
    await compactAway(2);
  });
  expect(await pipeline.failure()).toMatchObject({
    code: "source.offsets-lost",
    message: expect.stringContaining("delete.retention.ms of 1,"),
  });
  await pipeline.call("POST", "/resync", {}, 202);
  await pipeline.command("start");
  await pipeline.settle();
  expect(await rows()).toContain("(9)");

  const fresh = await createDatabase();
  await (await startMirror(service, kafka, fresh, { source: { topics: [topic] } })).settle();
  expect(await fresh.sql("select id::int from dbo.orders order by 1")).toEqual([{ id: 1 }, { id: 3 }, { id: 9 }]);
});

test("the records reach ClickHouse too, with a field that comes later", async () => {
  const [{ prefix, service, send }, server] = await Promise.all([setUp(), startClickHouse()]);
  const destination = await server.createDatabase();
  for (const id of [1, 2, 3]) await send({ id }, envelope("r", { id, item: "pen", price: 1.5 }));
  await send({ id: 1 }, envelope("u", { id: 1, item: null, price: 2.25, paid: true }));
  await send({ id: 2 }, envelope("d", null, { before: { id: 2 } }));
  await (await startMirror(service, kafka, destination, { source: { topics: [`${prefix}.*`] } })).settle();
  expect(await destination.lines("select * from dbo_orders order by id")).toEqual([
    "1\t\\N\t2.25\ttrue",
    "3\tpen\t1.5\t\\N",
  ]);
});
