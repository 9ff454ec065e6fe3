import { allocateOwn } from "../../lib/free.ts";

const FIRST_BUFFER_BYTES = 512;
const BUFFER_BYTES = 128 * 1024;
/** Rows that come in a buffer of this size are not copied. */
const LARGE_BYTES = 16 * 1024;

/** Gathers rows into few buffers, in their order. */
export class PackedRows {
  count = 0;
  readonly #full: Buffer[] = [];
  #current = Buffer.allocUnsafe(0);
  #size = 0;

  add(rows: Buffer, count: number): void {
    this.count += count;
    if (rows.length >= LARGE_BYTES) {
      this.#seal();
      this.#full.push(rows);
      return;
    }
    if (this.#size + rows.length > this.#current.length) {
      const grown = Math.min(Math.max(4 * this.#current.length, FIRST_BUFFER_BYTES), BUFFER_BYTES);
      this.#seal();
      this.#current = allocateOwn(Math.max(grown, rows.length));
    }
    this.#current.set(rows, this.#size);
    this.#size += rows.length;
  }

  finish(): { rows: Buffer[]; count: number } {
    this.#seal();
    return { rows: this.#full, count: this.count };
  }

  #seal(): void {
    if (this.#size === 0) return;
    this.#full.push(this.#current.subarray(0, this.#size));
    this.#current = this.#current.subarray(this.#size);
    this.#size = 0;
  }
}
