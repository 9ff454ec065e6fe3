// Decodes the messages of Postgres's pgoutput plugin, protocol versions 1 and 2.

import { isUtf8 } from "node:buffer";
import type { RowImage } from "../../../../domain/change-stream.ts";
import { FlowError } from "../../../../domain/errors.ts";
import { BACKSLASH, ESCAPE_LETTERS, NEWLINE, TAB } from "../../../../domain/row.ts";
import { free } from "../../../../lib/free.ts";
import { copyPlainWords, viewOf } from "../../../../lib/word-copy.ts";
import { markInvalidText } from "../../invalid-text.ts";
import { HEADER_BYTES } from "../../wire.ts";

/** The kinds of a WAL sender's messages, and the bytes that come before pgoutput's message in one of `WAL_DATA`. */
export const [KEEPALIVE, WAL_DATA] = [0x6b, 0x77];
export const WAL_HEADER_BYTES = HEADER_BYTES + 25;

export const BEGIN = 0x42;
export const COMMIT = 0x43;
export const DELETE = 0x44;
export const INSERT = 0x49;
export const MESSAGE = 0x4d;
export const ORIGIN = 0x4f;
export const RELATION = 0x52;
export const STREAM_ABORT = 0x41;
export const STREAM_COMMIT = 0x63;
export const STREAM_START = 0x53;
export const STREAM_STOP = 0x45;
export const TRUNCATE = 0x54;
export const UPDATE = 0x55;
export const TYPE = 0x59;

const [KEY_ROW, NEW_ROW, OLD_ROW] = [0x4b, 0x4e, 0x4f];
const [NULL, TEXT, UNCHANGED] = [0x6e, 0x74, 0x75];
const [LETTER_N, LETTER_U] = [0x4e, 0x55];
const INITIAL_BYTES = 16 * 1024;
const KEPT_BYTES = 4 * 1024 * 1024;

export interface RelationMessage {
  readonly oid: number;
  readonly schema: string;
  readonly name: string;
  readonly fullIdentity: boolean;
  readonly columns: readonly Readonly<{ name: string; typeOid: number; modifier: number; inIdentity: boolean }>[];
}

/** How a relation's tuples become rows of its table. */
export interface TupleLayout {
  /** For each column of the row, its index in the tuple; -1 where the tuple lacks it. */
  readonly sources: readonly number[];
  /** For each value of the tuple, whether it is in the replica identity. A `KEY_ROW` has only those. */
  readonly inIdentity: readonly boolean[];
}

export function undecodable(what: string): FlowError {
  return new FlowError(
    "source.undecodable",
    `the source sent ${what}.`,
    "Start the pipeline to read it again. If this repeats, report it, and resync the pipeline to get past it.",
  );
}

/** Here and below, a message's body lies from `at` to `end`, where `at` is just past its type byte. */
export function readRelation(bytes: Buffer, at: number, end: number): RelationMessage {
  const take = (length: number): number => {
    if (at + length > end) throw undecodable("a Relation message that is cut short");
    return (at += length) - length;
  };
  const text = (): string => {
    const stop = bytes.indexOf(0, at);
    return bytes.toString("utf8", take((stop < 0 ? end : stop) + 1 - at), at - 1);
  };
  const oid = bytes.readUInt32BE(take(4));
  const names = { schema: text(), name: text() };
  const fullIdentity = bytes[take(1)] === 0x66;
  const columns = Array.from({ length: bytes.readUInt16BE(take(2)) }, () => ({
    inIdentity: (bytes[take(1)]! & 1) === 1,
    name: text(),
    typeOid: bytes.readUInt32BE(take(4)),
    modifier: bytes.readInt32BE(take(4)),
  }));
  return { oid, ...names, fullIdentity, columns };
}

/** The prefix of a logical message that is part of its transaction. Null for one that is not. */
export function readMessagePrefix(bytes: Buffer, at: number, end: number): string | null {
  const [start, stop] = [at + 9, bytes.indexOf(0, at + 9)];
  if (stop < 0 || stop >= end) throw undecodable("a malformed logical message");
  return bytes[at] === 1 ? bytes.toString("utf8", start, stop) : null;
}

export function readTruncate(bytes: Buffer, at: number, end: number): number[] {
  if (end - at < 5 || end - at !== 5 + 4 * bytes.readUInt32BE(at)) throw undecodable("a malformed Truncate message");
  return Array.from({ length: bytes.readUInt32BE(at) }, (_, index) => bytes.readUInt32BE(at + 5 + 4 * index));
}

/** Turns the tuples of Insert, Update and Delete messages into rows, byte by byte, allocating nothing. */
export class TupleDecoder implements RowImage {
  bytes = Buffer.allocUnsafeSlow(INITIAL_BYTES);
  beforeEnd = 0;
  afterEnd = 0;
  partial = false;
  #words = viewOf(this.bytes);
  #input = this.bytes as Buffer;
  #inputWords = this.#words;
  // Where each value of the old and the new tuple starts. Postgres allows 1,664 at most.
  readonly #old = new Int32Array(1664);
  readonly #new = new Int32Array(1664);

