import { execFile } from "node:child_process";
import { readdir } from "node:fs/promises";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { Producer } from "../../../../src/connectors/kafka/producer.ts";
import { expectMirrored } from "../../../support/expect-mirrored.ts";
import { anyKafka, clientOf, readTopic, uniqueName } from "../../../support/kafka.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { spawnService, startService } from "../../../support/service.ts";
import { readCases, runScript } from "../../../support/sql-cases.ts";

const kafka = await anyKafka();
const prefix = uniqueName();
const overKafka = {
  SYNCFLOW_NATS_URL: "",
  SYNCFLOW_KAFKA_ENABLED: "true",
  SYNCFLOW_KAFKA_BROKERS: kafka.broker,
  SYNCFLOW_KAFKA_TOPIC_PREFIX: prefix,
};
const kcat = async (...args: string[]) => (await promisify(execFile)("kcat", ["-b", kafka.broker, ...args])).stdout;

/** A pipeline over Kafka, and one on another node that reads its topic. */
async function startRelay(setup: string) {
  const [source, near, far] = [await createDatabase(), await createDatabase(), await createDatabase()];
  await runScript(source, setup);
  const [node, otherNode] = [await startService(overKafka), await startService()];
  const writer = await startMirror(node, source, near);
  const topic = `${prefix}.${writer.id}`;
  const reader = await startMirror(otherNode, kafka, far, { source: { topics: [topic] } });
  async function expectBothMirrored() {
    await writer.expectMirrored();
    await reader.settle();
    await expectMirrored(source, far);
  }
  return { source, near, far, node, writer, reader, topic, expectBothMirrored };
}

test("dead letters, changes and replay hold over Kafka, and no NATS is started", async () => {
  const [source, destination, elsewhere] = [await createDatabase(), await createDatabase(), await createDatabase()];
  await source.sql("create table stock (id int primary key, count int); insert into stock values (1, 1)");
  await destination.sql("create table stock (id int primary key, count int constraint positive check (count > 0))");
  const service = await startService(overKafka);
  const pipeline = await startMirror(service, source, destination, { settings: { queueCapacity: 50 } });
  await pipeline.catchUp();
  await source.sql("insert into stock select n, n - 2 from generate_series(2, 500) n");
  expect(await pipeline.catchUp()).toMatchObject({ eventCount: 500, deadLetters: 1 });
  await destination.sql("alter table stock drop constraint positive");
  await pipeline.call("POST", "/dead-letters/replay");
  await pipeline.expectMirrored();

  const changes = await pipeline.items("/changes?limit=1000");
  expect(changes.map(({ after }) => Number(after.id))).toEqual(Array.from({ length: 500 }, (_, index) => index + 1));
  expect(await pipeline.call("POST", "/replay", { destination: { url: elsewhere.url } })).toMatchObject({
    events: 500,
  });
  await expectMirrored(source, elsewhere);
  expect(await readdir(service.env.SYNCFLOW_DATA_DIR)).not.toContain("nats");

  await pipeline.remove();
  const { topics } = await clientOf(kafka).describe(null);
  expect(topics.filter(({ name }) => name.startsWith(`${prefix}-queue.${pipeline.id}`))).toEqual([]);
});

