import { setTimeout as sleep } from "node:timers/promises";
import type { FreshnessStore } from "../../domain/destination.ts";
import type { Finding } from "../../domain/errors.ts";
import type { SourceSession } from "../../domain/source.ts";
import { alignedDelay } from "../../lib/ticker.ts";
import type { RunParts } from "./assemble.ts";
import { hasTableBehind } from "./tables-behind.ts";

const STEP_MS = 1000;
const PROVE_EVERY_MS = 10_000;

export interface FreshnessParts {
  readonly source: SourceSession;
  readonly store: FreshnessStore | undefined;
  readonly run: Pick<RunParts, "requests" | "tables" | "progress" | "delivery" | "lag">;
  readonly checkCatalog: () => Promise<void>;
  readonly delivered: (frame: number) => Promise<void>;
  readonly signal: AbortSignal;
}

/**
 * Proves again and again that the copy is current, and writes the time into the destination. A quiet stream proves
 * nothing, since it may be stuck. So this asks where the source's log ends, and waits until that much is committed.
 */
export class Freshness {
  #warning: Finding | null = null;
  /** What was last written. Null says that a table is being copied. */
  #recorded: number | null | undefined;

  constructor(private readonly parts: FreshnessParts) {}

  warnings(): Finding[] {
    return this.#warning ? [this.#warning] : [];
  }

  /** Ends only by failing. */
  async run(): Promise<void> {
    await Promise.all([this.#keepProving(), this.#withdrawDuringCopies()]);
  }

  /** The destination has committed all that the source had at `time`. Never waits long for the destination. */
  async proven(time: number): Promise<void> {
    const { source, run, signal } = this.parts;
    if (hasTableBehind(source, run.tables, run.progress)) return;
    // A later batch may hold the connection for long.
    if (time > (this.#recorded ?? 0)) await Promise.race([this.#record(time), pause(signal)]);
  }

  async #keepProving(): Promise<never> {
    const { source, run, checkCatalog, delivered, signal } = this.parts;
    for (;;) {
      await sleep(alignedDelay(PROVE_EVERY_MS), null, { signal });
      if (this.#copying()) continue;
      const askedAt = Date.now();
      const { point, behindMs } = (await source.logEnd?.()) ?? { point: await source.mark(), behindMs: 0 };
      await checkCatalog();
      const queued = run.requests.whenQueued(point);
      const reached = run.lag.reaching(askedAt, queued.then(delivered));
      // The log may end in the midst of a record, which the stream cannot pass until more is written.
      const isQueued = await Promise.race([queued.then(() => true), reached, pause(signal)]);
      if (!isQueued && source.logEnd) await source.mark();
      await reached;
      await this.proven(askedAt - behindMs);
    }
  }

  /** A table that is being copied is not current as of any time. */
  async #withdrawDuringCopies(): Promise<never> {
    for (const { signal } = this.parts; ; await sleep(alignedDelay(STEP_MS), null, { signal }))
      if (this.#recorded !== null && this.#copying()) await this.#record(null);
  }

  #copying(): boolean {
    return this.parts.run.progress.phase === "snapshot";
  }

  async #record(time: number | null): Promise<void> {
    const { store, run } = this.parts;
    this.#recorded = time;
    if (!store) return;
    const write = () => store.record(time, run.progress.deadLetterRevision);
    // If the connection is lost, delivery ends the run with that error.
    this.#warning = await run.delivery.betweenBatches(write).catch(() => null);
  }
}

function pause(signal: AbortSignal): Promise<void> {
  return sleep(STEP_MS, undefined, { signal, ref: false }).catch(() => {});
}