  constructor(private readonly checksText = false) {}

  /** `at` is just past the relation's OID. */
  decode(type: number, input: Buffer, at: number, end: number, layout: TupleLayout): void {
    // Escaping can double each byte, and an old value is written twice if it fills in for an unchanged one.
    const maxBytes = 4 * (end - at) + 6 * layout.sources.length + 2;
    if (maxBytes > this.bytes.length) this.#resize(Math.max(maxBytes, INITIAL_BYTES));
    if (input !== this.#input) this.#inputWords = viewOf((this.#input = input));
    this.partial = false;
    this.beforeEnd = 0;
    const oldKind = type === INSERT ? NEW_ROW : input[at];
    if (oldKind === KEY_ROW || oldKind === OLD_ROW) {
      at = locateValues(input, at + 1, end, this.#old, layout.inIdentity.length);
      this.beforeEnd = this.#writeRow(input, this.#old, null, layout, oldKind === KEY_ROW, 0);
      this.partial = false;
    }
    this.afterEnd = this.beforeEnd;
    if (type !== DELETE) {
      if (input[at] !== NEW_ROW) throw undecodable("a change without its new row");
      at = locateValues(input, at + 1, end, this.#new, layout.inIdentity.length);
      const old = this.beforeEnd > 0 ? this.#old : null;
      this.afterEnd = this.#writeRow(input, this.#new, old, layout, false, this.beforeEnd);
    }
    if (at !== end || this.afterEnd === 0) throw undecodable("a malformed change");
    if (this.checksText && !isUtf8(this.bytes.subarray(0, this.afterEnd))) this.#markInvalidText();
  }

  /** Frees the memory that a large row took. The row is gone after that. */
  trim(): void {
    if (this.bytes.length > KEPT_BYTES) this.#resize(INITIAL_BYTES);
  }

  #resize(length: number): void {
    if (this.bytes.length > KEPT_BYTES) free(this.bytes);
    this.bytes = Buffer.allocUnsafeSlow(length);
    this.#words = viewOf(this.bytes);
  }

  #markInvalidText(): void {
    const before = markInvalidText(this.bytes.subarray(0, this.beforeEnd));
    this.bytes = Buffer.concat([before, markInvalidText(this.bytes.subarray(this.beforeEnd, this.afterEnd))]);
    this.#words = viewOf(this.bytes);
    this.beforeEnd = before.length;
    this.afterEnd = this.bytes.length;
  }

  #writeRow(
    input: Buffer,
    starts: Int32Array,
    old: Int32Array | null,
    layout: TupleLayout,
    keyOnly: boolean,
    out: number,
  ): number {
    const { sources, inIdentity } = layout;
    const output = this.bytes;
    for (let column = 0; column < sources.length; column++) {
      if (column > 0) output[out++] = TAB;
      const source = sources[column]!;
      let at = source < 0 ? -1 : starts[source]!;
      // The new row leaves out an unchanged TOAST value. The old row has it if it is part of the replica identity.
      if (old && at >= 0 && input[at] === UNCHANGED && input[old[source]!] === TEXT) at = old[source]!;
      const kind = at < 0 ? NULL : keyOnly && !inIdentity[source] ? UNCHANGED : input[at];
      if (kind !== TEXT) {
        output[out++] = BACKSLASH;
        output[out++] = kind === NULL ? LETTER_N : LETTER_U;
        this.partial ||= kind === UNCHANGED;
        continue;
      }
      const stop = at + 5 + uint32At(input, at + 1);
      const plain = copyPlainWords(this.#inputWords, (at += 5), stop, this.#words, out);
      for (at += plain, out += plain; at < stop; at++) {
        const byte = input[at]!;
        const letter = ESCAPE_LETTERS[byte]!;
        if (letter === 0) {
          output[out++] = byte;
        } else {
          output[out++] = BACKSLASH;
          output[out++] = letter;
        }
      }
    }
    output[out++] = NEWLINE;
    return out;
  }
}

/** Notes where each value of a tuple starts, and returns its end. */
function locateValues(input: Buffer, at: number, end: number, starts: Int32Array, count: number): number {
  if (at + 2 > end || ((input[at]! << 8) | input[at + 1]!) !== count)
    throw undecodable("a row that does not fit its table");
  at += 2;
  for (let index = 0; index < count; index++) {
    starts[index] = at;
    const kind = input[at++];
    if (kind === TEXT) at += 4 + uint32At(input, at);
    else if (kind !== NULL && kind !== UNCHANGED) at = Infinity;
    if (at > end) throw undecodable("a row that is damaged or cut short");
  }
  return at;
}

export function uint32At(input: Buffer, at: number): number {
  return ((input[at]! << 24) | (input[at + 1]! << 16) | (input[at + 2]! << 8) | input[at + 3]!) >>> 0;
}
