import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { beforeAll, expect, test } from "vitest";
import { parseAddress } from "../../../../src/connectors/jetstream/address.ts";
import { ensureTopic } from "../../../../src/connectors/kafka/topics.ts";
import type { ApiClient } from "../../../support/api-client.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { anyKafka, clientOf, type Kafka, readTopic, uniqueName } from "../../../support/kafka.ts";
import { startMirror } from "../../../support/mirror.ts";
import { natsUrl } from "../../../support/nats.ts";
import { rowsAfter, sorted } from "../../../support/plain-consumer.ts";
import { createDatabase } from "../../../support/postgres.ts";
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
