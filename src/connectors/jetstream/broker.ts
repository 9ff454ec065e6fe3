import { StorageType, type StreamInfo } from "@nats-io/jetstream";
import { FlowError } from "../../domain/errors.ts";
import type { PipelineIdentity } from "../../domain/pipeline.ts";
import type { Broker, EmbeddedBroker, Queue, QueueSession } from "../../domain/queue.ts";
import { orAborted } from "../../lib/signals.ts";
import { type ChunkLog, queueHistory } from "../common/queue/chunk-log.ts";
import { type Chunk, CHUNK_HEADER, parseLabel } from "../common/queue/chunk.ts";
import { closedError, historyTrimmedError } from "../common/queue/errors.ts";
import { addStream } from "./add-stream.ts";
import { type Connection, NatsClient } from "./client.ts";
import { loadCredentials } from "./credentials.ts";
import { dataDirFullError, ignoreNotFound, unusableFileError } from "./errors.ts";
import { LearnedCapacity } from "./learned-capacity.ts";
import { addConsumer, ChunkReader } from "./reader.ts";
import { openSession } from "./session.ts";
import { WritePacer } from "./write-pacer.ts";

/** A cluster takes up to nine seconds to elect a leader. */
const ELECTION_TIMEOUT_MS = 12_000;
/**
 * A read of the history retries for longer, since no later run would repeat it. Each consumer that the cluster places
 * on a dead server costs one request's timeout.
 */
const HISTORY_TIMEOUT_MS = 35_000;
const STORE_FAILURES = new Set(["queue.full", "queue.no-jetstream", "queue.timeout"]);

export function streamName({ id, instance }: PipelineIdentity): string {
  return `syncflow_${id}_${instance}`;
}

interface BrokerOptions {
  readonly url: string;
  readonly credentials?: string | undefined;
  readonly replicas: number;
  readonly embedded?: EmbeddedBroker;
}

/** What a broker's queues share. */
interface Store {
  readonly client: NatsClient;
  readonly options: BrokerOptions;
  readonly pacer: WritePacer | undefined;
  /** The streams whose last run ended because JetStream had no room. */
  readonly fullStreams: Set<string>;
  readonly capacities: Map<string, LearnedCapacity>;
  /** The server has run out of room, or hung, since it was started. */
  failed: boolean;
  restarting?: Promise<void>;
}

/** Connects when first used. All of its queues share one connection. */
export function createJetStreamBroker(options: BrokerOptions): Broker {
  const { url, credentials } = options;
  // The file is read for each connection, so that renewed credentials need no restart.
  const client = new NatsClient(url, async () => credentials && loadCredentials(credentials, unusableFileError));
  const pacer = options.embedded && new WritePacer(options.embedded.maxMemoryBytes);
  const store: Store = { client, options, pacer, fullStreams: new Set(), capacities: new Map(), failed: false };
  return {
    queue: (identity) => createQueue(store, identity),
    ready: () =>
      client
        .use(({ api }) => api.getAccountInfo())
        .then(
          () => true,
          () => false,
        ),
    close: () => client.close(),
  };
}

/**
 * nats-server switches JetStream off when a write finds the disk full, and it sizes its store by the space that was free
 * when it started. Only a new start mends either.
 */
async function restartIfFailed(store: Store): Promise<void> {
  if (store.failed) store.restarting = store.options.embedded?.restart();
  store.failed = false;
  await store.restarting;
}

