import { type Finding, FlowError, toFinding } from "../../../domain/errors.ts";
import type { PipelineIdentity, SourceDefinition } from "../../../domain/pipeline.ts";
import type { NeedsEveryChange, Source, SourceSession } from "../../../domain/source.ts";
import { tableSelector } from "../../../domain/table-name.ts";
import { withScope } from "../../../lib/signals.ts";
import { openAvroReader } from "../../common/formats/avro/open.ts";
import { SchemaRegistry } from "../../common/formats/avro/registry.ts";
import { EventTables } from "../../common/formats/debezium/decode/event-tables.ts";
import { EventReader } from "../../common/formats/debezium/decode/event.ts";
import { parseKafkaUrl } from "../address.ts";
import { KafkaClient } from "../client.ts";
import { offsetRanges, type TopicRange } from "../topics.ts";
import { chosenTopics, unmatchedPatternWarnings } from "./chosen-topics.ts";
import { parseOffset, startingAt, type KafkaOffset } from "./offset.ts";
import type { Decoding } from "./partition.ts";
import { KafkaStream } from "./stream.ts";
import { Subscription } from "./subscription.ts";
import { KnownTables } from "./tombstones.ts";

/** Reads topics of Debezium's or SyncFlow's records. It creates nothing in the cluster, not even a consumer group. */
export function createKafkaSource({ instance }: PipelineIdentity, definition: SourceDefinition): Source {
  const clientFor = (signal?: AbortSignal) =>
    new KafkaClient(parseKafkaUrl(definition.url, "source"), "source", signal);
  const patterns = definition.topics ?? [];
  return {
    logOnly: true,
    async check(_, abandoned) {
      try {
        const { id, topics } = await withScope((signal) => chosenTopics(clientFor(signal), patterns), abandoned);
        const { registry } = definition;
        if (registry) await withScope((signal) => new SchemaRegistry(registry, "source", signal).check(), abandoned);
        return { identity: `kafka ${id}`, tables: [], findings: unmatchedPatternWarnings(patterns, topics) };
      } catch (error) {
        return { identity: null, tables: [], findings: [toFinding(error)] };
      }
    },
    async list(abandoned) {
      const { topics } = await withScope((signal) => chosenTopics(clientFor(signal), ["*"]), abandoned);
      return { kind: "topics", schema: null, items: topics.map(({ name }) => ({ name, columns: [] })) };
    },
    connect: async (epoch, signal, needsEveryChange = () => false) =>
      openSession(clientFor(signal), definition, { instance, epoch, signal, needsEveryChange }),
    retainedBytes: async () => 0,
    releaseLog: async () => {},
    remove: async () => {},
  };
}

interface RunFacts {
  readonly instance: string;
  readonly epoch: number;
  readonly signal: AbortSignal;
  readonly needsEveryChange: NeedsEveryChange;
}

async function openSession(
  client: KafkaClient,
  definition: SourceDefinition,
  { instance, epoch, signal, needsEveryChange }: RunFacts,
): Promise<SourceSession> {
  const patterns = definition.topics ?? [];
  const isChosen = tableSelector(definition);
  // Skip the pipeline's own records. A pattern may match a topic that it writes, and they would loop for ever.
  const selects: Decoding["selects"] = ({ table, own }) => isChosen(table) && own?.instance !== instance;
  const { id: cluster } = await client.describe([]);
  const warnings = new Map<string, Finding>();
  let subscription: Subscription | undefined;
  let stream: KafkaStream | undefined;

  return {
    identity: `kafka ${cluster}`,
    async startOver(previous) {
      const stored = previous ? parseOffset(previous) : undefined;
      const offset: KafkaOffset = { version: 1, cluster, high: stored?.high ?? 0, topics: [] };
      if (!stored && definition.snapshot !== "never") return JSON.stringify(offset);
      const unreadSince = Date.now();
      const ranges = await client.retrying(async () =>
        Promise.all((await chosenTopics(client, patterns)).topics.map((topic) => offsetRanges(client, topic))),
      );
      const topics = stored
        ? ranges.flatMap((range) => offsetsAfterResync(stored, range))
        : ranges.map(({ name, id, ends }) => ({
            name,
            id,
            partitions: ends.map((end) => ({ ...startingAt(end), unreadSince })),
          }));
      return JSON.stringify({ ...offset, topics });
    },
    async stream(text, tables) {
      const offset = parseOffset(text);
      if (offset.cluster !== cluster) {
        const fix =
          "Correct source.url. To read this cluster's topics from their start, resync the pipeline and start it.";
        const message = "the source is not the Kafka cluster that the pipeline read before.";
        throw new FlowError("source.replaced", message, fix);
      }
      const avro = definition.registry ? await openAvroReader(definition.registry, signal) : undefined;
      const decoding: Decoding = {
        reader: new EventReader(definition.format, avro),
        prepare: (parts) => avro?.prepare(parts),
        tables: new KnownTables(tables.map(({ shape }) => shape)),
        selects,
        needsEveryChange,
      };
      subscription = new Subscription(client, patterns, decoding, warnings, offset.topics);
      await subscription.ends();
      const events = new EventTables(tables, warnings);
      return (stream = new KafkaStream(subscription, events, decoding.tables, offset, epoch, signal));
    },
    tables: async () => [],
    catalogChanged: async () => false,
    mark: () => stream!.mark(),
    cut: async () => null,
    warnings: () => [...(subscription?.patternWarnings ?? []), ...warnings.values()],
  };
}

/**
 * Where a resync resumes a topic. A partition that still has its stored offset keeps it, since reading records again
 * would double the rows of a table without a key. Any other partition starts at its oldest record. Tombstones that
 * have expired are given up.
 */
function offsetsAfterResync(stored: KafkaOffset, { name, id, starts, ends }: TopicRange): KafkaOffset["topics"] {
  const known = stored.topics.find((topic) => topic.name === name && topic.id === id);
  const partitions = known?.partitions.map((partition, index) => {
    const isKept = partition.next >= starts[index]! && partition.next <= ends[index]!;
    return { ...partition, next: isKept ? partition.next : starts[index]!, unreadSince: undefined };
  });
  return partitions ? [{ name, id, partitions }] : [];
}
