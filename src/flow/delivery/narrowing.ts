/**
 * Says how many rows to try next, on the way through a batch that has bad ones. The first is found by halving. After
 * that, the next is expected as far away as the last one was, so a batch that is full of them costs one try a row.
 */
export class Narrowing {
  /** How many rows ahead hold a bad one. 0 if that is not known. */
  #suspects = 0;
  /** The good rows since the last bad one, and those between the last two. */
  #good = 0;
  #gap = Infinity;

  get next(): number {
    if (this.#suspects > 0) return Math.max(1, this.#suspects >> 1);
    if (this.#good < this.#gap) return this.#gap - this.#good;
    // Past the expected place, each try doubles the good rows.
    return this.#good === this.#gap ? 1 : this.#good;
  }

  /** Whether so many rows ahead are known to fail together. */
  fails(count: number): boolean {
    return this.#suspects > 0 && count >= this.#suspects;
  }

  written(count: number): void {
    this.#good += count;
    this.#suspects = Math.max(0, this.#suspects - count);
  }

  /** So many rows were tried together, and none was written. */
  failed(count: number): void {
    this.#suspects = count;
  }

  /** The next row was rejected by itself. */
  rejected(): void {
    [this.#gap, this.#good, this.#suspects] = [this.#good, 0, 0];
  }
}
