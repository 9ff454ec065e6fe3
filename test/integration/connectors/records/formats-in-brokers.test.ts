import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { beforeAll, expect, test } from "vitest";
import { parseAddress } from "../../../../src/connectors/jetstream/address.ts";
import { ensureTopic } from "../../../../src/connectors/kafka/topics.ts";
import type { ApiClient } from "../../../support/api-client.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { parseExactly, startDebezium } from "../../../support/debezium.ts";
import { anyKafka, clientOf, type Kafka, readTopic, uniqueName } from "../../../support/kafka.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { natsUrl } from "../../../support/nats.ts";
import { rowsAfter, sorted } from "../../../support/plain-consumer.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { rawRecords } from "../../../support/record-comparison.ts";
import { startService } from "../../../support/service.ts";
import { startReceiver } from "../../../support/webhook.ts";

let kafka: Kafka;
let service: ApiClient;
beforeAll(async () => void ([kafka, service] = await Promise.all([anyKafka(), startService()])));

/** Has the table copied, truncated and changed, and then copied again under a filter. Gives the rows that remain. */
async function publish(destination: { url: string; topic?: string }) {
  const source = await createDatabase();
  await source.sql("create table t (id int primary key); insert into t select generate_series(101, 120)");
  const pipeline = await startMirror(service, source, destination, {
    destination: { ...destination, format: "plain" },
  });
  await pipeline.settle();
  await source.sql("truncate t; insert into t select generate_series(1, 20); delete from t where id = 1");
  const mappings = [{ table: "public.t", where: [{ column: "id", op: "lt", value: 10 }] }];
  await pipeline.settle();
  await pipeline.backlog(() => pipeline.call("PUT", "", { ...pipeline.definition, mappings }));
  await pipeline.settle();
  return { id: pipeline.id, wanted: sorted(await source.sql("select * from t where id < 10")) };
}

const ofTable = (records) => records.flatMap(({ key, operation }) => (key ? [] : operation));
const MARKS = ["copy-begin", "copy-end", "truncate", "copy-begin", "copy-end"];

test.each(["delete", "compact"])("each partition of a topic with the policy %s has every mark", async (policy) => {
  const prefix = uniqueName();
  const spec = { name: `${prefix}.t`, partitions: 3, replicationFactor: 1, config: { "cleanup.policy": policy } };
  await ensureTopic(clientOf(kafka), spec);
  const { wanted } = await publish({ url: kafka.url, topic: `${prefix}.{table}` });
  const messages = await readTopic(kafka, spec.name);
  const tombstones = messages.filter(({ value }) => !value).map(({ key }) => String(key));
  expect(tombstones).toEqual(policy === "compact" ? ['{"id":1}'] : []);
  const partitions = [0, 1, 2].map((index) =>
    messages.flatMap(({ partition, value }) => (partition === index && value ? JSON.parse(String(value)) : [])),
  );
  expect(partitions.map(ofTable)).toEqual([MARKS, MARKS, MARKS]);
  expect(sorted(partitions.flatMap((records) => rowsAfter(records, "public.t")))).toEqual(wanted);
});

test("a NATS stream has the marks in order with the rows", async () => {
  const nats = await connect(parseAddress(natsUrl()).options);
  cleanUp(() => nats.close());
  const { streams } = await jetstreamManager(nats);
  const { id, wanted } = await publish({ url: natsUrl() });
  const stream = `changes_${id}`;
  cleanUp(() => streams.delete(stream));
  const { messages: length } = (await streams.info(stream)).state;
  const messages = await Promise.all(
    Array.from({ length }, (_, index) => streams.getMessage(stream, { seq: index + 1 })),
  );
  const records = messages.map((message) => message!.json());
  expect(ofTable(records)).toEqual(MARKS);
  expect(sorted(rowsAfter(records, "public.t"))).toEqual(wanted);
});

