// This replaces the library's Producer, which cannot send a batch that was built elsewhere. batch-builder.ts says why
// SyncFlow builds its own.
import type { Writer } from "@platformatic/kafka";
import { Wakeup } from "../../lib/wakeup.ts";
import {
  type AnyHeaders,
  BatchBuilder,
  contentBytes,
  FULL_BATCH_BYTES,
  type Bytes,
  type ProducerId,
} from "./batch-builder.ts";
import { BatchField } from "./batch-format.ts";
import type { KafkaClient } from "./client.ts";
import { throwIfError, tooLargeError } from "./errors.ts";
import { loadLibrary, type Library } from "./library.ts";
import { partitionOf } from "./partitioner.ts";
import { addProduceBody } from "./produce-body.ts";
import { BROKER_TIMEOUT_MS, ensureTopic, topicSettings, type TopicSpec } from "./topics.ts";

export interface TopicWriter {
  /** The limit on the size of a record's key, value and headers together. */
  readonly maxRecordBytes: number;
  /** A compacted topic refuses a record without a key. */
  readonly compacted: boolean;
  readonly partitions: number;
  /**
   * Copies the record and returns. It is sent once its batch is full, or at the next `flush`. Without `partition`, the key chooses one as
   * in Java's producer, and a record without a key goes to partition 0. Throws the fatal `record-too-large`, or any
   * earlier failure of the producer.
   */
  send(key: Bytes | null, value: Bytes | null, headers?: AnyHeaders, partition?: number): void;
}

/** What is still to be sent to one partition. */
interface PartitionBacklog {
  readonly topic: string;
  readonly index: number;
  /** The topic stores its records compressed, so the broker would otherwise compress them itself. */
  readonly snappy: boolean;
  leader: string | undefined;
  /** The number of the next record. The broker uses it to recognise a batch that is sent twice. */
  sequence: number;
  readonly waiting: BatchBuilder[];
  /** The batch that is being sent. A retry sends the same bytes, so the broker stores them once. */
  inFlight: { readonly bytes: Buffer; readonly buffer: Buffer } | undefined;
}

const ALL_REPLICAS = -1;
const MAX_SPARE_BUFFERS = 8;
/** `waitForRoom` allows this many unconfirmed batches, beyond one for each partition. */
const MAX_EXTRA_BATCHES = 4;
const BATCH_OVERHEAD = BatchField.records + 32;
const MAX_REQUEST_BYTES = 8 * 2 ** 20;

/** An idempotent producer with acks=all. After its first failure it cannot be used again. */
export class Producer {
  private readonly writers = new Map<string, Promise<TopicWriter>>();
  /** The partitions that have unconfirmed batches, in the order in which they are served. */
  private readonly pending = new Set<PartitionBacklog>();
  private readonly wakeup = new Wakeup();
  /** The buffers of confirmed batches, for reuse. Allocating large buffers causes frequent garbage collections. */
  private readonly spareBuffers: Buffer[] = [];
  private isSending = false;
  /** How many callers wait for all to be sent. While there are none, only full batches go. */
  private flushes = 0;
  private unconfirmedBatches = 0;

  private constructor(
    private readonly client: KafkaClient,
    private readonly library: Library,
    private readonly id: ProducerId,
  ) {}

  /** Closing the client also closes the producer. */
  static async open(client: KafkaClient): Promise<Producer> {
    const id = await client.retrying(async () => {
      const reply = await client.sendToAny((library, connection) =>
        library.initProducerIdV4.api.async(connection, null, BROKER_TIMEOUT_MS, -1n, -1),
      );
      await throwIfError(reply.errorCode);
      return reply;
    });
    return new Producer(client, await loadLibrary(), id);
  }

  /** Creates the topic if it is missing. An existing topic is used unchanged. */
  topic(spec: TopicSpec): Promise<TopicWriter> {
    if (!this.writers.has(spec.name)) {
      const writer = this.openWriter(spec);
      this.writers.set(spec.name, writer);
      // A topic that was refused may be allowed when its dead letter is replayed.
      writer.catch(() => this.writers.delete(spec.name));
    }
    return this.writers.get(spec.name)!;
  }

  /** Resolves once every replica has all that was sent. */
  async flush(): Promise<void> {
    this.flushes++;
    this.startSending();
    await this.wakeup.until(() => this.unconfirmedBatches === 0).finally(() => this.flushes--);
  }

  /** Resolves once only a few megabytes are unconfirmed. Await it between sends to bound memory. */
  waitForRoom(): Promise<void> {
    return this.wakeup.until(() => this.unconfirmedBatches <= this.pending.size + MAX_EXTRA_BATCHES);
  }

