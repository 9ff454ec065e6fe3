import { TAB } from "../../../../../domain/row.ts";
import { skipWordsWithoutTab, viewOf } from "../../../../../lib/word-copy.ts";

/** Where the fields of one row lie in its bytes. It is used for one row after another. */
export class FieldBounds {
  bytes: Buffer = Buffer.alloc(0);
  words = viewOf(this.bytes);
  /** One more than there are fields, as if another followed the last. */
  readonly #starts: number[] = [];

  /** `end` is the place of the row's newline. */
  read(bytes: Buffer, start: number, end: number): this {
    if (bytes !== this.bytes) this.words = viewOf((this.bytes = bytes));
    const starts = this.#starts;
    let count = 0;
    starts[count++] = start;
    for (let at = start; at <= end; starts[count++] = ++at) {
      at = skipWordsWithoutTab(this.words, at, end);
      while (at < end && bytes[at] !== TAB) at++;
    }
    return this;
  }

  start(column: number): number {
    return this.#starts[column]!;
  }

  end(column: number): number {
    return this.#starts[column + 1]! - 1;
  }

  /** The field, still escaped. */
  text(column: number): string {
    return this.bytes.toString("utf8", this.start(column), this.end(column));
  }

  hasSame(column: number, other: FieldBounds): boolean {
    const [start, end] = [other.start(column), other.end(column)];
    return this.bytes.compare(other.bytes, start, end, this.start(column), this.end(column)) === 0;
  }
}
