import { expect, test } from "vitest";
import type { KafkaAddress } from "../../../../src/connectors/kafka/address.ts";
import { partitionOf } from "../../../../src/connectors/kafka/partitioner.ts";
import { Producer } from "../../../../src/connectors/kafka/producer.ts";
import { createKafkaBroker, queueTopic } from "../../../../src/connectors/kafka/queue/broker.ts";
import { deleteTopic, ensureTopic, topicSettings } from "../../../../src/connectors/kafka/topics.ts";
import { waitsOf } from "../../../../src/domain/waits.ts";
import { framesOf, newIdentity, openRun, queueSuite } from "../../../contract/queue-suite.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { anyKafka, clientOf, readTopic, startKafka, uniqueName } from "../../../support/kafka.ts";
import { startProxy } from "../../../support/proxy.ts";
import { until } from "../../../support/until.ts";

const kafka = await anyKafka();
const topicPrefix = uniqueName();

function newQueue(identity = newIdentity(), replicationFactor = 1, address: KafkaAddress = kafka.address) {
  const broker = createKafkaBroker({ ...address, topicPrefix, replicationFactor });
  const queue = broker.queue(identity);
  cleanUp(() => broker.close());
  if (address === kafka.address) cleanUp(() => queue.remove());
  return queue;
}

queueSuite(() => newQueue());

test("frames are split to fit a topic that accepts only small records", async () => {
  const identity = newIdentity();
  const spec = { partitions: 1, replicationFactor: 1, config: { "max.message.bytes": "2000" } };
  await ensureTopic(clientOf(kafka), { ...spec, name: queueTopic(topicPrefix, identity) });
  await (await openRun(newQueue(identity), 1)).roundTrip(framesOf(100_000, 1, 1900));
});

test("a topic that is deleted under a run ends it, and the next run makes another", async () => {
  const identity = newIdentity();
  const queue = newQueue(identity);
  const run = await openRun(queue, 1);
  await run.roundTrip(framesOf(10));
  await deleteTopic(clientOf(kafka), queueTopic(topicPrefix, identity));
  await expect(run.take(1)).rejects.toMatchObject({ kind: "outage", code: "queue.lost" });
  await (await openRun(queue, 2)).roundTrip(framesOf(10));
});

test("a broker that never answers is an outage", async () => {
  const proxy = await startProxy(kafka.url);
  proxy.hold();
  const queue = newQueue(newIdentity(), 1, { brokers: [new URL(proxy.url).host], tls: false });
  await expect(openRun(queue, 1)).rejects.toMatchObject({ kind: "outage", code: "queue.timeout" });
});

test("a quota slows the queue in both directions, as a named wait and without an outage", async () => {
  // A quota holds for the whole cluster, so this one has a broker to itself.
  const limited = await startKafka();
  const entities = [{ entityType: "client-id", entityName: "syncflow" }];
  const ops = ["producer_byte_rate", "consumer_byte_rate"].map((key) => ({ key, value: 100_000, remove: false }));
  await clientOf(limited).sendToAny((library, connection) =>
    library.alterClientQuotasV1.api.async(connection, [{ entities, ops }], false),
  );
  const run = await openRun(newQueue(newIdentity(), 1, limited.address), 1);
  const arriving = run.roundTrip(framesOf(...Array<number>(13).fill(100_000)));
  const named = until("a named wait", () => waitsOf(run.signal).some(({ cause }) => cause.code === "queue.throttled"));
  await Promise.all([named, arriving]);
});

test("records for a topic that stores snappy are sent compressed, unless they do not shrink", async () => {
  const name = uniqueName();
  const producer = await Producer.open(clientOf(kafka));
  const config = { "compression.type": "snappy" };
  const writer = await producer.topic({ name, partitions: 1, replicationFactor: 1, config });
  const values = [Buffer.alloc(900_000, "a"), ...framesOf(900_000), Buffer.from("é")];
  for (const value of values) writer.send(null, value);
  await producer.flush();
  expect((await readTopic(kafka, name)).map(({ value }, at) => value!.equals(values[at]!))).toEqual([true, true, true]);
  expect(await topicSettings(clientOf(kafka), { name })).toMatchObject({ snappy: true });
});

test("too many replicas, a refused name and a record over the limit each say what to do", async () => {
  await expect(openRun(newQueue(newIdentity(), 3), 1)).rejects.toMatchObject({
    kind: "fatal",
    code: "queue.replication-factor",
    message: expect.stringMatching(/factor of 3, and the number of brokers is 1/),
  });
  const producer = await Producer.open(clientOf(kafka));
  const spec = { partitions: 1, replicationFactor: 1 };
  await expect(producer.topic({ ...spec, name: "no spaces" })).rejects.toMatchObject({ code: "queue.topic-refused" });
  const writer = await producer.topic({ ...spec, name: uniqueName(), config: { "max.message.bytes": "5000" } });
  expect(() => writer.send(null, Buffer.alloc(5000))).toThrow(/too large .* max.message.bytes is 5000/);
  writer.send(null, Buffer.alloc(writer.maxRecordBytes - 8));
  await producer.flush();
});

test("the producer keeps each key's records in order, in the partition of its key", async () => {
  const name = uniqueName();
  const producer = await Producer.open(clientOf(kafka));
  const writer = await producer.topic({ name, partitions: 5, replicationFactor: 1 });
  for (let count = 0; count < 20_000; count++) writer.send(`kéy ${count % 100}`, String(count).padEnd(400));
  await producer.flush();

  const records = await readTopic(kafka, name);
  expect(records).toHaveLength(20_000);
  const next = new Map<string, number>();
  const misplaced = records.filter(({ key, value, partition }) => {
    const wanted = next.get(String(key)) ?? Number(String(key).slice(4));
    next.set(String(key), wanted + 100);
    return Number(String(value)) !== wanted || partition !== partitionOf(key!, 5);
  });
  expect(misplaced).toEqual([]);
});
