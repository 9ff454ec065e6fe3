import type { Socket } from "node:net";
import type pg from "pg";
import type { FlowError } from "../../domain/errors.ts";
import { SqlConnection, type SqlConnectionOptions } from "../common/sql/connection.ts";
import type { Activity } from "../common/sql/wait-causes.ts";
import { readActivity } from "./activity.ts";
import { type CopyParts, type CopyReader, readCopy, Script } from "./copy.ts";
import { classify, hasState } from "./errors.ts";
import { markingInvalidText } from "./invalid-text.ts";
import { Messages } from "./messages.ts";
import { backendPid, isProxied, refuseTransactionPooler } from "./pooler.ts";
import { PreparedStatements } from "./prepared-statements.ts";
import { RoundTrip, type Statement } from "./round-trip.ts";
import { SharedBufferSocket } from "./socket.ts";
import { addressOf, connectClient } from "./url.ts";
import { messageHeader, Wire } from "./wire.ts";

/** These make every server print and parse values alike, and keep a role's timeouts from ending our work. */
const SESSION_SETTINGS = {
  client_encoding: "UTF8",
  DateStyle: "ISO, YMD",
  IntervalStyle: "postgres",
  TimeZone: "UTC",
  extra_float_digits: "3",
  bytea_output: "hex",
  lc_monetary: "C",
  xmloption: "content",
  array_nulls: "on",
  standard_conforming_strings: "on",
  quote_all_identifiers: "off",
  row_security: "off",
  jit: "off",
  client_min_messages: "error",
  default_transaction_isolation: "read committed",
  statement_timeout: "0",
  lock_timeout: "0",
  idle_in_transaction_session_timeout: "0",
  // If this machine disappears, the server releases our locks and snapshots after a minute instead of two hours.
  tcp_keepalives_idle: "30",
  tcp_keepalives_interval: "10",
  tcp_keepalives_count: "3",
};
const SET_SESSION = Object.entries(SESSION_SETTINGS)
  .map(([name, value]) => `set ${name} = '${value}'`)
  .join("; ");
// Older servers lack some of these settings, and a SET of an unknown one fails.
const SET_NEWER_TIMEOUTS = `select set_config(name, '0', false) from unnest(array['idle_session_timeout', 'transaction_timeout']) name
  where current_setting(name, true) is not null`;
const TERMINATE = messageHeader("X", 0);

export interface ConnectionOptions extends SqlConnectionOptions {
  /** Opens a logical replication connection, which also takes SQL, but without parameters. */
  readonly replication?: boolean;
}

/** A connection to Postgres with fixed session settings. Its statements fail with FlowErrors. */
export class Connection extends SqlConnection {
  /** The server does not check that the text it sends is UTF-8. See invalid-text.ts. */
  sendsRawBytes = false;
  #wire: Wire | null = null;
  #pid = 0;
  readonly #messages = new Messages();
  readonly #prepared = new PreparedStatements();

