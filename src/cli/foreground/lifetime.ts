import { setTimeout as sleep } from "node:timers/promises";
import { FAILED } from "../failure.ts";
import { warn } from "../terminal/print.ts";

// npm passes on the Ctrl-C that the terminal has already sent.
const ECHO_MS = 1000;
// Supervisors commonly kill after ten seconds.
const GRACE_MS = 9500;

interface Stoppable {
  stop(): Promise<void>;
}

/** What a foreground command has started, and the signal that tells it to end. */
export class Lifetime {
  readonly #ending = new AbortController();
  readonly #started: Stoppable[] = [];
  readonly signal = this.#ending.signal;

  /** Runs `work`, then stops what it started, last first. False if a signal cut it short. */
  static async run(work: (lifetime: Lifetime) => Promise<void>): Promise<boolean> {
    const lifetime = new Lifetime();
    lifetime.#listen();
    try {
      await work(lifetime);
      return !lifetime.signal.aborted;
    } catch (error) {
      if (lifetime.signal.aborted) return false;
      throw error;
    } finally {
      for (const each of lifetime.#started.toReversed()) await each.stop();
    }
  }

  /** A signal does not wait for a slow start: embedded servers end with this process in any case. */
  async start<Started extends Stoppable>(starting: Promise<Started>): Promise<Started> {
    const started = await Promise.race([starting, this.ended().then(() => sleep(GRACE_MS / 3))]);
    if (started !== undefined) this.#started.push(started);
    if (started === undefined || this.signal.aborted) throw this.signal.reason;
    return started;
  }

  ended(): Promise<void> {
    return new Promise((resolve) => {
      if (this.signal.aborted) resolve();
      this.signal.addEventListener("abort", () => resolve(), { once: true });
    });
  }

  #listen(): void {
    let firstAt: number | undefined;
    const abandon = (): never => {
      warn("Left without waiting for a clean stop. The next start goes on from the checkpoint.");
      process.exit(FAILED);
    };
    for (const name of ["SIGINT", "SIGTERM", "SIGHUP"])
      process.on(name, () => {
        if (firstAt === undefined) setTimeout(abandon, GRACE_MS).unref();
        firstAt ??= performance.now();
        if (name === "SIGINT" && performance.now() - firstAt > ECHO_MS) abandon();
        this.#ending.abort();
      });
  }
}
