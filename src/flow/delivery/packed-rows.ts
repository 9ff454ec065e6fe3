const FIRST_RUN_BYTES = 512;
const RUN_BYTES = 128 * 1024;
/** Rows that come in a buffer of this size are not copied. */
const LARGE_BYTES = 16 * 1024;

/** Gathers rows into few buffers, in their order. */
export class PackedRows {
  count = 0;
  readonly #runs: Buffer[] = [];
  #run = Buffer.allocUnsafe(0);
  #size = 0;

  add(rows: Buffer, count: number): void {
    this.count += count;
    if (rows.length >= LARGE_BYTES) {
      this.#seal();
      this.#runs.push(rows);
      return;
    }
    if (this.#size + rows.length > this.#run.length) {
      const grown = Math.min(Math.max(4 * this.#run.length, FIRST_RUN_BYTES), RUN_BYTES);
      this.#seal();
      this.#run = Buffer.allocUnsafe(Math.max(grown, rows.length));
    }
    this.#run.set(rows, this.#size);
    this.#size += rows.length;
  }

  finish(): { rows: Buffer[]; count: number } {
    this.#seal();
    return { rows: this.#runs, count: this.count };
  }

  #seal(): void {
    if (this.#size === 0) return;
    this.#runs.push(this.#run.subarray(0, this.#size));
    this.#run = this.#run.subarray(this.#size);
    this.#size = 0;
  }
}