  static async open(options: ConnectionOptions): Promise<Connection> {
    const { url, side, name, signal, replication, setUp = "" } = options;
    signal?.throwIfAborted();
    const client = await connectClient(url, side, {
      application_name: name,
      stream: () => new SharedBufferSocket(),
      ...(replication && { replication: "database" }),
    });
    const connection = new Connection(client, options);
    return connection.initialize(async () => {
      await connection.#run(async () => {
        connection.#pid = await backendPid(client);
        if (!replication)
          await refuseTransactionPooler(client, connection.#pid, options, () => connectClient(url, side));
      });
      await connection.script(`${SET_SESSION}; ${SET_NEWER_TIMEOUTS}; ${setUp}`);
    });
  }

  private constructor(
    private readonly client: pg.Client,
    options: ConnectionOptions,
  ) {
    super(client.connection.stream as Socket, options, addressOf(options.url));
    client.on("error", (error) => this.fail(this.#classify(error)));
    client.connection.on("parameterStatus", ({ parameterName, parameterValue }: Record<string, string>) => {
      if (parameterName === "client_encoding") this.sendsRawBytes = parameterValue === "SQL_ASCII";
    });
  }

  get pid(): number {
    return this.#pid;
  }

  get proxied(): boolean {
    return isProxied(this.client, this.#pid);
  }

  async query<Row>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    return this.#run(async () => (await this.watched(this.client.query(text, values as unknown[]))).rows as Row[]);
  }

  /** Prepares the statement once, under `name`. Use it where a statement runs often and planning is most of its cost. */
  async prepared<Row>(name: string, text: string, values: unknown[]): Promise<Row[]> {
    const query = { name: this.#prepared.prefix + name, text, values };
    return this.#run(async () => (await this.watched(this.client.query(query))).rows as Row[]);
  }

  async one<Row>(text: string, values?: readonly unknown[]): Promise<Row> {
    return (await this.query<Row>(text, values))[0]!;
  }

  /** The values of a query that selects one column. */
  async column<Value = string>(text: string, values?: readonly unknown[]): Promise<Value[]> {
    return (await this.query<Record<string, Value>>(text, values)).map((row) => Object.values(row)[0]!);
  }

  /** The result of a query that selects one value. */
  async value<Value = string>(text: string, values?: readonly unknown[]): Promise<Value> {
    return (await this.column<Value>(text, values))[0]!;
  }

  async findsRows(text: string, values?: readonly unknown[]): Promise<boolean> {
    return (await this.query(text, values)).length > 0;
  }

  /** Runs the statements in one round trip, or in none if the list is empty. */
  async runAll(statements: readonly string[]): Promise<void> {
    if (statements.length > 0) await this.script(statements.join("; "));
  }

  /** Resolves to false if the statements fail with one of these SQLSTATEs. */
  async attempt(text: string, ...states: readonly string[]): Promise<boolean> {
    return this.script(text).then(
      () => true,
      (error: unknown) => (hasState(error, ...states) ? false : Promise.reject(error)),
    );
  }

  /** Runs several statements in one round trip, with a result for each. `copies` feeds each COPY FROM STDIN in turn. */
  async script(text: string, copies: readonly CopyParts[] = []): Promise<pg.QueryResult[]> {
    const send = (resolve: (results: unknown) => void, reject: (error: Error) => void): void =>
      void this.client.query(new Script(text, copies, (error, results) => (error ? reject(error) : resolve(results))));
    // The driver gives a list only for two statements or more.
    return [await this.#run(() => this.watched(new Promise(send)))].flat() as pg.QueryResult[];
  }

  /** Runs the statements in one round trip, up to the first that fails. Unlike in a script, they can have parameters. */
  async runInOneTrip(statements: readonly Statement[]): Promise<void> {
    const send = (resolve: () => void, reject: (error: Error) => void): void =>
      void this.client.query(
        new RoundTrip(statements, this.#prepared, this.#messages, (error) => (error ? reject(error) : resolve())),
      );
    await this.#run(() => this.watched(new Promise<void>(send)));
  }

  /** Runs a COPY TO STDOUT and passes its rows to `reader`. If the reader throws, the connection is closed. */
  async copyOut(text: string, reader: CopyReader): Promise<void> {
    await this.#run(async () => {
      const wire = this.takeOver();
      wire.query(text);
      const checked = this.sendsRawBytes ? markingInvalidText(reader) : reader;
      const failure = await readCopy(wire, checked, () => this.watched(wire.fill())).catch((error: unknown) => {
        this.close();
        throw error;
      });
      this.handBack();
      if (failure) throw failure;
    });
  }

  /** Takes the socket from the driver, so that the caller can read the protocol's messages itself. */
  takeOver(): Wire {
    if (this.failure) throw this.failure;
    return (this.#wire = new Wire(this.socket, this.options.side));
  }

  /** Returns the socket to the driver. Call it once the server has sent ReadyForQuery. */
  handBack(): void {
    this.#wire?.release();
    this.#wire = null;
  }

  protected async askServer(timeoutMs: number): Promise<Activity> {
    const { url, side } = this.options;
    const client = await connectClient(url, side, { connectionTimeoutMillis: timeoutMs, query_timeout: timeoutMs });
    try {
      const query = async <Row>(text: string, values: unknown[]) => (await client.query(text, values)).rows as Row[];
      return await readActivity({ query }, side, this.#pid);
    } finally {
      void client.end().catch(() => {});
    }
  }

  protected async endSession(timeoutMs: number): Promise<void> {
    const { url, side, name } = this.options;
    const client = await connectClient(url, side, { connectionTimeoutMillis: timeoutMs, query_timeout: timeoutMs });
    const end = "select pg_terminate_backend(pid) from pg_stat_activity where pid = $1 and application_name = $2";
    await client.query(end, [this.#pid, name]).finally(() => client.end());
  }

  protected failReader(error: FlowError): void {
    this.#wire?.fail(error);
  }

  protected sayGoodbye(): void {
    this.socket.write(TERMINATE);
  }

  #run<Result>(statement: () => Promise<Result>): Promise<Result> {
    return this.inTurn(() => statement().catch((error: unknown) => Promise.reject(this.#classify(error))));
  }

  /** Once we have closed the socket, the driver reports only that it is gone. Our own reason says more. */
  #classify(error: unknown): FlowError {
    const classified = classify(error, this.options.side, this.address);
    return this.failure && classified.code.endsWith(".unreachable") ? this.failure : classified;
  }
}
