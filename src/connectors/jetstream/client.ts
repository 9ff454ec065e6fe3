import { setTimeout as sleep } from "node:timers/promises";
import { jetstreamManager, type JetStreamManager } from "@nats-io/jetstream";
import {
  type Authenticator,
  jwtAuthenticator,
  nkeyAuthenticator,
  nkeys,
  TimeoutError,
  type NatsConnection,
} from "@nats-io/transport-node";
import { FlowError } from "../../domain/errors.ts";
import { closedError } from "../common/queue/errors.ts";
import { parseAddress, type NatsAddress } from "./address.ts";
import { type Credentials, parseCredentials } from "./credentials.ts";
import { isElection, toQueueError } from "./errors.ts";
import { connect } from "./transport.ts";

export interface Connection {
  readonly nats: NatsConnection;
  readonly api: JetStreamManager;
}

const REQUEST_TIMEOUT_MS = 4000;
const RETRY_PAUSE_MS = 250;

/** Holds one connection to NATS. It connects when first used, and again after the connection is lost. */
export class NatsClient {
  private address: NatsAddress | undefined;
  private current: Promise<Connection> | undefined;
  private isClosed = false;

  constructor(
    private readonly url: string,
    /** Gives the content of a credentials file, if there is one. */
    private readonly credentials?: () => Promise<string | undefined>,
  ) {}

  /** Runs `work` on the connection, and turns whatever it throws into a FlowError. */
  async use<Result>(work: (connection: Connection) => Promise<Result>): Promise<Result> {
    try {
      return await work(await this.connection());
    } catch (error) {
      if (error instanceof TimeoutError) this.closeIfUnresponsive();
      throw toQueueError(error, this.address?.hosts ?? "");
    }
  }

  /**
   * Like `use`, but on a cluster it retries for up to `timeoutMs`. A cluster that has lost a server may be electing a
   * leader, or may still place a new consumer on that server.
   */
  retrying<Result>(timeoutMs: number, work: (connection: Connection) => Promise<Result>): Promise<Result> {
    return this.use(async (connection) => {
      const deadline = Date.now() + timeoutMs;
      for (;;) {
        try {
          return await work(connection);
        } catch (error) {
          if (!connection.nats.info?.cluster || !isElection(error) || Date.now() > deadline) throw error;
          await sleep(RETRY_PAUSE_MS);
        }
      }
    });
  }

  /**
   * Call this after a timeout. Only one stream may be in trouble while other pipelines work well on the same
   * connection, so it is closed only if it does not answer a ping. New work waits for the outcome.
   */
  closeIfUnresponsive(): void {
    if (!this.current) return;
    void this.setCurrent(
      this.current.then(async (connection) => {
        if (!(await answersPing(connection.nats))) await connection.nats.close();
        return connection;
      }),
    );
  }

  async close(): Promise<void> {
    this.isClosed = true;
    const connection = await this.current?.catch(() => undefined);
    await connection?.nats.close();
  }

  private async connection(): Promise<Connection> {
    for (;;) {
      if (this.isClosed) throw closedError("queue");
      const attempt = this.current ?? this.setCurrent(this.connect());
      const connection = await attempt;
      if (!connection.nats.isClosed()) return connection;
      if (this.current === attempt) this.current = undefined;
    }
  }

  /** A failed attempt is forgotten, so that the next use connects again. */
  private setCurrent(attempt: Promise<Connection>): Promise<Connection> {
    this.current = attempt;
    attempt.catch(() => {
      if (this.current === attempt) this.current = undefined;
    });
    return attempt;
  }

  private async connect(): Promise<Connection> {
    this.address ??= parseAddress(this.url);
    const credentials = parseCredentials((await this.credentials?.()) ?? "");
    const nats = await connect({
      ...this.address.options,
      ...(credentials && { authenticator: authenticatorFor(credentials) }),
      name: "syncflow",
      // The library's reconnect would hide that messages were lost meanwhile. A new run starts from the checkpoint.
      reconnect: false,
      timeout: REQUEST_TIMEOUT_MS,
      pingInterval: 20_000,
      noAsyncTraces: true,
    });
    return { nats, api: await jetstreamManager(nats, { checkAPI: false, timeout: REQUEST_TIMEOUT_MS }) };
  }
}

function authenticatorFor({ jwt, seed }: Credentials): Authenticator {
  const key = seed === undefined ? undefined : Buffer.from(seed);
  try {
    if (key) nkeys.fromSeed(key);
  } catch {
    const fix = "Copy the file that nats.credentials comes from again, unchanged.";
    throw new FlowError("queue.authentication", "the seed in the NATS credentials is damaged.", fix);
  }
  return jwt === undefined ? nkeyAuthenticator(key) : jwtAuthenticator(jwt, key);
}

function answersPing(nats: NatsConnection): Promise<boolean> {
  const pong = nats.flush().then(() => true);
  return Promise.race([pong, sleep(REQUEST_TIMEOUT_MS, false, { ref: false })]).catch(() => false);
}
