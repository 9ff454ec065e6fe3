import { FlowError } from "../../domain/errors.ts";
import type { KafkaClient, Topic } from "./client.ts";
import { Code, REPLICATION_FIX, throwIfError } from "./errors.ts";

export interface TopicSpec {
  readonly name: string;
  /** Here and in `replicationFactor`, -1 means the cluster's default. */
  readonly partitions: number;
  readonly replicationFactor: number;
  readonly config?: Readonly<Record<string, string>>;
}

/** A topic with, for each partition, the oldest offset that is kept, and the offset after the newest committed record. */
export interface TopicRange extends Topic {
  readonly starts: readonly number[];
  readonly ends: readonly number[];
}

// The timestamps by which a ListOffsets request asks for a partition's start and its end.
const EARLIEST = -2;
const LATEST = -1;

export const FORBIDDEN_IN_NAME = /[^\w.-]/gu;
export const READ_COMMITTED = 1;
export const BROKER_TIMEOUT_MS = 8000;
const TOPIC_RESOURCE = 2 as const;
const DEFAULT_MAX_MESSAGE_BYTES = 1_048_588;

/** Creates the topic unless it exists, and waits until each of its partitions answers. */
export function ensureTopic(client: KafkaClient, spec: TopicSpec): Promise<Topic> {
  let created = false;
  return client.retrying(async () => {
    let topic = await client.findTopic(spec.name);
    if (!topic && !created) {
      await createTopic(client, spec, false);
      created = true;
      topic = await client.findTopic(spec.name);
    }
    if (!topic) await throwIfError(Code.unknownTopic, spec.name);
    await listOffsets(client, topic!, EARLIEST);
    return topic!;
  });
}

/** Fails where `ensureTopic` would, but changes nothing. */
export function checkTopic(client: KafkaClient, spec: TopicSpec): Promise<void> {
  return client.retrying(async () => {
    if (!(await client.findTopic(spec.name))) await createTopic(client, spec, true);
  });
}

export function deleteTopic(client: KafkaClient, name: string): Promise<void> {
  return client.retrying(async () => {
    const { controller, topics } = await client.describe([name]);
    if (topics.length === 0) return;
    const { responses } = await client.send(controller, "control", (library, connection) =>
      library.deleteTopicsV6.api.async(connection, [{ name }], BROKER_TIMEOUT_MS),
    );
    const { errorCode, errorMessage } = responses[0]!;
    if (errorCode !== Code.unknownTopic) await throwIfError(errorCode, name, errorMessage);
    // The brokers learn of the deletion a moment after the controller. Retry until they have.
    if (await client.findTopic(name)) await throwIfError(Code.leaderNotAvailable, name, "it is still being deleted");
  });
}

/** The settings that SyncFlow heeds. If the user may not read them, they are Kafka's defaults, or null. */
export async function topicSettings(client: KafkaClient, { name }: Pick<Topic, "name">) {
  const configurationKeys = ["max.message.bytes", "cleanup.policy", "delete.retention.ms", "compression.type"];
  const resource = { resourceType: TOPIC_RESOURCE, resourceName: name, configurationKeys };
  const { results } = await client.sendToAny((library, connection) =>
    library.describeConfigsV4.api.async(connection, [resource], false, false),
  );
  const [maxBytes, policy, tombstoneMs, compression] = configurationKeys.map(
    (key) => results[0]?.configs.find((each) => each.name === key)?.value,
  );
  return {
    maxBatchBytes: Number(maxBytes ?? DEFAULT_MAX_MESSAGE_BYTES),
    compacted: policy?.includes("compact") ?? false,
    tombstoneMs: tombstoneMs ? Number(tombstoneMs) : null,
    snappy: compression === "snappy",
  };
}

/** Throws ErrorReply, so call it within `client.retrying`. */
export async function offsetRanges(client: KafkaClient, topic: Topic): Promise<TopicRange> {
  const [starts, ends] = await Promise.all([listOffsets(client, topic, EARLIEST), listOffsets(client, topic, LATEST)]);
  return { ...topic, starts, ends };
}

async function listOffsets(client: KafkaClient, { name, leaders }: Topic, time: number): Promise<number[]> {
  const offsets = leaders.map(() => -1);
  const askLeader = async (leader: string | undefined) => {
    const partitions = leaders.flatMap((each, partitionIndex) =>
      each === leader ? [{ partitionIndex, currentLeaderEpoch: -1, timestamp: BigInt(time) }] : [],
    );
    const reply = await client.send(leader, "control", (library, connection) =>
      library.listOffsetsV6.api.async(connection, -1, READ_COMMITTED, [{ name, partitions }]),
    );
    for (const { errorCode, partitionIndex, offset } of reply.topics[0]!.partitions) {
      await throwIfError(errorCode, name);
      offsets[partitionIndex] = Number(offset);
    }
  };
  await Promise.all([...new Set(leaders)].map(askLeader));
  return offsets;
}

/** Drops partition 0's records below `offset`. Throws ErrorReply, so call it within `client.retrying`. */
export async function deleteRecords(client: KafkaClient, { name, leaders }: Topic, offset: number): Promise<void> {
  const topics = [{ name, partitions: [{ partitionIndex: 0, offset: BigInt(offset) }] }];
  const reply = await client.send(leaders[0], "control", (library, connection) =>
    library.deleteRecordsV2.api.async(connection, topics, BROKER_TIMEOUT_MS),
  );
  await throwIfError(reply.topics[0]!.partitions[0]!.errorCode, name);
}

async function createTopic(client: KafkaClient, spec: TopicSpec, validateOnly: boolean): Promise<void> {
  const { name, partitions: numPartitions, replicationFactor, config = {} } = spec;
  const { controller, brokers } = await client.describe([]);
  const configs = Object.entries(config).map(([key, value]) => ({ name: key, value }));
  const topic = { name, numPartitions, replicationFactor, assignments: [], configs };
  const { topics } = await client.send(controller, "control", (library, connection) =>
    library.createTopicsV7.api.async(connection, [topic], BROKER_TIMEOUT_MS, validateOnly),
  );
  const { errorCode, errorMessage } = topics[0]!;
  if (errorCode === Code.invalidReplicationFactor && replicationFactor > brokers.length) {
    const message = `the topic ${name} needs a replication factor of ${replicationFactor}, and the number of brokers is ${brokers.length}.`;
    throw new FlowError(`${client.side}.replication-factor`, message, REPLICATION_FIX);
  }
  if (errorCode !== Code.topicExists) await throwIfError(errorCode, name, errorMessage);
}
