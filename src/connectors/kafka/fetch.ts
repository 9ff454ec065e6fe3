// The library builds the fetch request, but the reply is taken apart here, since batch-reader.ts needs the raw bytes
// of the batches. The library's Consumer is not used, because a pipeline keeps its offsets in its checkpoint and joins
// no consumer group.
import type { Reader } from "@platformatic/kafka";
import { readBatches, type Records } from "./batch-reader.ts";
import type { KafkaClient } from "./client.ts";
import { Code, throwIfError } from "./errors.ts";
import { loadLibrary, type Library } from "./library.ts";
import { READ_COMMITTED } from "./topics.ts";

export interface FetchPosition {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
}

export interface Fetched extends Records {
  readonly topic: string;
  readonly partition: number;
  /** The requested offset is not in the partition: it was dropped, or the partition is shorter than it was. */
  readonly outOfRange: boolean;
  /** The offset after the newest committed record. */
  readonly endOffset: number;
}

export interface FetchLimits {
  /** How long the broker waits if it has no records. */
  readonly waitMs: number;
  /** The size of the whole reply. Its first batch is sent whole even if it is larger. */
  readonly maxBytes: number;
  readonly partitionBytes?: number;
}

/**
 * Reads from partitions that `leader` leads. The broker fills the reply in the order of `positions`.
 * Throws ErrorReply, so call it within `client.retrying`.
 */
export async function fetchRecords(
  client: KafkaClient,
  leader: string | undefined,
  positions: readonly FetchPosition[],
  limits: FetchLimits,
): Promise<Fetched[]> {
  const library = await loadLibrary();
  const { key, version } = library.fetchV12.api;
  const api = library.createAPI<[], ReturnType<typeof decodeReply>>(
    key,
    version,
    () => encodeRequest(library, positions, limits),
    (_id, _key, _version, reader) => decodeReply(reader),
  );
  const purpose = limits.waitMs > 0 ? "fetch" : "control";
  const send = () => client.send(leader, purpose, (_, connection) => api.async(connection));
  let reply = await send();
  // Over its quota, a client gets an empty reply. The broker reads the next request once the announced time has passed.
  while (reply.throttleTimeMs > 0 && reply.errorCode === 0 && reply.partitions.length === 0) reply = await send();
  await throwIfError(reply.errorCode);
  const offsets = new Map(positions.map(({ topic, partition, offset }) => [`${topic} ${partition}`, offset]));
  const fetched: Fetched[] = [];
  for (const { topic, partition, errorCode, endOffset, aborted, batches } of reply.partitions) {
    const outOfRange = errorCode === Code.offsetOutOfRange;
    if (errorCode !== 0 && !outOfRange) await throwIfError(errorCode, topic);
    const fromOffset = offsets.get(`${topic} ${partition}`)!;
    const records = readBatches({ library, side: client.side, topic }, batches, fromOffset, aborted);
    fetched.push({ topic, partition, outOfRange, endOffset, ...records });
  }
  return fetched;
}

function encodeRequest({ fetchV12 }: Library, positions: readonly FetchPosition[], limits: FetchLimits) {
  const { waitMs, maxBytes, partitionBytes: partitionMaxBytes = maxBytes } = limits;
  // A topic is named once for each of its partitions, which keeps the caller's order.
  const topics = positions.map(({ topic, partition, offset }) => ({
    topicId: topic,
    partitions: [
      { partition, fetchOffset: BigInt(offset), partitionMaxBytes, currentLeaderEpoch: -1, lastFetchedEpoch: -1 },
    ],
  }));
  // A session id of 0 with an epoch of -1 asks the broker to keep no fetch session.
  const [minBytes, sessionId, sessionEpoch] = [1, 0, -1];
  return fetchV12.createRequest(waitMs, minBytes, maxBytes, READ_COMMITTED, sessionId, sessionEpoch, topics, [], "");
}

function decodeReply(reader: Reader) {
  const throttleTimeMs = reader.readInt32();
  const errorCode = reader.readInt16();
  reader.skip(4); // session_id
  const topics = reader.readArray(() => {
    const topic = reader.readString();
    return reader.readArray(() => decodePartition(reader, topic));
  });
  return { throttleTimeMs, errorCode, partitions: topics.flat() };
}

function decodePartition(reader: Reader, topic: string) {
  const partition = reader.readInt32();
  const errorCode = reader.readInt16();
  reader.skip(8); // high_watermark
  const endOffset = Number(reader.readInt64()); // last_stable_offset
  reader.skip(8); // log_start_offset
  const aborted = reader.readArray(() => ({ producerId: reader.readInt64(), firstOffset: Number(reader.readInt64()) }));
  reader.skip(4); // preferred_read_replica
  return { topic, partition, errorCode, endOffset, aborted, batches: reader.readBytes() };
}
