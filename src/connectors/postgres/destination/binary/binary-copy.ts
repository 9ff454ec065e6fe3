import { NEWLINE, TAB } from "../../../../domain/row.ts";
import { BINARY_HEADER, BINARY_TRAILER, coalesced } from "../../copy.ts";
import { arrayConverters } from "./arrays.ts";
import { CONVERTERS, GROWTH_PER_VALUE } from "./converters.ts";
import { type Converter, Cursor } from "./cursor.ts";

const PART_BYTES = 64 * 1024;
/** A part that ends in a row with arrays may be this long before the rest of that row. */
const ARRAYS_END_BYTES = 2 * PART_BYTES;
const MIN_ROWS = 100;
const MAX_CHUNK_BYTES = 1024 * 1024;

const ARRAY_CONVERTERS = arrayConverters(ARRAYS_END_BYTES);

/**
 * The data for two COPY statements. The first is binary, which takes the server less than half the time. The second
 * is text, and has the remaining rows from the first one that cannot be converted.
 */
export class BinaryCopy {
  #rest: readonly Buffer[] = [];

  /**
   * Returns null if a type has no converter, or if the rows are too few or too large for a binary COPY to be faster.
   */
  static of(types: readonly number[], chunks: readonly Buffer[], count: number): BinaryCopy | null {
    if (count < MIN_ROWS) return null;
    const converters = types.flatMap((type) => CONVERTERS.get(type) ?? ARRAY_CONVERTERS.get(type) ?? []);
    const longest = chunks.reduce((most, { length }) => Math.max(most, length), 0);
    const converts = types.length > 0 && converters.length === types.length && longest <= MAX_CHUNK_BYTES;
    return converts ? new BinaryCopy(converters, chunks, longest) : null;
  }

  private constructor(
    private readonly converters: readonly Converter[],
    private readonly chunks: readonly Buffer[],
    private readonly longestChunk: number,
  ) {}

  /** Each part is valid only until the next one is requested. */
  *binary(): Generator<Buffer> {
    const cursor = new Cursor(ARRAYS_END_BYTES + this.longestChunk + GROWTH_PER_VALUE * (this.converters.length + 3));
    yield BINARY_HEADER;
    for (let chunk = 0; chunk < this.chunks.length && this.#rest.length === 0; chunk++) {
      const input = this.chunks[chunk]!;
      for (cursor.read(input); cursor.at < input.length && this.#rest.length === 0;) {
        if (!this.#fillPart(cursor)) this.#rest = [input.subarray(cursor.at), ...this.chunks.slice(chunk + 1)];
        else if (cursor.out >= PART_BYTES) yield cursor.take();
      }
    }
    yield cursor.take();
    yield BINARY_TRAILER;
  }

  /** Read this after `binary`. */
  *text(): Generator<Buffer> {
    yield* coalesced(this.#rest);
  }

  /** Returns false if it stopped before a row that cannot be converted. */
  #fillPart(cursor: Cursor): boolean {
    while (cursor.at < cursor.input.length && cursor.out < PART_BYTES) {
      const { at, out } = cursor;
      if (this.#convertRow(cursor)) continue;
      cursor.at = at;
      cursor.out = out;
      return false;
    }
    return true;
  }

  #convertRow(cursor: Cursor): boolean {
    const { converters } = this;
    cursor.put16(converters.length);
    for (let index = 0; index < converters.length; index++) {
      if (!cursor.putField(converters[index]!)) return false;
      if (!cursor.skip(index + 1 < converters.length ? TAB : NEWLINE)) return false;
    }
    return true;
  }
}
