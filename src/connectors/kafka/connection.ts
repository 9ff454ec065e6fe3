import { setMaxListeners } from "node:events";
import { readFile } from "node:fs/promises";
import { isIP } from "node:net";
import type { Connection, ConnectionOptions, SASLMechanismValue } from "@platformatic/kafka";
import type { Side } from "../../domain/error-catalogue.ts";
import { FlowError } from "../../domain/errors.ts";
import { Wait } from "../../domain/waits.ts";
import { orAborted } from "../../lib/signals.ts";
import { closedError, timeoutError } from "../common/queue/errors.ts";
import { Watchdog } from "../common/queue/watchdog.ts";
import { splitBroker, type KafkaAddress } from "./address.ts";
import { quotaWait, toConnectionError } from "./errors.ts";
import { loadLibrary, type Library } from "./library.ts";

/** Sends one request through the library, and resolves to its reply. */
export type KafkaRequest<Reply> = (library: Library, connection: Connection) => Promise<Reply>;

const SILENCE_TIMEOUT_SECONDS = 10;
/** Throttling that starts again within this time counts as the same wait. */
const THROTTLE_GRACE_MS = 500;
const NEVER_MS = 2 ** 31 - 1;

/** One connection to one broker. Its first failure closes it, and fails every request that waits on it. */
export class BrokerConnection {
  /** Aborted with the FlowError that ended the connection. */
  private readonly ending = new AbortController();
  private readonly connected: Promise<Library>;
  private connection: Connection | undefined;
  private pendingRequests = 0;
  /** A broker that enforces a quota says in a reply for how long it will not read from the connection. */
  private mutedUntil = 0;
  private readonly throttled: Wait;
  private throttleTimer: NodeJS.Timeout | undefined;
  /** It counts bytes rather than replies, so that a long reply is not taken for silence. */
  private readonly watchdog = new Watchdog({
    timeoutSeconds: SILENCE_TIMEOUT_SECONDS,
    isWaiting: () => this.pendingRequests > 0 && this.connection !== undefined,
    // The time that the broker has announced counts as if bytes arrived all through it.
    received: () => (this.connection?.socket?.bytesRead ?? 0) + Math.min(performance.now(), this.mutedUntil),
    onTimeout: () => this.fail(timeoutError(this.side, `the Kafka broker at ${this.broker}`)),
  });

  constructor(
    private readonly broker: string,
    address: KafkaAddress,
    private readonly side: Side,
    /** The run's, if the connection belongs to one. */
    signal?: AbortSignal,
  ) {
    this.throttled = new Wait(signal);
    setMaxListeners(0, this.ending.signal);
    this.connected = this.connect(address);
    this.connected.catch((error: unknown) => this.fail(error));
  }

  get isClosed(): boolean {
    return this.ending.signal.aborted;
  }

  /** Resolves to the reply even if that holds error codes. */
  async send<Reply>(request: KafkaRequest<Reply>): Promise<Reply> {
    const { signal } = this.ending;
    signal.throwIfAborted();
    this.pendingRequests++;
    this.watchdog.start();
    try {
      const reply = this.connected.then((library) => request(library, this.connection!));
      return this.noteThrottling(await orAborted(reply, signal));
    } catch (error) {
      // The library throws a reply that holds error codes, with the reply attached.
      const { response } = error as { response?: Reply };
      if (response) return this.noteThrottling(response);
      this.fail(error);
      throw signal.reason;
    } finally {
      this.pendingRequests--;
    }
  }

  close(): void {
    this.fail(closedError(this.side));
  }

  private noteThrottling<Reply>(reply: Reply): Reply {
    const { throttleTimeMs = 0 } = reply as { throttleTimeMs?: number };
    if (throttleTimeMs <= 0) return reply;
    this.mutedUntil = performance.now() + throttleTimeMs;
    this.throttled.name(quotaWait(this.side, this.broker));
    clearTimeout(this.throttleTimer);
    this.throttleTimer = setTimeout(() => this.throttled.end(), throttleTimeMs + THROTTLE_GRACE_MS).unref();
    return reply;
  }

  private fail(error: unknown) {
    if (this.isClosed) return;
    this.ending.abort(toConnectionError(error, this.side, this.broker));
    this.watchdog.stop();
    const socket = this.connection?.socket;
    if (!socket) return;
    this.connection?.close(() => {});
    // The library's close would wait for a silent broker.
    socket.destroy();
  }

  private async connect({ tls, caFile, sasl }: KafkaAddress): Promise<Library> {
    const { host, port } = splitBroker(this.broker);
    const options: ConnectionOptions = {
      // The watchdog decides when a broker is too slow, so the library's own timeouts are set beyond it.
      connectTimeout: 2 * SILENCE_TIMEOUT_SECONDS * 1000,
      requestTimeout: NEVER_MS,
      maxInflights: 64,
      tls: tls ? { ca: caFile && (await this.readCaFile(caFile)) } : undefined,
      tlsServerName: tls && isIP(host) === 0,
      sasl: sasl && { ...sasl, mechanism: sasl.mechanism.toUpperCase() as SASLMechanismValue },
    };
    const library = await loadLibrary();
    this.ending.signal.throwIfAborted();
    this.connection = new library.Connection("syncflow", options);
    this.connection.on("error", (error) => this.fail(error));
    this.connection.on("close", () => this.fail(new Error("it closed the connection")));
    this.watchdog.start();
    await this.connection.connect(host, port);
    return library;
  }

  private readCaFile(file: string): Promise<Buffer> {
    return readFile(file).catch(() => {
      const message = `cannot read the certificate file ${file}.`;
      throw new FlowError(`${this.side}.tls`, message, "Correct sslrootcert in the URL.").as("fatal");
    });
  }
}
