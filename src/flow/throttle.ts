import { setTimeout as sleep } from "node:timers/promises";
import type { SourceDefinition } from "../domain/pipeline.ts";
import { parseRate } from "../lib/units.ts";

/** One read takes the allowance of this much time, so that the load on the source is even. */
const READ_MS = 100;

/**
 * Holds a copy or a verify to `source.copyRate`. Each read is paid for by a wait before the next one. A wait that would
 * outlast the slice is left to the caller, which closes its snapshot first.
 */
export class Throttle {
  /** Infinity where there is no limit. */
  readonly #bytesPerMs: number;
  #readyAt = 0;

  constructor(
    { copyRate }: Pick<SourceDefinition, "copyRate">,
    private readonly signal: AbortSignal,
  ) {
    this.#bytesPerMs = copyRate === undefined ? Infinity : parseRate(copyRate)! / 1000;
  }

  get limits(): boolean {
    return this.#bytesPerMs < Infinity;
  }

  get bytesPerRead(): number {
    return this.#bytesPerMs * READ_MS;
  }

  /** How long the next read must wait. */
  get waitMs(): number {
    return Math.max(0, this.#readyAt - performance.now());
  }

  count(bytes: number): void {
    if (this.limits) this.#readyAt = Math.max(this.#readyAt, performance.now()) + bytes / this.#bytesPerMs;
  }

  async wait(): Promise<void> {
    if (this.waitMs > 0) await sleep(this.waitMs, null, { signal: this.signal });
  }

  /** Resolves to false, at once, if no read could begin before `deadline`. */
  async waitBefore(deadline: number): Promise<boolean> {
    if (performance.now() + this.waitMs >= deadline) return false;
    await this.wait();
    return true;
  }
}
