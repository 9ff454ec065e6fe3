import { setImmediate as nextTurn } from "node:timers/promises";
import type { Side } from "../../domain/error-catalogue.ts";
import { isOutboxTable } from "../../domain/outbox.ts";
import type { DestinationDefinition, PipelineIdentity } from "../../domain/pipeline.ts";
import type { ChangeRecord, DirectSender, RecordSink } from "../../domain/record.ts";
import type { Shape } from "../../domain/table.ts";
import { ChangedValueCounter } from "../../domain/unfit.ts";
import { withScope } from "../../lib/signals.ts";
import { openAvroWriter } from "../common/formats/avro/open.ts";
import { SchemaRegistry } from "../common/formats/avro/registry.ts";
import type { AvroRecord } from "../common/formats/avro/writer.ts";
import { Header, TABLE_IDENTIFIER } from "../common/formats/debezium/vocabulary.ts";
import { DEFAULT_EVENT_TOPIC, topicOfTables } from "../common/formats/outbox/topics.ts";
import { recordColumns, recordKey } from "../common/records/encoder.ts";
import { Routes } from "../common/records/routes.ts";
import { topicPattern } from "../common/records/topics.ts";
import { parseKafkaUrl } from "./address.ts";
import { type Bytes, contentBytes, type Headers, maxContentBytes } from "./batch-builder.ts";
import { KafkaClient } from "./client.ts";
import { DirectHeaders, ID_HEADER, POSITION_HEADER } from "./direct-headers.ts";
import { tooLargeError } from "./errors.ts";
import { EventTopics } from "./event-topics.ts";
import { Producer, type TopicWriter } from "./producer.ts";
import type { KafkaSettings } from "./settings.ts";
import { checkTopic, FORBIDDEN_IN_NAME, type TopicSpec } from "./topics.ts";

/** Where a table's records go. */
interface Route {
  readonly topic: string;
  readonly writer: TopicWriter;
  /** These headers describe the table to a reader of records without schemas. */
  readonly headers: Headers;
  readonly directHeaders: DirectHeaders;
}

const DEFAULT_TOPIC = "{prefix}.{pipelineId}";
/** Batches are small, so that their strings are freed by the cheap young-generation collections. */
const LIMITS = { records: 250, bytes: 256 * 1024 };
const MAX_TOPICS_CHECKED = 20;

/**
 * Produces a Kafka record per change. With a topic per table, the keys and tombstones are those of Debezium.
 * Without `destination`, it publishes to the queue's cluster, as kafka.enabled asks, and its errors are the queue's.
 */
export function createKafkaSink(
  { id }: PipelineIdentity,
  { kafka }: KafkaSettings,
  destination?: DestinationDefinition,
): RecordSink {
  const side = destination ? "destination" : "queue";
  const address = destination ? parseKafkaUrl(destination.url, side) : kafka;
  const { topic, hasOutbox, registry, decimals, unfit, schemas = !!registry || kafka.schemas } = destination ?? {};
  const { topicPrefix, partitions, replicationFactor } = kafka;
  const { perTable, fixed, stem, wildcard, nameFor } = topicPattern(
    topicOfTables(topic) ?? DEFAULT_TOPIC,
    topicPrefix,
    id,
    FORBIDDEN_IN_NAME,
  );
  const eventTopics = new EventTopics(topic ?? DEFAULT_EVENT_TOPIC, id, kafka);
  // A pipeline with an outbox may have no other table, and no right to their topic.
  const certainTopic = hasOutbox ? null : fixed;
  const isFlat = destination?.format === "flat";
  const specOf = (name: string): TopicSpec => ({ name, partitions, replicationFactor });

  return {
    format: {
      style: destination?.format,
      name: stem || topicPrefix,
      keys: perTable ? "row" : "table-and-row",
      tombstones: perTable,
      schemas,
    },
    identity: `kafka://${address.brokers.toSorted().join()}/${hasOutbox ? eventTopics.wildcard : wildcard}`,
    ...(perTable && { topicOf: nameFor }),
    check: (tables) =>
      withScope(async (signal) => {
        const client = new KafkaClient(address, side, signal);
        await client.describe([]);
        if (registry) await new SchemaRegistry(registry, "destination", signal).check();
        for (const outbox of tables.filter(isOutboxTable)) await eventTopics.check(client, outbox);
        const others = tables.filter((table) => !isOutboxTable(table));
        const names = certainTopic === null ? [...new Set(others.map((table) => nameFor(table)))] : [certainTopic];
        for (const name of names.slice(0, MAX_TOPICS_CHECKED)) await checkTopic(client, specOf(name));
        return [];
      }),
    async open(signal) {
      const producer = await Producer.open(new KafkaClient(address, side, signal));
      // Create the topic now, so that readers can subscribe before the first change.
      if (certainTopic !== null) await producer.topic(specOf(certainTopic));
      const routes = new Routes<Route>();
      const direct = directSender(producer, routes);
      const avro = registry ? await openAvroWriter(registry, { perTable, decimals, unfit }, signal) : undefined;
      const replaced = new ChangedValueCounter();

      const send = async (records: readonly ChangeRecord[]): Promise<void> => {
        // Check every record first, since none may be sent if one is rejected.
        const checked: (readonly [sent: ChangeRecord & Partial<AvroRecord>, headers: Headers])[] = [];
        for (const record of records) {
          const { table } = record;
          const route =
            routes.get(table, record.route) ??
            routes.set(
              table,
              record.route,
              await openRoute(producer, specOf(nameFor(table, record.route)), table, isFlat),
            );
          const keyed = { ...record, key: keyFor(record, route.writer, schemas) };
          const sent = avro ? await avro.rewrite(keyed, route.topic) : keyed;
          checked.push([sent, checkedHeaders(sent, sent.key, route, side)]);
        }
        for (const [index, record] of records.entries()) {
          const { table, key, truncates } = record;
          const [sent, headers] = checked[index]!;
          const { writer } = routes.get(table, record.route)!;
          // A plain record tells of a delete itself. Only compaction needs the tombstone.
          if (sent.value === null && destination?.format === "plain" && !writer.compacted) continue;
          // A truncate goes to one partition but affects them all. Flush around it, so that it is stored in order.
          if (truncates) await producer.flush();
          for (let partition = 0; partition < (record.toAll ? writer.partitions : 1); partition++)
            writer.send(sent.key, sent.value, headers, key === null ? partition : undefined);
          if (truncates) await producer.flush();
          if (sent.replaced) for (const column of sent.replaced) replaced.add(table, column, 1);
        }
        await direct.waitForRoom();
      };
      return {
        limits: LIMITS,
        send: eventTopics.sender(producer, send),
        flush: () => producer.flush(),
        warnings: () => replaced.warnings(),
        direct: avro ? undefined : direct,
      };
    },
  };
}