  private async openWriter(spec: TopicSpec): Promise<TopicWriter> {
    const topic = await ensureTopic(this.client, spec);
    const { maxBatchBytes: limit, compacted, snappy } = await topicSettings(this.client, topic);
    const [maxRecordBytes, batchBytes] = [limit - BATCH_OVERHEAD, Math.min(limit, FULL_BATCH_BYTES)];
    const partitions = topic.leaders.map((leader, index): PartitionBacklog => {
      return { topic: topic.name, index, snappy, leader, sequence: 0, waiting: [], inFlight: undefined };
    });
    const partitionFor = (key: Bytes | null): number =>
      key === null || partitions.length === 1
        ? 0
        : partitionOf(typeof key === "string" ? Buffer.from(key) : key, partitions.length);
    const send: TopicWriter["send"] = (key, value, headers = [], index) => {
      this.wakeup.throwIfFailed();
      const content = contentBytes(key, value, headers);
      if (content > maxRecordBytes) {
        const sizes = `it has ${content} bytes, and max.message.bytes is ${limit}`;
        throw tooLargeError(this.client.side, topic.name, sizes).as("fatal");
      }
      const partition = partitions[index ?? partitionFor(key)]!;
      let batch = partition.waiting.at(-1);
      if (!batch || batch.sizeWith(content) > batchBytes) batch = this.startBatch(partition);
      batch.add(key, value, headers, content);
    };
    return { maxRecordBytes, compacted, partitions: partitions.length, send };
  }

  private startBatch(partition: PartitionBacklog): BatchBuilder {
    const batch = new BatchBuilder(this.spareBuffers.pop());
    partition.waiting.push(batch);
    this.unconfirmedBatches++;
    this.pending.add(partition);
    if (this.isDue(partition)) this.startSending();
    return batch;
  }

  private isDue({ inFlight, waiting }: PartitionBacklog): boolean {
    return this.flushes > 0 || inFlight !== undefined || waiting.length > 1;
  }

  private due(): PartitionBacklog[] {
    return [...this.pending].filter((partition) => this.isDue(partition));
  }

  private startSending(): void {
    if (!this.isSending) queueMicrotask(() => void this.sendAll());
    this.isSending = true;
  }

  /** Each partition has at most one batch in flight, so that a retry cannot reorder its records. */
  private async sendAll() {
    try {
      while (this.due().length > 0) await this.client.retrying((isRetry) => this.sendRound(isRetry));
      this.isSending = false;
    } catch (error) {
      this.wakeup.fail(error);
    }
  }

  private async sendRound(isRetry: boolean) {
    if (isRetry) await this.findLeaders();
    const byLeader = new Map<string | undefined, PartitionBacklog[]>();
    let bytes = 0;
    for (const partition of this.due()) {
      if (bytes > MAX_REQUEST_BYTES) break;
      bytes += (partition.inFlight ??= this.takeBatch(partition)).bytes.length;
      byLeader.set(partition.leader, [...(byLeader.get(partition.leader) ?? []), partition]);
    }
    const results = await Promise.allSettled([...byLeader].map(([leader, led]) => this.produce(leader, led)));
    this.wakeup.notify();
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }

  private takeBatch(partition: PartitionBacklog): NonNullable<PartitionBacklog["inFlight"]> {
    const batch = partition.waiting.shift()!;
    const bytes = batch.finish(this.library, this.id, partition.sequence, partition.snappy);
    partition.sequence = (partition.sequence + batch.count) % 2 ** 31;
    return { bytes, buffer: batch.buffer };
  }

  private async produce(leader: string | undefined, partitions: readonly PartitionBacklog[]) {
    const { createAPI, produceV8 } = this.library;
    const hasTaggedFields = false;
    const api = createAPI<[], ReturnType<typeof produceV8.parseResponse>>(
      produceV8.api.key,
      produceV8.api.version,
      () => this.library.Writer.create(),
      produceV8.parseResponse,
      hasTaggedFields,
      hasTaggedFields,
    );
    const { responses } = await this.client.send(leader, "produce", (_, connection) => {
      addProduceBody(connection.socket, this.encodeRequest(partitions).buffers);
      return api.async(connection);
    });
    for (const { name, partitionResponses } of responses) {
      for (const { index, errorCode, errorMessage } of partitionResponses) {
        if (errorCode !== 0) await throwIfError(errorCode, name, errorMessage);
        const partition = partitions.find((each) => each.topic === name && each.index === index)!;
        const { buffer } = partition.inFlight!;
        if (buffer.length <= FULL_BATCH_BYTES && this.spareBuffers.length < MAX_SPARE_BUFFERS)
          this.spareBuffers.push(buffer);
        partition.inFlight = undefined;
        this.unconfirmedBatches--;
        // Move it to the end, so that the other partitions go first if the next request is full.
        this.pending.delete(partition);
        if (partition.waiting.length > 0) this.pending.add(partition);
      }
    }
  }

  /** Writes a Produce request of version 8. Each `false` selects the fixed-size length that this version uses. */
  private encodeRequest(partitions: readonly PartitionBacklog[]): Writer {
    const topics = new Set(partitions.map(({ topic }) => topic));
    const request = this.library.Writer.create().appendString(null, false).appendInt16(ALL_REPLICAS);
    request.appendInt32(BROKER_TIMEOUT_MS).appendInt32(topics.size);
    for (const name of topics) {
      const ofTopic = partitions.filter(({ topic }) => topic === name);
      request.appendString(name, false).appendInt32(ofTopic.length);
      for (const { index, inFlight } of ofTopic) request.appendInt32(index).appendBytes(inFlight!.bytes, false);
    }
    return request;
  }

  private async findLeaders() {
    const { topics } = await this.client.describe([...new Set([...this.pending].map(({ topic }) => topic))]);
    for (const partition of this.pending)
      partition.leader = topics.find(({ name }) => name === partition.topic)?.leaders[partition.index];
  }
}
