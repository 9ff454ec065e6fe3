import type { Socket } from "node:net";
import type { Side } from "../../../domain/error-catalogue.ts";
import { FlowError } from "../../../domain/errors.ts";
import type { PipelineIdentity } from "../../../domain/pipeline.ts";
import { Wait } from "../../../domain/waits.ts";
import { Mutex } from "../../../lib/mutex.ts";
import { CHECK_EVERY_MS, watchReply } from "../watchdog.ts";
import { connectionClosed, serverSilent } from "./error-policy.ts";
import { type Activity, noReply } from "./wait-causes.ts";

const SET_UP_TIMEOUT_MS = 10_000;
const PROBE_TIMEOUT_MS = 5000;

export interface SqlConnectionOptions {
  readonly url: string;
  readonly side: Side;
  /** The name that the server shows for the session. */
  readonly name: string;
  /** Aborting it closes the connection at once. */
  readonly signal?: AbortSignal;
  /** Statements to run after the engine's own session settings. */
  readonly setUp?: string;
}

/** The name holds the run's epoch, so that a later run can find this one's sessions. Null is for work outside a run. */
export function sessionName({ instance }: PipelineIdentity, side: Side, epoch: number | null): string {
  return `syncflow ${instance} ${side}${epoch === null ? "" : ` ${epoch}`}`;
}

/**
 * What the connections to all SQL servers do alike. Statements run one at a time, in the order of the calls. The
 * connection closes when its signal is aborted or the server goes silent, and every later statement then fails.
 */
export abstract class SqlConnection {
  /** Why the connection was closed. Null while it is open. */
  protected failure: FlowError | null = null;
  /** A statement is under way. */
  protected busy = false;
  readonly #statements = new Mutex();
  #initialized = false;
  #awaitsReply = false;
  /** Set while a reply is overdue. */
  #overdue: Wait | null = null;

  /** Opens a connection, runs `work` on it, and closes it. */
  static async use<Options, Connection extends SqlConnection, Result>(
    this: { open(options: Options): Promise<Connection> },
    options: NoInfer<Options>,
    work: (connection: Connection) => Promise<Result>,
  ): Promise<Result> {
    const connection = await this.open(options);
    try {
      return await work(connection);
    } finally {
      connection.close();
    }
  }

  protected constructor(
    protected readonly socket: Socket,
    protected readonly options: SqlConnectionOptions,
    /** The host and port, for error messages. */
    protected readonly address: string,
  ) {
    options.signal?.addEventListener("abort", this.close);
  }

  /** Open, and with no statement under way. */
  get idle(): boolean {
    return !this.failure && !this.busy;
  }

  /** For naming a wait of the run that this connection belongs to. */
  get signal(): AbortSignal | undefined {
    return this.options.signal;
  }

  get closed(): boolean {
    return this.failure !== null;
  }

  readonly close = (): void => {
    const abandonsStatement = this.#initialized && this.#awaitsReply && !this.failure;
    this.fail(connectionClosed(this.options.side));
    // A server that waits for a lock does not notice a closed socket, and would keep the session's own locks meanwhile.
    if (abandonsStatement) this.endSession(PROBE_TIMEOUT_MS).catch(() => {});
  };

  /** Closes the connection. Everything that waits on it fails with `error`. */
  fail(error: FlowError): void {
    if (this.failure) return;
    this.failure = error;
    this.options.signal?.removeEventListener("abort", this.close);
    this.failReader(error);
    // A goodbye keeps a warning out of the server's log. During a statement it is left out, because writing it could
    // flush unsent rows and let the COMMIT behind them through.
    if (!this.busy && this.socket.writable) this.sayGoodbye();
    this.socket.destroy();
  }

  /** Waits for `reply`, and fails the connection if the server goes silent first. */
  watched<Result>(reply: Promise<Result>): Promise<Result> {
    return this.#initialized ? watchReply(reply, this.socket, this.#probe, this.#giveUp, this.#moved) : reply;
  }

  /** Runs the session's first statements under a fixed timeout, in place of `watched`. Closes on failure. */
  protected async initialize(setUp: () => Promise<unknown>): Promise<this> {
    const timer = setTimeout(this.#giveUp, SET_UP_TIMEOUT_MS);
    try {
      this.options.signal?.throwIfAborted();
      await setUp();
      this.#initialized = true;
      return this;
    } catch (error) {
      this.close();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Runs `statement` once all earlier ones have ended. */
  protected inTurn<Result>(statement: () => Promise<Result>): Promise<Result> {
    return this.#statements.run(async () => {
      if (this.failure) throw this.failure;
      this.busy = this.#awaitsReply = true;
      try {
        return await statement();
      } finally {
        this.busy = this.#awaitsReply = false;
      }
    });
  }

  /** Asks the server, on a second connection, what has become of this connection's statement. */
  protected abstract askServer(timeoutMs: number): Promise<Activity>;

  /** Has the server end this connection's session, over a second connection. It must never end anyone else's. */
  protected abstract endSession(timeoutMs: number): Promise<void>;

  /** Rejects any read that is waiting for the socket. */
  protected abstract failReader(error: FlowError): void;

  /** Sends the protocol's message that ends a session. */
  protected abstract sayGoodbye(): void;

  readonly #giveUp = (): void => this.fail(serverSilent(this.options.side, this.address));

  readonly #moved = (): void => {
    this.#overdue?.end();
    this.#overdue = null;
  };

  readonly #probe = async (): Promise<boolean> => {
    const { side, signal } = this.options;
    const wait = (this.#overdue ??= new Wait(signal));
    const { working, cause } = await this.askServer(PROBE_TIMEOUT_MS).catch((error: unknown) => ({
      // A server that refuses the probe for having too many connections is still alive.
      working: error instanceof FlowError && error.code === `${side}.connection-limit`,
      cause: null,
    }));
    if (wait === this.#overdue) wait.name(cause ?? noReply(side, this.address), CHECK_EVERY_MS);
    return working;
  };
}