/** One pipeline's stream. Each run publishes on a subject of its own. */
function createQueue(store: Store, identity: PipelineIdentity): Queue {
  const { client, pacer, fullStreams, capacities } = store;
  const { replicas, embedded } = store.options;
  const stream = streamName(identity);
  const subjectPrefix = `syncflow.frames.${identity.id}.${identity.instance}`;
  const findStream = ({ api }: Connection) => api.streams.info(stream).catch(ignoreNotFound);

  async function ensureStream(connection: Connection) {
    const { streams } = connection.api;
    if (fullStreams.has(stream)) await makeRoom(connection);
    const found = await findStream(connection);
    if (found?.config.num_replicas === replicas) return found;
    if (found) return streams.update(stream, { num_replicas: replicas });
    const subjects = [`${subjectPrefix}.*`];
    return addStream(connection.api, { name: stream, subjects, storage: StorageType.File, num_replicas: replicas });
  }

  /** Gives up the replay history. Otherwise a full store would stop the pipeline for good. */
  async function makeRoom(connection: Connection): Promise<void> {
    const capacity = capacities.get(stream) ?? new LearnedCapacity();
    capacities.set(stream, capacity);
    capacity.fullAt((await findStream(connection))?.state.bytes ?? 0, performance.now());
    await connection.api.streams.purge(stream).catch(ignoreNotFound);
    fullStreams.delete(stream);
  }

  function logOf({ state, config }: StreamInfo): ChunkLog {
    const { first_seq, first_ts, last_seq: last, bytes, messages } = state;
    const learnedBytes = capacities.get(stream)?.bytes(performance.now()) ?? Infinity;
    return {
      // It is never below 1, which matters: to the server, a purge up to sequence 1 or less means "everything".
      first: messages === 0 ? last + 1 : first_seq,
      last,
      totals: { bytes, oldestAt: Date.parse(first_ts) },
      capacityBytes: Math.min(learnedBytes, config.max_bytes > 0 ? config.max_bytes : Infinity),
      async labelAt(seq) {
        const message = await client.retrying(ELECTION_TIMEOUT_MS, ({ api }) =>
          api.streams.getMessage(stream, { seq }),
        );
        if (!message) return undefined;
        return { ...parseLabel(message.header?.get(CHUNK_HEADER)), storedAt: message.time.getTime() };
      },
      readFrom: (sequence) => readChunks(sequence, last),
      async dropBefore(seq) {
        await client.use(({ api }) => api.streams.purge(stream, { seq }));
      },
    };
  }

  async function* readChunks(first: number, last: number): AsyncGenerator<Chunk> {
    const reader = await client.retrying(HISTORY_TIMEOUT_MS, async (connection) => {
      const consumer = await addConsumer(connection, stream, first);
      return new ChunkReader(connection, consumer, { expectsMore: () => true, onClose });
    });
    try {
      for (let previous = 0; previous < last;) {
        const chunk = await reader.next();
        if (previous > 0 && chunk.sequence !== previous + 1) throw historyTrimmedError();
        previous = chunk.sequence;
        yield chunk;
      }
    } finally {
      reader.close();
    }
  }

  function onClose({ code }: FlowError): void {
    if (code === "queue.full") fullStreams.add(stream);
    if (code === "queue.full") store.failed = true;
    if (code === "queue.timeout") client.closeIfUnresponsive();
  }

  /** After a failed write, the embedded server may say that it has no JetStream, or never answer again. */
  async function explained(error: unknown): Promise<unknown> {
    if (!embedded || !(error instanceof FlowError)) return error;
    if (STORE_FAILURES.has(error.code)) store.failed = true;
    return error.code === "queue.full" || (await embedded.diskIsFull()) ? dataDirFullError() : error;
  }

  async function open(epoch: number, signal: AbortSignal): Promise<QueueSession> {
    await restartIfFailed(store);
    return client.retrying(ELECTION_TIMEOUT_MS, async (connection) => {
      signal.throwIfAborted();
      const log = logOf(await ensureStream(connection));
      const subject = `${subjectPrefix}.${epoch}`;
      return openSession(connection, { stream, subject, log, epoch, signal, pacer, onClose });
    });
  }

  return {
    ...queueHistory(async () => {
      const info = await client.retrying(ELECTION_TIMEOUT_MS, findStream);
      return info && logOf(info);
    }),
    open: (epoch, signal) =>
      orAborted(open(epoch, signal), signal).catch(async (error: unknown) => {
        throw signal.aborted ? closedError("queue") : await explained(error);
      }),
    async remove() {
      fullStreams.delete(stream);
      capacities.delete(stream);
      await client.use(({ api }) => api.streams.delete(stream).catch(ignoreNotFound));
    },
  };
}
