import type { Socket } from "node:net";
import type { FlowError } from "../../domain/errors.ts";
import { SqlConnection, type SqlConnectionOptions } from "../common/sql/connection.ts";
import type { Activity } from "../common/sql/wait-causes.ts";
import { readActivity } from "./activity.ts";
import { classify } from "./errors.ts";
import { type RawRowReader, readResults, type Result } from "./results.ts";
import { addressOf, logIn } from "./url.ts";
import { Wire } from "./wire.ts";

const A_YEAR_S = 31_536_000;

/** These make all servers print and parse values alike, and keep them from truncating results or timing us out. */
const SET_SESSION = `set names utf8mb4 collate utf8mb4_bin, time_zone = '+00:00', autocommit = 1, completion_type = 0,
  sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,ALLOW_INVALID_DATES',
  sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, sql_auto_is_null = 0,
  sql_notes = 1, sql_quote_show_create = 1, lc_messages = 'en_US', group_concat_max_len = 1048576,
  wait_timeout = ${A_YEAR_S}, net_write_timeout = ${A_YEAR_S}, net_read_timeout = 600
  /*M! , max_statement_time = 0, idle_transaction_timeout = 0, idle_write_transaction_timeout = 0,
    idle_readonly_transaction_timeout = 0 */
  /*!80000 , max_execution_time = 0, information_schema_stats_expiry = 0 */`;
const SERVER_NAME = "select concat_ws(':', @@hostname, @@port, @@server_id) as name";
const COM_QUERY = Buffer.from([0x03]);
const COM_QUIT = Buffer.from([0x01]);

export type ConnectionOptions = SqlConnectionOptions;

/** A connection to MySQL or MariaDB with fixed session settings. Its statements fail with FlowErrors. */
export class Connection extends SqlConnection {
  /** The time of the quickest statement so far, which is about that of the way to the server and back. */
  roundTripMs = Infinity;
  readonly #wire: Wire;
  #serverName: string | null = null;

  static async open(options: ConnectionOptions): Promise<Connection> {
    const { url, side, name, signal, setUp } = options;
    const { socket, id } = await logIn(url, side, name, signal);
    const connection = new Connection(socket, id, options);
    return connection.initialize(async () => {
      connection.#serverName = await connection.value([SET_SESSION, setUp, SERVER_NAME].filter(Boolean).join("; "));
    });
  }

  private constructor(
    socket: Socket,
    /** The session's `connection_id()`. */
    readonly id: number,
    options: ConnectionOptions,
  ) {
    super(socket, options, addressOf(options.url));
    this.#wire = new Wire(socket, options.side);
    const lost = (error: unknown): void => this.fail(classify(error, options.side, this.address));
    socket.on("error", lost).on("close", () => lost(new Error("the server closed it")));
  }

  /** Returns the last statement's rows. Every value is a string or null, numbers included. */
  async query<Row = Record<string, string | null>>(text: string): Promise<Row[]> {
    return (await this.script(text)).at(-1)!.rows as Row[];
  }

  async one<Row = Record<string, string | null>>(text: string): Promise<Row> {
    return (await this.query<Row>(text))[0]!;
  }

  /** Returns the value of a query for one row and one column. */
  async value(text: string): Promise<string | null> {
    return Object.values(await this.one(text))[0]!;
  }

  async hasRows(text: string): Promise<boolean> {
    return (await this.query(text)).length > 0;
  }

  /**
   * Runs several statements in one round trip, and returns a result for each. It stops at the first that fails. `files`
   * has the data of each LOAD DATA LOCAL. If one throws, the connection is closed.
   */
  async script(text: string | readonly Buffer[], files: readonly Iterable<Buffer>[] = []): Promise<Result[]> {
    return this.#run(text, undefined, [...files]);
  }

  /** Runs a query and passes each row to `reader` as it arrives. If the reader throws, the connection is closed. */
  async stream(text: string, reader: RawRowReader): Promise<void> {
    await this.#run(text, (bytes, from, to) => {
      try {
        return reader(bytes, from, to)?.catch(this.#closeAndThrow);
      } catch (error) {
        return this.#closeAndThrow(error);
      }
    });
  }

  get bytesRead(): number {
    return this.socket.bytesRead;
  }

  /**
   * Gives the caller the socket for a command that never ends, such as the binlog dump. No statement may follow, and
   * the caller must notice a silent server itself.
   */
  takeOver(): Wire {
    if (this.failure) throw this.failure;
    this.busy = true;
    return this.#wire;
  }

  protected askServer(timeoutMs: number): Promise<Activity> {
    const { url, side, name } = this.options;
    const options = { url, side, name, signal: AbortSignal.timeout(timeoutMs) };
    return Connection.use(options, (other) => readActivity(other, side, this.id));
  }

  protected async endSession(timeoutMs: number): Promise<void> {
    if (this.#serverName === null) return;
    const { url, side, name } = this.options;
    await Connection.use({ url, side, name, signal: AbortSignal.timeout(timeoutMs) }, async (other) => {
      // This connection must not be ended in its turn, by yet another.
      const isSameServer = other.#serverName === this.#serverName;
      other.#serverName = null;
      // Behind a proxy, or after a restart, the id may be someone else's.
      if (isSameServer && other.id > this.id) await other.script(`kill ${this.id}`);
    });
  }

  protected failReader(error: FlowError): void {
    this.#wire.fail(error);
  }

  protected sayGoodbye(): void {
    this.#wire.send([COM_QUIT]);
  }

  #run(text: string | readonly Buffer[], reader?: RawRowReader, files: Iterable<Buffer>[] = []): Promise<Result[]> {
    const wire = this.#wire;
    const fill = (): Promise<void> => this.watched(wire.fill());
    const sendFile = (): Promise<void> => this.watched(wire.sendFile(files.shift() ?? [])).catch(this.#closeAndThrow);
    return this.inTurn(async () => {
      const sentAt = performance.now();
      wire.send(typeof text === "string" ? [COM_QUERY, Buffer.from(text)] : [COM_QUERY, ...text]);
      const results = await readResults(wire, fill, reader, sendFile);
      this.roundTripMs = Math.min(this.roundTripMs, performance.now() - sentAt);
      return results;
    });
  }

  /** The protocol cannot abandon an exchange halfway, so the connection is of no further use. */
  readonly #closeAndThrow = (error: unknown): never => {
    this.close();
    throw error;
  };
}
