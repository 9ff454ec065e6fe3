import * as Schema from "effect/Schema";
import type { DestinationDefinition, SourceDefinition } from "../../domain/pipeline.ts";
import { list, rule, text } from "../../lib/fields.ts";
import { type Connector, type FieldMistake, urlMistake } from "../common/connector.ts";
import { REGISTRY_OPTION } from "../common/formats/avro/registry-option.ts";
import { TOPIC_OPTIONS } from "../common/records/topics.ts";
import { parseKafkaUrl } from "./address.ts";
import { KAFKA_SETTINGS, type KafkaSettings } from "./settings.ts";

const MAX_TOPICS = 10_000;
const DATABASE_FIELDS = ["slot", "publication", "startAt", "copyRate", "maxRetained", "onMaxRetained"];

const TopicPattern = text(249).check(
  rule(
    (topic) => /^[\w.*-]+$/.test(topic),
    "a topic's name, in which * stands for any run of characters",
    "Write it as shop.public.*, not as a regular expression.",
  ),
);

export const kafka: Connector<KafkaSettings> = {
  schemes: ["kafka"],
  settings: KAFKA_SETTINGS,
  source: {
    options: {
      topics: { schema: list(TopicPattern, MAX_TOPICS, 1), fixIfMisplaced: "Remove it, and choose with tables." },
      format: { schema: Schema.Literals(["debezium", "flat"]) },
      registry: REGISTRY_OPTION,
    },
    validate: validateSource,
    load: async () => (await import("./source/source.ts")).createKafkaSource,
  },
  recordSink: {
    options: {
      ...TOPIC_OPTIONS,
      registry: REGISTRY_OPTION,
      decimals: { schema: Schema.Literals(["precise", "string"]) },
    },
    validate: validateDestination,
    async load() {
      const { createKafkaSink } = await import("./record-sink.ts");
      return (pipeline, definition, settings) => createKafkaSink(pipeline, settings, definition);
    },
  },
  queue: {
    name: "Kafka",
    serversKey: "kafka.brokers",
    isChosen: ({ kafka }) => kafka.enabled,
    open: async ({ kafka }) => (await import("./queue/broker.ts")).createKafkaBroker(kafka),
    loadChangeSink: async () => (await import("./record-sink.ts")).createKafkaSink,
  },
};

function validateSource(source: SourceDefinition): FieldMistake | undefined {
  if (!source.topics)
    return { field: "topics", message: "is needed for kafka://", fix: 'Name the topics to read, as in ["shop.*"].' };
  const field = DATABASE_FIELDS.find((name) => name in source);
  if (field) return { field, message: "is not for kafka://", fix: "Remove it." };
  return urlMistake(() => parseKafkaUrl(source.url, "source"));
}

function validateDestination({
  url,
  registry,
  format,
  schemas,
  decimals,
}: DestinationDefinition): FieldMistake | undefined {
  if (registry && format === "plain") {
    const message = "cannot be plain with a registry, since plain records are JSON";
    return { field: "format", message, fix: "Use flat or debezium, or remove registry." };
  }
  if (registry && schemas !== undefined)
    return { field: "schemas", message: "is only for JSON, and a registry makes the records Avro", fix: "Remove it." };
  if (!registry && decimals)
    return { field: "decimals", message: "is only for Avro", fix: "Remove it, or set registry." };
  return urlMistake(() => parseKafkaUrl(url, "destination"));
}
