import { randomBytes } from "node:crypto";
import type { KafkaAddress } from "../../src/connectors/kafka/address.ts";
import type { KafkaRecord } from "../../src/connectors/kafka/batch-reader.ts";
import { KafkaClient } from "../../src/connectors/kafka/client.ts";
import { fetchRecords } from "../../src/connectors/kafka/fetch.ts";
import { offsetRanges } from "../../src/connectors/kafka/topics.ts";
import { cleanUp, temporaryFolder } from "./cleanup.ts";
import { launchKafka, type BrokerOptions } from "./kafka-broker.ts";
import { sharedUrl } from "./shared-url.ts";

export interface Kafka {
  /** `host:port` */
  readonly broker: string;
  readonly url: string;
  readonly address: KafkaAddress;
}

/** Starts a private broker. `stop` kills it with SIGKILL. `crash` kills it and restarts it on the same port. */
export async function startKafka(options: BrokerOptions = {}) {
  const server = await launchKafka(await temporaryFolder(), options);
  cleanUp(() => server.stop());
  return {
    ...server,
    ...kafkaAt(server.broker),
    async crash({ loseData = false } = {}) {
      await server.stop();
      await server.start({ loseData });
    },
    freeze: () => process.kill(server.pid(), "SIGSTOP"),
    thaw: () => process.kill(server.pid(), "SIGCONT"),
  };
}

/** Gives the broker that SYNCFLOW_TEST_KAFKA names, or else the one that all test files share. */
export async function anyKafka(): Promise<Kafka> {
  return kafkaAt(process.env.SYNCFLOW_TEST_KAFKA || new URL(await sharedUrl("kafka")).host);
}

/** A name for a topic or a prefix that no other test uses. */
export function uniqueName(): string {
  return `t${randomBytes(5).toString("hex")}`;
}

export function clientOf({ address }: Pick<Kafka, "address">): KafkaClient {
  const client = new KafkaClient(address, "queue");
  cleanUp(() => client.close());
  return client;
}

/** Reads every record that the topic holds now, one partition after another. */
export async function readTopic(kafka: Pick<Kafka, "address">, name: string) {
  const client = clientOf(kafka);
  const topic = await client.findTopic(name);
  if (!topic) return [];
  const { starts, ends } = await client.retrying(() => offsetRanges(client, topic));
  const records: (KafkaRecord & { partition: number })[] = [];
  for (const [partition, leader] of topic.leaders.entries()) {
    for (let offset = starts[partition]; offset < ends[partition];) {
      const limits = { waitMs: 0, maxBytes: 2 ** 22 };
      const [fetched] = await fetchRecords(client, leader, [{ topic: name, partition, offset }], limits);
      for (const record of fetched.records) records.push({ ...record, partition });
      offset = fetched.nextOffset;
    }
  }
  client.close();
  return records;
}

function kafkaAt(broker: string): Kafka {
  return { broker, url: `kafka://${broker}`, address: { brokers: [broker], tls: false } };
}
