import type { Change } from "../../../domain/change.ts";
import { NEWLINE } from "../../../domain/row.ts";

/** Goes through changes a row at a time. A delete and a truncate each count as one row. */
export class RowCursor<Table = unknown> {
  /** The row's place within its change. */
  index = 0;
  /** Where the new row begins in `change.after`, and where its newline is. */
  start = 0;
  end = 0;
  #place = 0;

  constructor(private readonly changes: readonly Change<Table>[]) {
    this.#findEnd();
  }

  get done(): boolean {
    return this.#place === this.changes.length;
  }

  get change(): Change<Table> {
    return this.changes[this.#place]!;
  }

  get ordinal(): number {
    return this.change.ordinal + this.index;
  }

  /** The new row's text. Each is decoded by itself, since a slice would keep the whole of a long string in memory. */
  line(): string | null {
    return this.change.after?.toString("utf8", this.start, this.end) ?? null;
  }

  next(): void {
    if (this.end + 1 < (this.change.after?.length ?? 0)) {
      this.index++;
      this.start = this.end + 1;
    } else {
      this.#place++;
      this.index = this.start = this.end = 0;
    }
    this.#findEnd();
  }

  #findEnd(): void {
    if (this.done) return;
    const { after, count } = this.change;
    if (after) this.end = count === 1 ? after.length - 1 : after.indexOf(NEWLINE, this.start);
  }
}
