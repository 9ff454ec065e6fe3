import { DrizzleQueryError, sql, type SQL } from "drizzle-orm";
import { drizzle, type NodePgDatabase } from "drizzle-orm/node-postgres";
import type { AnyPgColumn } from "drizzle-orm/pg-core";
import pg from "pg";
import { FlowError } from "../domain/errors.ts";
import { toControlError } from "./errors.ts";

export type Db = NodePgDatabase;

const TIMEOUT_MS = 5000;

/** The control database. Each use is bounded in time, and fails with a FlowError of the side `control`. */
export class ControlDatabase {
  readonly #pool: pg.Pool;
  readonly #clients = new Set<pg.PoolClient>();
  #suspect = new WeakSet<pg.PoolClient>();
  #reachable = true;

  constructor(readonly config: pg.ClientConfig) {
    this.#pool = new pg.Pool({
      ...config,
      application_name: "syncflow control",
      max: 8,
      connectionTimeoutMillis: TIMEOUT_MS,
      keepAlive: true,
      // A frozen node must not keep a pipeline's row locked.
      idle_in_transaction_session_timeout: TIMEOUT_MS,
    });
    // A lost connection shows in the next query; as an unheard event it would end the process.
    this.#pool.on("error", () => {});
    this.#pool.on("connect", (client) => this.#clients.add(client.on("error", () => {})));
    this.#pool.on("remove", (client) => this.#clients.delete(client));
  }

  /** Whether the last use worked. */
  get reachable(): boolean {
    return this.#reachable;
  }

  async use<Result>(work: (db: Db) => PromiseLike<Result>, timeoutMs = TIMEOUT_MS): Promise<Result> {
    let client: pg.PoolClient | undefined;
    let timer: NodeJS.Timeout | undefined;
    try {
      client = await this.#connect();
      const silence = new Promise<never>((_, reject) => {
        timer = setTimeout(() => reject(new Error(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
      });
      const result = await Promise.race([work(drizzle(client)), silence]);
      client.release();
      this.#reachable = true;
      return result;
    } catch (thrown) {
      if (client) discard(client);
      if (thrown instanceof FlowError) throw thrown;
      // Drizzle's own message lists the query's parameters, which may be a row's values.
      const error = thrown instanceof DrizzleQueryError ? thrown.cause : thrown;
      if (!(error instanceof pg.DatabaseError && /^2[23]/.test(error.code ?? ""))) {
        this.#reachable = false;
        this.#suspect = new WeakSet(this.#clients);
      }
      throw toControlError(error);
    } finally {
      clearTimeout(timer);
    }
  }

  async ping(): Promise<void> {
    await this.use((db) => db.execute(sql`select`));
  }

  close(): void {
    void this.#pool.end();
    for (const client of this.#clients) client.connection.stream.destroy();
  }

  // When one connection has gone silent the others have too, and trying each would cost a time-out apiece.
  async #connect(): Promise<pg.PoolClient> {
    for (;;) {
      const client = await this.#pool.connect();
      if (!this.#suspect.has(client)) return client;
      discard(client);
    }
  }
}

/** Above the column's value, and above whatever it held before the database was restored from a backup. */
export function nextByClock(column: AnyPgColumn): SQL<number> {
  return sql`greatest(${column} + 1, (extract(epoch from clock_timestamp()) * 1000)::bigint)`;
}

function discard(client: pg.PoolClient): void {
  client.release(true);
  client.connection.stream.destroy();
}
