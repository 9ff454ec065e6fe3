/** A store that was full at less than this was filled by something else. */
const SMALLEST_BYTES = 16 * 2 ** 20;
const FIRST_KEPT_MS = 3_600_000;

/**
 * The size at which a stream found JetStream full. A server does not tell its clients how much it may store, so this is
 * the only way to stay below that. It is forgotten after a while, since room may have been made. The while doubles each
 * time, so that even the longest transaction gets through in the end.
 */
export class LearnedCapacity {
  #bytes = Infinity;
  #until = 0;
  #keptMs = FIRST_KEPT_MS;

  fullAt(bytes: number, now: number): void {
    if (this.#until > 0 && now >= this.#until) this.#keptMs *= 2;
    this.#bytes = Math.max(SMALLEST_BYTES, bytes);
    this.#until = now + this.#keptMs;
  }

  bytes(now: number): number {
    return now < this.#until ? this.#bytes : Infinity;
  }
}