test("from a Kafka source, a change that lacks a large value is a dead letter until the row changes again", async () => {
  const [source, receiver, topic] = [await createDatabase(), await startReceiver(), uniqueName()];
  await source.sql(`create table t (id int primary key, n bigint, body text); alter table t alter body set storage external;
    insert into t values (1, 0, repeat('x', 9000)), (2, 0, '')`);
  const publishing = await startMirror(service, source, kafka, { destination: { topic } });
  await publishing.settle();
  await source.sql("update t set n = 1");
  await publishing.settle();
  const pipeline = await startMirror(service, kafka, receiver, {
    source: { topics: [topic] },
    destination: { format: "plain" },
  });
  await pipeline.catchUp();
  expect(await pipeline.items("/dead-letters")).toMatchObject([{ error: { code: "destination.row-incomplete" } }]);
  expect(sorted(rowsAfter(receiver.accepted, "public.t"))).toEqual(
    sorted([
      { id: 1, n: "0", body: "x".repeat(9000) },
      { id: 2, n: "1", body: "" },
    ]),
  );

  await source.sql("update t set body = 'y'");
  await publishing.settle();
  await pipeline.settle();
  expect(sorted(rowsAfter(receiver.accepted, "public.t"))).toEqual(sorted(await source.sql("table t")));
});

test("from MariaDB, Kafka gets an outbox's events of each key in order, and a route without a possible topic is a dead letter", async () => {
  const source = await createMysqlDatabase("mariadb");
  const stem = uniqueName();
  await source.sql(`create table orders (id int primary key); insert into orders values (1);
    create table outbox (id int primary key, aggregatetype text, aggregateid text, type text, payload json, order_id int default 1,
      foreign key (order_id) references orders (id) on delete cascade)`);
  const pipeline = await startMirror(service, source, kafka, {
    destination: { topic: `${stem}.{route}`, schemas: true },
    mappings: [{ table: `${source.name}.outbox`, mode: "outbox" }],
  });
  await pipeline.settle();
  const insert = "insert into outbox (id, aggregatetype, aggregateid, type, payload)";
  await source.sql(`begin; ${insert} select seq, 'a.b', seq % 5, 'placed', concat('{"n": ', seq, '.10}') from seq_1_to_600;
    ${insert} values (601, 'a_b', 1, '', 1), (602, repeat('x', 300), 1, '', 1), (603, null, 1, '', 1),
      (604, 'big', 1, '', concat('"', repeat('x', 2000000), '"')), (605, 'c d', null, null, null);
    delete from orders; commit`);
  await pipeline.catchUp();

  const read = async (route: string) =>
    (await readTopic(kafka, `${stem}.${route}`)).map(({ key, value, headers }) => ({
      key: key?.toString(),
      value: value?.toString(),
      ...Object.fromEntries([...headers].map(([name, bytes]) => [String(name), String(bytes)])),
    }));
  const events = await read("a.b");
  expect(events).toHaveLength(600);
  expect(events.filter(({ key }) => key === "1")).toMatchObject(
    Array.from({ length: 120 }, (_, n) => ({ id: `${5 * n + 1}`, type: "placed", value: `{"n": ${5 * n + 1}.10}` })),
  );
  expect(await read("c_d")).toEqual([{ id: "605", "syncflow.route": "c d", "syncflow.position": expect.any(String) }]);
  expect((await pipeline.items("/dead-letters")).map(({ row, error }) => `${row.id} ${error.code}`)).toEqual([
    ...[601, 602, 603].map((id) => `${id} destination.event-invalid`),
    "604 destination.record-too-large",
  ]);
  expect(await readTopic(kafka, `syncflow.${pipeline.id}`)).toHaveLength(2);
  expect((await pipeline.status()).warnings.filter(({ table }) => table?.endsWith(".outbox"))).toEqual([]);
});

