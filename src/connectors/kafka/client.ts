import { setTimeout as sleep } from "node:timers/promises";
import type { Side } from "../../domain/error-catalogue.ts";
import { FlowError } from "../../domain/errors.ts";
import { closedError } from "../common/queue/errors.ts";
import { joinBroker, type KafkaAddress } from "./address.ts";
import { BrokerConnection, type KafkaRequest } from "./connection.ts";
import { Code, ErrorReply, explainReply, throwIfError } from "./errors.ts";

export interface Topic {
  readonly name: string;
  /** It changes when the topic is deleted and created again. */
  readonly id: string;
  /** The address of each partition's leader, or undefined while the partition has none. */
  readonly leaders: readonly (string | undefined)[];
}

export interface Cluster {
  readonly id: string;
  readonly brokers: readonly string[];
  readonly controller: string;
  readonly topics: readonly Topic[];
}

/** A broker answers a connection's requests in order, so a fetch that waits for records needs its own connection. */
type ConnectionPurpose = "control" | "produce" | "fetch";

const RETRY_TIMEOUT_MS = 12_000;

/** Holds the connections to a cluster's brokers, and opens each when it is first needed. */
export class KafkaClient {
  private readonly connections = new Map<string, BrokerConnection>();
  private readonly onAbort = () => this.close();
  /** The configured brokers, with the one that answered last at the front. */
  private bootstrapBrokers: readonly string[];
  private isClosed = false;

  /** Its FlowErrors belong to `side`. Aborting `signal` closes the client. */
  constructor(
    private readonly address: KafkaAddress,
    readonly side: Side,
    private readonly signal?: AbortSignal,
  ) {
    this.bootstrapBrokers = address.brokers;
    if (signal?.aborted) this.close();
    else signal?.addEventListener("abort", this.onAbort);
  }

  close(): void {
    this.isClosed = true;
    this.signal?.removeEventListener("abort", this.onAbort);
    for (const connection of this.connections.values()) connection.close();
  }

  /** Describes the cluster and those of the named topics that exist. With null, it lists all that the user may see. */
  describe(names: readonly string[] | null): Promise<Cluster> {
    return this.retrying(async () => {
      const reply = await this.sendToAny((library, connection) =>
        library.metadataV12.api.async(connection, names && [...names], false, false),
      );
      const brokers = new Map(reply.brokers.map(({ nodeId, host, port }) => [nodeId, joinBroker(host, port)]));
      if (brokers.size === 0) await throwIfError(Code.leaderNotAvailable);
      const topics: Topic[] = [];
      for (const { errorCode, name, topicId, isInternal, partitions } of reply.topics) {
        if (errorCode === Code.unknownTopic || isInternal || !name) continue;
        await throwIfError(errorCode, name);
        const inOrder = partitions.toSorted((a, b) => a.partitionIndex - b.partitionIndex);
        topics.push({ name, id: topicId, leaders: inOrder.map(({ leaderId }) => brokers.get(leaderId)) });
      }
      const all = [...brokers.values()];
      const controller = brokers.get(reply.controllerId) ?? all[0]!;
      return { id: reply.clusterId ?? "", brokers: all, controller, topics };
    });
  }

  async findTopic(name: string): Promise<Topic | undefined> {
    return (await this.describe([name])).topics[0];
  }

  /** Repeats `work` while it throws a transient ErrorReply, as in an election. Any other becomes a FlowError. */
  async retrying<Result>(work: (isRetry: boolean) => Promise<Result>): Promise<Result> {
    const deadline = Date.now() + RETRY_TIMEOUT_MS;
    for (let tries = 0; ; tries++) {
      try {
        return await work(tries > 0);
      } catch (error) {
        if (!(error instanceof ErrorReply)) throw error;
        if (!error.isTransient || Date.now() > deadline)
          throw Object.assign(explainReply(error, this.side), { cause: error });
        await sleep(Math.min(5 * 2 ** tries, 250));
      }
    }
  }

  /** `broker` is undefined for a partition that has no leader. */
  async send<Reply>(
    broker: string | undefined,
    purpose: ConnectionPurpose,
    request: KafkaRequest<Reply>,
  ): Promise<Reply> {
    if (this.isClosed) throw closedError(this.side);
    if (broker === undefined) throw new ErrorReply(Code.leaderNotAvailable, "a partition has no leader");
    const key = `${purpose} ${broker}`;
    let connection = this.connections.get(key);
    if (!connection || connection.isClosed) {
      connection = new BrokerConnection(broker, this.address, this.side, this.signal);
      this.connections.set(key, connection);
    }
    return connection.send(request);
  }

  /** Tries the configured brokers in turn. If none answers, it throws the first one's error. */
  async sendToAny<Reply>(request: KafkaRequest<Reply>): Promise<Reply> {
    let failure: unknown;
    for (const broker of this.bootstrapBrokers) {
      try {
        const reply = await this.send(broker, "control", request);
        this.bootstrapBrokers = [broker, ...this.bootstrapBrokers.filter((other) => other !== broker)];
        return reply;
      } catch (error) {
        if (!(error instanceof FlowError)) throw error;
        failure ??= error;
      }
    }
    throw failure;
  }
}
