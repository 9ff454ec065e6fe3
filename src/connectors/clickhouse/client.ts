import { randomUUID } from "node:crypto";
import { addAbortListener, setMaxListeners } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import {
  type ClickHouseClient,
  ClickHouseError,
  ClickHouseLogLevel,
  createClient,
  parseError,
} from "@clickhouse/client";
import { NEWLINE } from "../../domain/row.ts";
import { Wait } from "../../domain/waits.ts";
import { orAborted } from "../../lib/signals.ts";
import { connectionClosed, serverSilent } from "../common/sql/error-policy.ts";
import { readPem } from "../common/sql/tls.ts";
import { noReply, slowStatement } from "../common/sql/wait-causes.ts";
import { CHECK_EVERY_MS, watchReply } from "../common/watchdog.ts";
import type { Address } from "./address.ts";
import { classify } from "./errors.ts";

/** All that exactness depends on is set here, since a user's profile may have other defaults. */
const SETTINGS = {
  async_insert: 0,
  insert_deduplicate: 0,
  insert_null_as_default: 1,
  // A commit must be one block, which is what the server stores whole or not at all.
  min_insert_block_size_rows: "1048576",
  min_insert_block_size_bytes: "268435456",
  input_format_allow_errors_num: "0",
  input_format_allow_errors_ratio: 0,
  input_format_tsv_detect_header: 0,
  input_format_tsv_empty_as_default: 0,
  date_time_input_format: "basic",
  date_time_output_format: "simple",
  precise_float_parsing: 1,
  output_format_decimal_trailing_zeros: 1,
  output_format_json_quote_64bit_integers: 0,
  transform_null_in: 1,
  do_not_merge_across_partitions_select_final: 0,
  final: 0,
  use_query_cache: 0,
  max_execution_time: 0,
  max_result_rows: "0",
  max_rows_to_read: "0",
  max_query_size: "1073741824",
  max_ast_elements: "10000000",
  max_expanded_ast_elements: "10000000",
  max_table_size_to_drop: "0",
  max_partition_size_to_drop: "0",
  // The rest saves time. A batch is too small to gain from threads or compiled code, and has few rows to replace.
  input_format_parallel_parsing: 0,
  optimize_on_insert: 0,
  compile_expressions: 0,
  compile_aggregate_expressions: 0,
  compile_sort_description: 0,
} as const;

/** Statements over ClickHouse's HTTP interface. Aborting the signal closes all of its connections. */
export class Client {
  readonly #closed = new AbortController();

  static async open(address: Address, signal: AbortSignal): Promise<Client> {
    const { server, user, password, database, secure, pems } = address;
    const [ca, cert, key] = await Promise.all(pems.map((path) => readPem(path, "destination")));
    const driver = createClient({
      url: `${secure ? "https" : "http"}://${server}`,
      username: user,
      password,
      database,
      application: "SyncFlow",
      http_agent: secure ? new https.Agent({ keepAlive: true, ca, cert, key }) : new http.Agent({ keepAlive: true }),
      keep_alive: { eagerly_destroy_stale_sockets: true },
      // A fixed timeout cannot tell a dead server from a long statement. `#watch` can.
      request_timeout: 0,
      clickhouse_settings: SETTINGS,
      // Its log would quote statements.
      log: { level: ClickHouseLogLevel.OFF },
    });
    return new Client(driver, address, signal);
  }

  private constructor(
    private readonly driver: ClickHouseClient,
    readonly address: Address,
    readonly signal: AbortSignal,
  ) {
    setMaxListeners(0, this.#closed.signal);
    addAbortListener(signal, () => this.close());
  }

  /** Every statement under way, and every later one, fails with `reason`. */
  close(reason = connectionClosed("destination")): void {
    this.#closed.abort(reason);
    void this.driver.close().catch(() => {});
  }

  /** `data` follows a statement that ends in a FORMAT. Resolves to the whole reply. */
  run(statement: string, data: readonly Buffer[] = []): Promise<Buffer> {
    return buffer(this.#stream(statement, data, true));
  }

  async rows<Row>(select: string): Promise<Row[]> {
    const lines = String(await this.run(`${select} format JSONEachRow`)).split("\n");
    return lines.slice(0, -1).map((line) => JSON.parse(line) as Row);
  }

  async findsRows(from: string): Promise<boolean> {
    return (await this.rows(`select 1 from ${from} limit 1`)).length > 0;
  }

  /** The rows as lines of tab-separated text, some at a time. The first column must be an unsigned number. */
  async *lines(select: string): AsyncGenerator<string[]> {
    const rest: Buffer[] = [];
    for await (const chunk of this.#stream(`${select} format TSV`, [], false)) {
      const end = chunk.lastIndexOf(NEWLINE);
      const text = end < 0 ? null : String(Buffer.concat([...rest.splice(0), chunk.subarray(0, end)]));
      // A failure in the midst of a reply is added to its text.
      const failure = text?.search(/(?:^|\n)(?!\d)/) ?? -1;
      if (failure >= 0) throw classify(parseError(text!.slice(failure)), this.address.server);
      if (text !== null) yield text.split("\n");
      rest.push(chunk.subarray(end + 1));
    }
  }

  async *#stream(statement: string, data: readonly Buffer[], whole: boolean): AsyncGenerator<Buffer> {
    this.#closed.signal.throwIfAborted();
    const id = randomUUID();
    // The server joins the URL's query and the body. A wide table's statement would not fit into the URL.
    const values = Readable.from([Buffer.from(`${statement}\n`), ...data], { objectMode: false });
    const { stream } = await this.#watch(
      id,
      this.driver.exec({
        query: "/* SyncFlow */",
        values,
        query_id: id,
        clickhouse_settings: { wait_end_of_query: whole ? 1 : 0 },
      }),
    );
    const chunks = stream[Symbol.asyncIterator]();
    try {
      for (let next; !(next = await this.#watch(id, chunks.next())).done;) yield next.value as Buffer;
    } finally {
      if (!stream.readableEnded) stream.destroy();
    }
  }

  async #watch<Result>(id: string, reply: Promise<Result>): Promise<Result> {
    const { server } = this.address;
    const wait = new Wait(this.signal);
    let isOver = false;
    const isWorking = async (): Promise<boolean> => {
      const works = await this.#isRunning(id);
      const cause = works ? slowStatement("destination", `query ${id}`, null) : noReply("destination", server);
      if (!isOver) wait.name(cause, CHECK_EVERY_MS);
      return works;
    };
    const giveUp = (): void => this.close(serverSilent("destination", server));
    const ended = (): void => {
      isOver = true;
      wait.end();
    };
    return watchReply(orAborted(reply, this.#closed.signal), null, isWorking, giveUp, ended).catch((error: unknown) => {
      throw classify(error, server);
    });
  }

  async #isRunning(id: string): Promise<boolean> {
    const signal = AbortSignal.timeout(CHECK_EVERY_MS);
    const query = `select 1 from system.processes where query_id = '${id}'`;
    const asked = this.driver.exec({ query, abort_signal: signal }).then(({ stream }) => buffer(stream));
    // A server that refuses to tell is alive, at least.
    return orAborted(asked, signal).then(
      (reply) => reply.length > 0,
      (error: unknown) => error instanceof ClickHouseError,
    );
  }
}