function directSender(producer: Producer, routes: Routes<Route>): DirectSender {
  return {
    trySend(table, id, position, key, value) {
      const route = routes.get(table);
      if (!route || (key === null && route.writer.compacted)) return false;
      const { writer, directHeaders } = route;
      const headers = directHeaders.of(id, position);
      if (contentBytes(key, value, headers) > writer.maxRecordBytes) return false;
      writer.send(key, value, headers);
      return true;
    },
    async waitForRoom() {
      // Let a full batch go out now, so that the broker stores these records while the next ones are encoded.
      await nextTurn();
      await producer.waitForRoom();
    },
  };
}

/** In a compacted topic, a record without a key gets one that has no column, and that no other record has. */
function keyFor({ key, id }: ChangeRecord, { compacted }: TopicWriter, schemas: boolean): Bytes | null {
  if (key !== null || !compacted) return key;
  const payload = { [TABLE_IDENTIFIER]: id };
  return JSON.stringify(schemas ? { schema: null, payload } : payload);
}

/** Returns the record's headers, or throws if the record is too large for its topic. */
function checkedHeaders(
  record: ChangeRecord,
  key: Bytes | null,
  { topic, writer, headers: ofTable }: Route,
  side: Side,
): Headers {
  const { id, position, value, headers: ofRecord } = record;
  const headers: Headers[number][] = [
    [ID_HEADER, id],
    [POSITION_HEADER, position],
  ];
  for (const header of ofTable) headers.push(header);
  if (ofRecord) headers.push(...Object.entries(ofRecord));
  if (maxContentBytes(key, value, headers) <= writer.maxRecordBytes) return headers;
  const bytes = contentBytes(key, value, headers);
  if (bytes <= writer.maxRecordBytes) return headers;
  const sizes = `it has ${bytes} bytes, and max.message.bytes leaves room for ${writer.maxRecordBytes}`;
  const fix = side === "destination" ? "Raise max.message.bytes on the topic, then replay the dead letter." : undefined;
  throw tooLargeError(side, topic, sizes, fix);
}

async function openRoute(producer: Producer, spec: TopicSpec, table: Shape, isFlat: boolean): Promise<Route> {
  const key = recordKey(table);
  const columns = recordColumns(table).map((index) => {
    const { name, type } = table.columns[index]!;
    return [name, type, key.includes(index)];
  });
  const headers: [Buffer, Buffer][] = [[Buffer.from(Header.columns), Buffer.from(JSON.stringify(columns))]];
  if (table.types.length > 0) headers.push([Buffer.from(Header.types), Buffer.from(JSON.stringify(table.types))]);
  // A flat record has no envelope to name its table.
  if (isFlat) headers.push([Buffer.from(Header.table), Buffer.from(JSON.stringify([table.schema, table.name]))]);
  return { topic: spec.name, headers, directHeaders: new DirectHeaders(headers), writer: await producer.topic(spec) };
}