test("an outbox goes beside plain and flat records, and into the change topic", async () => {
  const [source, prefix] = [await createDatabase(), uniqueName()];
  await source.sql(`create table outbox (id int, aggregatetype text, aggregateid text, type text, payload jsonb);
    create table notes (id int primary key, body text)`);
  const node = await startService({
    SYNCFLOW_KAFKA_ENABLED: "true",
    SYNCFLOW_KAFKA_BROKERS: kafka.broker,
    SYNCFLOW_KAFKA_TOPIC_PREFIX: prefix,
    SYNCFLOW_KAFKA_PARTITIONS: "1",
  });
  const mappings = [{ table: "public.outbox", mode: "outbox" }];
  const receiver = await startReceiver();
  const flat = await startMirror(node, source, receiver, { mappings, destination: { format: "flat" } });
  const plain = await startMirror(service, source, kafka, {
    mappings,
    destination: { format: "plain", topic: `${prefix}.{route}` },
  });
  await Promise.all([flat.settle(), plain.settle()]);
  await source.sql(`insert into outbox values (1, 'r', 'k', 't', '{"n": 1}'), (2, 'r', 'k', 't', null);
    delete from outbox; insert into notes values (1, 'a')`);
  await Promise.all([flat.settle(), plain.settle()]);

  const values = async (topic: string) => (await readTopic(kafka, topic)).map(({ value }) => JSON.parse(String(value)));
  expect(await values(`${prefix}.r`)).toEqual([{ n: 1 }, null]);
  const records = await values(`syncflow.${plain.id}`);
  expect(new Set(records.map(({ table }) => table))).toEqual(new Set(["public.notes"]));
  expect(records.flatMap(({ after }) => after ?? [])).toEqual([{ id: 1, body: "a" }]);
  expect(receiver.accepted).toEqual([
    { id: "1", route: "r", key: "k", type: "t", payload: { n: 1 } },
    { id: "2", route: "r", key: "k", type: "t", payload: null },
    { id: 1, body: "a", __deleted: "false" },
  ]);
  const changes = await values(`${prefix}.${flat.id}`);
  expect(changes.map(({ op, source: { table } }) => `${op} ${table}`)).toEqual(["c outbox", "c outbox", "c notes"]);
  expect(await source.value("select relreplident from pg_class where relname = 'outbox'")).toBe("d");
});

test("flat records equal those of Debezium's ExtractNewRecordState, with and without schemas", async () => {
  const [source, receiver] = await Promise.all([createDatabase(), startReceiver()]);
  await source.sql(`create table items (id int primary key, price numeric, day date, at timestamptz, tags text[], body text);
    create table twins (a int, b text); alter table twins replica identity full;
    alter table items alter body set storage external;
    insert into items values (1, 1.10, '2024-01-31', '2024-01-31 10:00:00.5Z', '{p,q}', repeat('x', 9000))`);
  const [prefix, bare] = [uniqueName(), uniqueName()];
  const properties = {
    "topic.prefix": prefix,
    "converter.schemas.enable": "true",
    transforms: "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.flat.delete.tombstone.handling.mode": "rewrite",
  };
  const debezium = await startDebezium(source, { properties });
  const node = await startService({ SYNCFLOW_KAFKA_PARTITIONS: "1" });
  const start = (end: { url: string }, more = {}) =>
    startMirror(node, source, end, { destination: { format: "flat", ...more } });
  const pipelines = [
    await start(kafka, { topic: `${prefix}.{schema}.{table}`, schemas: true }),
    await start(kafka, { topic: `${bare}.{schema}.{table}` }),
    await start(receiver),
  ];
  for (const pipeline of pipelines) await pipeline.settle();
  await debezium.waitFor("its snapshot", () => debezium.records.length > 0);

  await source.sql(`insert into items (id) values (2); update items set price = 2; update items set id = 3 where id = 2;
    delete from items where id = 1; truncate items;
    insert into twins values (1, 'a'); update twins set b = 'b'; delete from twins; insert into twins values (0, 'last')`);
  for (const pipeline of pipelines) await pipeline.settle();
  await debezium.waitFor("the last change", () => debezium.records.some(({ value }) => value?.includes('"last"')));

  const parsed = ({ key, value }) => ({ key: parseExactly(key), value: parseExactly(value) });
  const read = async (stem: string) =>
    [...(await rawRecords(kafka, `${stem}.public.items`)), ...(await rawRecords(kafka, `${stem}.public.twins`))].map(
      parsed,
    );
  // Debezium also publishes the logical messages by which a catch-up marks the log.
  const theirs = debezium.records.filter(({ topic }) => topic.includes(".public.")).map(parsed);
  const payloads = theirs.map(({ key, value }) => ({ key: key?.payload ?? null, value: value.payload }));
  expect(await read(prefix)).toEqual(theirs);
  expect(await read(bare)).toEqual(payloads);
  expect(receiver.accepted).toEqual(payloads.map(({ value }) => value));
  expect((await pipelines[0].status()).warnings).toMatchObject([{ code: "destination.truncate-unsent" }]);
});
