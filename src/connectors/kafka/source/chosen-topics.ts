import { type Finding, finding, FlowError } from "../../../domain/errors.ts";
import { matchesPattern } from "../../../domain/table-name.ts";
import type { Cluster, KafkaClient, Topic } from "../client.ts";
import { isQueueTopic } from "../queue/broker.ts";

/** Describes the cluster, with only the topics that match a pattern. A pipeline's queue never matches. */
export async function chosenTopics(client: KafkaClient, patterns: readonly string[]): Promise<Cluster> {
  const cluster = await client.describe(patterns.some((pattern) => pattern.includes("*")) ? null : patterns);
  const isChosen = ({ name }: Topic) => !isQueueTopic(name) && patterns.some((each) => matchesPattern(name, each));
  return { ...cluster, topics: cluster.topics.filter(isChosen) };
}

export function unmatchedPatternWarnings(patterns: readonly string[], topics: readonly Topic[]): Finding[] {
  return patterns
    .filter((pattern) => !topics.some(({ name }) => matchesPattern(name, pattern)))
    .map((pattern) => {
      const message = `${pattern} matches no topic that the Kafka user may see.`;
      const fix = "Check its spelling. A topic that is created later is read from its start.";
      return finding("warning", "source.no-topic", null, message, fix);
    });
}

export function offsetsLostError(what: string): FlowError {
  const fix =
    "Ask for a resync and start the pipeline, to go on from the oldest record kept. Then have the tables published again at their origin, since changes are missing.";
  return new FlowError("source.offsets-lost", `${what}.`, fix);
}

export function tombstonesLostError(topic: string, partition: number, tombstoneMs: number): FlowError {
  const message = `partition ${partition} of the topic ${topic} was compacted while it went unread for longer than its delete.retention.ms of ${tombstoneMs}, so deletes may be missing.`;
  const fix =
    "Ask for a resync and start the pipeline, to go on without them. Then empty the topic's tables in the destination, and have them published again at their origin. Raise delete.retention.ms to allow longer stops.";
  return new FlowError("source.offsets-lost", message, fix);
}

export function settingsDeniedError(topic: string): FlowError {
  const message = `the topic ${topic} is compacted, and the Kafka user may not read its delete.retention.ms, which tells whether deletes are missing.`;
  return new FlowError("source.permission", message, "Grant the user DescribeConfigs on that topic.");
}

export function outOfRangeError(topic: string, partition: number, offset: number): FlowError {
  const where = `partition ${partition} of the topic ${topic}`;
  return offsetsLostError(`${where} no longer has offset ${offset}, which was next to be read`);
}
