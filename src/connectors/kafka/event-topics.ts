import type { ChangeRecord, RecordSender } from "../../domain/record.ts";
import type { TableName } from "../../domain/table-name.ts";
import { Header } from "../common/formats/debezium/vocabulary.ts";
import { requireRoute, ROUTE_HEADER, routeRefused } from "../common/formats/outbox/topics.ts";
import { topicPattern } from "../common/records/topics.ts";
import { contentBytes, type Headers } from "./batch-builder.ts";
import type { KafkaClient } from "./client.ts";
import { Code, ErrorReply, tooLargeError } from "./errors.ts";
import type { Producer } from "./producer.ts";
import type { KafkaSettings } from "./settings.ts";
import { checkTopic, FORBIDDEN_IN_NAME, type TopicSpec } from "./topics.ts";

const MAX_NAME_LENGTH = 249;

/** The topics of an outbox's events. One that depends on the route is made when its first event comes. */
export class EventTopics {
  readonly #topics: ReturnType<typeof topicPattern>;

  constructor(
    private readonly pattern: string,
    pipelineId: string,
    private readonly settings: KafkaSettings["kafka"],
  ) {
    this.#topics = topicPattern(pattern, settings.topicPrefix, pipelineId, FORBIDDEN_IN_NAME);
  }

  get wildcard(): string {
    return this.#topics.wildcard;
  }

  async check(client: KafkaClient, table: TableName): Promise<void> {
    if (!this.pattern.includes("{route}")) await checkTopic(client, this.#specOf(this.#topics.nameFor(table)));
  }

  /** Sends the events among the records, and leaves the others to `sendChanges`. If either rejects one, none is sent. */
  sender(producer: Producer, sendChanges: RecordSender["send"]): RecordSender["send"] {
    return async (records) => {
      const sends: (() => void)[] = [];
      for (const record of records) if (record.route !== undefined) sends.push(await this.#prepare(producer, record));
      await sendChanges(sends.length === 0 ? records : records.filter(({ route }) => route === undefined));
      for (const send of sends) send();
    };
  }

  /** Rejects the event, or resolves to a function that sends it. No format, schema or registry applies to it. */
  async #prepare(producer: Producer, event: ChangeRecord): Promise<() => void> {
    requireRoute(event, this.pattern);
    const { table, route = "", position, value } = event;
    const name = this.#topics.nameFor(table, route);
    // Kafka's own topics begin with two underscores.
    if (name.length > MAX_NAME_LENGTH || /^(__|\.\.?$)/.test(name))
      throw routeRefused(event, `${name.slice(0, MAX_NAME_LENGTH)} is too long or reserved.`);
    const writer = await producer.topic(this.#specOf(name)).catch((error: Error) => {
      const isBadName = error.cause instanceof ErrorReply && error.cause.code === Code.invalidTopic;
      throw isBadName ? routeRefused(event, error.message) : error;
    });
    const headers: Headers = Object.entries({
      ...event.headers,
      [Header.position]: position,
      ...(!name.includes(route) && { [ROUTE_HEADER]: route }),
    });
    // A compacted topic refuses a record without a key. No other event has this one, so none takes its place.
    const key = event.key ?? (writer.compacted ? event.id : null);
    const bytes = contentBytes(key, value, headers);
    if (bytes <= writer.maxRecordBytes) return () => writer.send(key, value, headers);
    const sizes = `it has ${bytes} bytes, and max.message.bytes leaves room for ${writer.maxRecordBytes}`;
    throw tooLargeError(
      "destination",
      name,
      sizes,
      "Raise max.message.bytes on the topic, then replay the dead letter.",
    );
  }

  #specOf(name: string): TopicSpec {
    const { partitions, replicationFactor } = this.settings;
    return { name, partitions, replicationFactor };
  }
}
