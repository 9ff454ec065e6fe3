import pg from "pg";
import type { ControlDatabase } from "./database.ts";
import { toControlError } from "./errors.ts";

const HEARTBEAT_MS = 2000;
/** A node that freezes loses its turn after this long. */
const SILENCE_MS = 20_000;

/**
 * Lets one party at a time, on any node, work on a pipeline's dead letters. A turn lasts while records are sent, so it
 * is held on a connection of its own, outside the pool.
 */
export class LetterTurn {
  #client: pg.Client | undefined;
  #heartbeat: NodeJS.Timeout | undefined;

  constructor(
    private readonly database: ControlDatabase,
    private readonly instance: string,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener("abort", () => {
      clearInterval(this.#heartbeat);
      this.#client?.connection.stream.destroy();
    });
  }

  async take(): Promise<void> {
    await this.#run(`begin; select pg_advisory_xact_lock(${Number.parseInt(this.instance, 16)})`);
    this.signal.throwIfAborted();
    this.#heartbeat = setInterval(() => void this.#run("select").catch(() => {}), HEARTBEAT_MS);
  }

  /** Fails if the turn was taken and has been lost since. */
  async confirm(): Promise<void> {
    if (this.#heartbeat) await this.#run("select");
  }

  async release(): Promise<void> {
    if (!this.#heartbeat) return;
    clearInterval(this.#heartbeat);
    this.#heartbeat = undefined;
    // A connection that fails has let go as well, and shows its failure at the next turn.
    await this.#run("rollback").catch(() => {});
  }

  async #run(statement: string): Promise<void> {
    this.signal.throwIfAborted();
    try {
      if (!this.#client) {
        this.#client = new pg.Client({
          ...this.database.config,
          application_name: "syncflow letters",
          connectionTimeoutMillis: SILENCE_MS,
          keepAlive: true,
          idle_in_transaction_session_timeout: SILENCE_MS,
        }).on("error", () => {});
        await this.#client.connect();
      }
      await this.#client.query(statement);
    } catch (error) {
      throw toControlError(error);
    }
  }
}
