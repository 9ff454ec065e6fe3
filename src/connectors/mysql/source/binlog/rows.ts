import type { RowImage } from "../../../../domain/change-stream.ts";
import { NEWLINE, TAB } from "../../../../domain/row.ts";
import { Line } from "../values/line.ts";
import { HEADER_BYTES, inflateEvent, type RowsKind } from "./events.ts";
import { Reader } from "./reader.ts";
import type { Decoder } from "./values.ts";

const NO_FOREIGN_KEY_CHECKS = 0x02;
/** From MySQL 9.6 on, cascades can run in the server instead of InnoDB. The binlog then has their rows. */
const CASCADES_LOGGED = 0x10;

/** Whether this event's rows may have triggered cascades that the binlog leaves out. */
export function hidesCascades(event: Buffer): boolean {
  return (event.readUInt16LE(HEADER_BYTES + 6) & (NO_FOREIGN_KEY_CHECKS | CASCADES_LOGGED)) === 0;
}

/** Steps through the rows of a rows event. Each is written as COPY text into one buffer, over the previous one. */
export class RowCursor implements RowImage {
  readonly #line = new Line();
  bytes: Buffer = this.#line.bytes;
  beforeEnd = 0;
  afterEnd = 0;
  readonly partial = false;
  /** The rows have every column, as with `binlog_row_image = FULL`. */
  whole = true;
  #source: Buffer = Buffer.alloc(0);
  #at = 0;
  #decoders: readonly Decoder[] = [];
  #visibleColumns = 0;
  // Bitmaps of the columns that the old and the new row have. Null if the operation has no such row.
  #before: Buffer | null = null;
  #after: Buffer | null = null;

  /** Starts on an event. The columns after the first `visibleColumns` are hidden ones, and are left out. */
  open(event: Buffer, kind: RowsKind, decoders: readonly Decoder[], visibleColumns: number): void {
    const { operation, extended, compressed } = kind;
    const reader = new Reader(event, HEADER_BYTES + 8);
    if (extended) reader.at += event.readUInt16LE(reader.at);
    if (reader.packed() !== decoders.length) throw new RangeError("its rows do not have the columns of their table");
    const width = (decoders.length + 7) >> 3;
    this.#before = operation === "insert" ? null : reader.take(width);
    this.#after = operation === "delete" ? null : reader.take(width);
    this.whole = hasAll(this.#before, visibleColumns) && hasAll(this.#after, visibleColumns);
    this.#source = compressed ? inflateEvent(reader.rest()) : event;
    this.#at = compressed ? 0 : reader.at;
    this.#decoders = decoders;
    this.#visibleColumns = visibleColumns;
  }

  next(): boolean {
    if (this.#at >= this.#source.length) return false;
    const [line, start] = [this.#line, this.#at];
    line.clear();
    if (this.#before) this.#image(this.#before);
    this.beforeEnd = line.at;
    if (this.#after) this.#image(this.#after);
    this.afterEnd = line.at;
    this.bytes = line.bytes;
    if (this.#at > this.#source.length || this.#at === start) throw new RangeError("a row does not fit its event");
    return true;
  }

  #image(present: Buffer): void {
    const line = this.#line;
    const source = this.#source;
    const decoders = this.#decoders;
    const nulls = this.#at;
    let count = 0;
    for (let column = 0; column < decoders.length; column++) count += (present[column >> 3]! >> (column & 7)) & 1;
    let at = nulls + ((count + 7) >> 3);
    let end = 0;
    for (let column = 0, index = 0; column < decoders.length; column++) {
      line.reserve(0);
      if ((present[column >> 3]! & (1 << (column & 7))) === 0) line.absent();
      else if (source[nulls + (index >> 3)]! & (1 << (index++ & 7))) line.null();
      else at = decoders[column]!(line, source, at);
      line.byte(TAB);
      if (column < this.#visibleColumns) end = line.at;
    }
    line.bytes[end - 1] = NEWLINE;
    line.at = end;
    this.#at = at;
  }
}

function hasAll(present: Buffer | null, count: number): boolean {
  for (let column = 0; present && column < count; column++)
    if ((present[column >> 3]! & (1 << (column & 7))) === 0) return false;
  return true;
}