test("one source feeds two destinations, each at its own pace, and an ordinary consumer group", async () => {
  const relay = await startRelay(`
    create table items (id int primary key, note text, large text);
    alter table items alter large set storage external;
    create table visits (page text);
    alter table visits replica identity full;
    insert into items select n, 'new', repeat(n::text, 3000) from generate_series(1, 30) n;
    insert into visits values ('a'), ('a'), ('b')`);
  await relay.expectBothMirrored();
  await relay.reader.command("stop");
  await relay.source.sql(`
    update items set note = 'kept'; update items set id = id + 100 where id <= 20; delete from items where id = 25;
    insert into items values (1, 'again', 'x'); insert into visits values ('a');
    delete from visits where ctid = (select min(ctid) from visits)`);
  await relay.writer.expectMirrored();
  await relay.reader.command("start");
  await relay.expectBothMirrored();
  expect((await relay.reader.status()).eventCount).toBe((await relay.writer.status()).eventCount);

  await relay.source.sql(`insert into items select n from generate_series(200, 300) n; truncate items;
    insert into items select n from generate_series(250, 350) n; alter table items add extra int; update items set extra = id`);
  await relay.expectBothMirrored();

  const group = ["-G", uniqueName(), "-X", "auto.offset.reset=earliest", "-eq", "-f", "%p\n", relay.topic];
  const partitions = (await kcat(...group)).trim().split("\n");
  expect(partitions).toHaveLength((await readTopic(kafka, relay.topic)).length);
  expect(new Set(partitions)).toEqual(new Set(["0", "1", "2"]));
});

test("the change topic gets the changes that a new copy replaces in the destination", async () => {
  const { source, writer, topic } = await startRelay(`
    create type mood as enum ('ok');
    create table t (id int primary key, n text, m mood); insert into t values (1, '1'), (2, '2');
    create table p (id int primary key) partition by list (id);
    create table p1 partition of p for values in (1); create table p2 partition of p for values in (2);
    insert into p values (1), (2)`);
  await writer.expectMirrored();
  for (const changes of [
    `alter table t alter n type int using n::int; delete from t where id = 1; alter table t alter n type text;
     create table p3 partition of p for values in (3); insert into p values (3); drop table p3`,
    "truncate p1",
    "alter type mood rename to feeling; alter table t add later feeling; insert into t values (4, '4', 'ok', 'ok')",
    "drop table p2",
  ]) {
    await writer.backlog(() => source.sql(changes));
    await writer.expectMirrored();
  }
  const records = (await readTopic(kafka, topic)).flatMap(({ value }) => (value ? JSON.parse(String(value)) : []));
  const changes = records
    .filter(({ op }) => op !== "r")
    .map(({ op, before, after }) => `${op} ${(after ?? before).id}`);
  expect(changes.toSorted()).toEqual(["c 3", "c 4", "d 1"]);
});

test("a backlog may rename an enum and then use a new label", async () => {
  const { setup, changes } = readCases().find(({ name }) => name === "type-renamed")!;
  const { source, writer } = await startRelay(setup);
  await writer.expectMirrored();
  await writer.backlog(() => runScript(source, changes));
  await writer.expectMirrored();
  expect(await writer.interruptions()).toEqual([]);
});

test("the change topic gets a row with an unfit value when its dead letter is replayed", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql("create table t (id int primary key, n text); insert into t values (1, 'one'), (2, 'two')");
  const mappings = [
    { table: "public.t", to: "public.u", columns: { n: { transforms: [{ type: "cast", to: "integer" }] } } },
  ];
  const pipeline = await startMirror(await startService(overKafka), source, destination, { mappings });
  expect(await pipeline.catchUp()).toMatchObject({ deadLetters: 2 });
  await pipeline.command("stop");
  await pipeline.call("PUT", "", { ...pipeline.definition, destination: { url: destination.url, unfit: "replace" } });
  await pipeline.call("POST", "/dead-letters/1/replay");
  await pipeline.command("start");
  await pipeline.call("POST", "/dead-letters/replay");
  const records = (await readTopic(kafka, `${prefix}.${pipeline.id}`)).map(({ value }) => JSON.parse(String(value)));
  expect(records.toSorted((a, b) => a.after.id - b.after.id)).toMatchObject(
    [1, 2].map((id) => ({ after: { id, n: null }, source: { table: "t" } })),
  );
});

