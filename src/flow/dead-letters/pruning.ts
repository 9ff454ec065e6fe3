import type { DeadLetterSize } from "../../domain/dead-letter.ts";

/** Of the dead letters that are no longer pending, the latest are kept for people to read. */
const KEPT = { count: 1000, bytes: 64 * 1024 * 1024 };
/** The others are looked for whenever this share of either limit has been added. */
const SLACK = 0.1;

/** Decides when settled dead letters are removed, and which. */
export class Pruning {
  /** It starts full, so that runs which each add only a few dead letters make room too. */
  #added = { ...KEPT };

  /** Call it for each new dead letter. */
  isDueAfter(bytes: number): boolean {
    this.#added.count++;
    this.#added.bytes += bytes;
    if (this.#added.count < SLACK * KEPT.count && this.#added.bytes < SLACK * KEPT.bytes) return false;
    this.#added = { count: 0, bytes: 0 };
    return true;
  }

  /** The ids of those to remove. `settled` begins with the latest. */
  excess(settled: readonly DeadLetterSize[]): number[] {
    let total = 0;
    return settled
      .filter(({ bytes }, place) => place >= KEPT.count || (total += bytes) > KEPT.bytes)
      .map(({ id }) => id);
  }
}
