import { rowCountOf, type Write } from "../../../../domain/table-writer.ts";
import type { Connection, ConnectionOptions } from "../../connection.ts";
import { openSpareConnections } from "../../copy-connections.ts";

const EVERY_MS = 20;
/** A batch that takes longer than this is more likely to wait for a lock than to write. */
const MOST_NUDGES = 100;
/** A smaller batch writes too little WAL to be worth a connection. */
const LEAST_ROWS = 2000;
const IDLE_MS = 5000;
/** A transaction that has an id and writes nothing commits asynchronously, and such a commit wakes the WAL writer. */
const NUDGE = "select pg_current_xact_id()";

/**
 * Has the server write a large batch's WAL while it still works on the batch. Its WAL writer looks by itself only every
 * 200 ms, so most of that writing would be left to the commit. This only saves time, so no failure of it counts.
 */
export class WalNudger {
  #helper: Connection | undefined;
  /** Set once the helper was asked for, whether or not the server could spare it. */
  #idle: NodeJS.Timeout | undefined;

  constructor(
    private readonly main: Connection,
    private readonly options: ConnectionOptions,
  ) {}

  /** `write` sends the writes on the main connection. */
  async during(writes: readonly Write[], write: () => Promise<void>): Promise<void> {
    if (rowCountOf(writes) < LEAST_ROWS) return write();
    this.#idle?.refresh();
    let nudges = 0;
    const timer = setInterval(() => {
      if (++nudges >= MOST_NUDGES) clearInterval(timer);
      if (this.#helper?.idle) this.#helper.script(NUDGE).catch(() => {});
    }, EVERY_MS);
    await write().finally(() => clearInterval(timer));
    this.#keepHelper();
  }

  #keepHelper(): void {
    if (this.#idle) return void this.#idle.refresh();
    const opened = openSpareConnections(this.main, this.options, 1).then(
      ([helper]) => (this.#helper = helper),
      () => undefined,
    );
    this.#idle = setTimeout(() => {
      this.#idle = undefined;
      void opened.then((helper) => helper?.close());
    }, IDLE_MS).unref();
  }
}