test("records that are published twice, or copied again, double no row", async () => {
  const relay = await startRelay(`
    create table visits (page text); alter table visits replica identity full; insert into visits values ('a'), ('a');
    create table items (id int primary key); insert into items values (1), (2), (3)`);
  await relay.expectBothMirrored();
  await relay.source.sql("insert into visits values ('b'); truncate items; insert into items values (4), (5), (6)");
  await relay.expectBothMirrored();

  await relay.reader.command("stop");
  const producer = await Producer.open(clientOf(kafka));
  const again = await producer.topic({ name: relay.topic, partitions: 3, replicationFactor: 1 });
  for (const { key, value, headers, partition } of await readTopic(kafka, relay.topic))
    again.send(key, value, headers as [string, Buffer][], partition);
  await producer.flush();
  await relay.reader.command("start");
  await relay.expectBothMirrored();

  await relay.writer.call("POST", "/resync", {}, 202);
  await relay.expectBothMirrored();
});

test("a value that reads like the placeholder of an unchanged one is written", async () => {
  const relay = await startRelay(`
    create table notes (id text primary key, body text, bytes bytea, words text[], codes uuid[], counts int[]);
    insert into notes select n, 'old', 'old', '{old}', '{}', '{}' from generate_series(1, 3) n`);
  await relay.expectBothMirrored();
  const word = "__debezium_unavailable_value";
  await relay.source.sql(`
    update notes set body = '${word}', bytes = '${word}', words = '{${word}}', counts = '{${Buffer.from(word).join()}}',
      codes = '{b68a35a7-17ad-35b3-af2a-ae46edb4545a}' where id = '1';
    update notes set body = '${Buffer.from(word).toString("base64")}' where id = '2';
    update notes set id = '4', body = '${word}' where id = '3'`);
  await relay.expectBothMirrored();
});

test("values of every kind come through the topic exactly", async () => {
  const names =
    /^(array-nulls|bytea|composite|enum-and|infinite|json-null|nan-|number-|ranges|text-|time-|no-key-types|dotted|toast-)/;
  const cases = readCases().filter(({ name, since }) => names.test(name) && since <= 15);
  expect(cases.length).toBeGreaterThan(10);
  const inOwnSchema = (part: "setup" | "changes") =>
    cases
      .map((each, index) => `create schema if not exists c${index};\nset search_path = c${index};\n${each[part]}`)
      .join("\n");
  const relay = await startRelay(inOwnSchema("setup"));
  await relay.expectBothMirrored();
  await runScript(relay.source, inOwnSchema("changes"));
  await relay.expectBothMirrored();
});

test(
  "a relay through the topic is exact when either end is killed around its commits",
  { timeout: 300_000 },
  async () => {
    const [source, near, far] = [await createDatabase(), await createDatabase(), await createDatabase()];
    await source.sql(`create table log (n int); create table counts (id int primary key, n int);
    insert into counts select id, 0 from generate_series(1, 20) id`);
    const [node, otherNode] = [await spawnService(overKafka), await spawnService(overKafka)];
    const writer = await startMirror(node, source, near);
    await writer.settle();
    // The pattern also matches the topic that the reader itself publishes to.
    const topics = [`${prefix}.${writer.id}`, `${prefix}.relay*`];
    const reader = await otherNode.create({
      id: "relay",
      source: { url: kafka.url, topics },
      destination: { url: far.url },
    });
    await reader.command("start");
    await reader.catchUp();

    for (const [victim, point] of [
      [node, "before-commit"],
      [otherNode, "before-commit"],
      [otherNode, "after-commit"],
    ] as const) {
      await victim.kill();
      await source.sql(
        "insert into log select n % 3 from generate_series(1, 500) n; update counts set n = n + 1, id = id + 100",
      );
      await victim.start({ SYNCFLOW_CRASH_AT: point }).catch(() => {});
      await victim.exited();
      await victim.start();
    }
    await writer.expectMirrored();
    const { eventCount } = await writer.status();
    expect(await reader.catchUp()).toMatchObject({ eventCount, deadLetters: 0 });
    await expectMirrored(source, far);
  },
);
