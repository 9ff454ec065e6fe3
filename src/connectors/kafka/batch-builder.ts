// This is needed for speed. The library allocates a buffer for every field of every record. With it, producing a
// typical change takes about three times the CPU time.
import { BATCH_VERSION, BatchField, checksumOf } from "./batch-format.ts";
import type { Library } from "./library.ts";

/** A string is sent as UTF-8. A Buffer is cheaper for a value that many records repeat. */
export type Bytes = string | Buffer;
export type Headers = readonly (readonly [name: Bytes, value: Bytes])[];
/** A record's headers, or their bytes from `encodeHeaders`. */
export type AnyHeaders = Headers | Uint8Array;

export interface ProducerId {
  readonly producerId: bigint;
  readonly producerEpoch: number;
}

/** The most bytes that a record's length, attributes, time and offset take together. */
const MAX_RECORD_OVERHEAD = 12;
/** One UTF-16 code unit takes at most this many bytes in UTF-8. */
const MAX_BYTES_PER_UNIT = 3;
const INITIAL_BUFFER_BYTES = 4096;
/** A batch is closed at this size, unless it has only one record. */
export const FULL_BATCH_BYTES = 1_000_000;

/** The size of a record's key, value and headers as they are written. */
export function contentBytes(key: Bytes | null, value: Bytes | null, headers: AnyHeaders): number {
  if (headers instanceof Uint8Array) return fieldBytes(key) + fieldBytes(value) + headers.length;
  let bytes = fieldBytes(key) + fieldBytes(value) + varintBytes(headers.length);
  for (const header of headers) bytes += fieldBytes(header[0]) + fieldBytes(header[1]);
  return bytes;
}

/** An upper bound on `contentBytes` that is far cheaper to compute. */
export function maxContentBytes(key: Bytes | null, value: Bytes | null, headers: Headers): number {
  return MAX_BYTES_PER_UNIT * asciiContentBytes(key, value, headers);
}

/** For headers that many records repeat. `valueEnds` tells where each value ends, so that it can be replaced in place. */
export function encodeHeaders(headers: Headers): { bytes: Buffer; valueEnds: number[] } {
  const batch = new BatchBuilder();
  const content = contentBytes(null, null, headers);
  batch.add(null, null, headers, content);
  const bytes = batch.buffer.subarray(batch.end - (content - 2 * fieldBytes(null)), batch.end);
  let end = varintBytes(headers.length);
  return { bytes, valueEnds: headers.map(([name, value]) => (end += fieldBytes(name) + fieldBytes(value))) };
}

/** Writes records straight into the bytes of one batch. */
export class BatchBuilder {
  count = 0;
  end: number = BatchField.records;
  /** Whether the record being added is all ASCII. Its strings are then copied without measuring or encoding. */
  private isAscii = false;
  private readonly time = BigInt(Date.now());

  /** The batch is written into `buffer`, which is replaced by a larger one when it is full. */
  constructor(public buffer: Buffer = Buffer.allocUnsafe(INITIAL_BUFFER_BYTES)) {}

  /** An upper bound on the batch's size after adding a record whose `contentBytes` is `content`. */
  sizeWith(content: number): number {
    return this.end + MAX_RECORD_OVERHEAD + content;
  }

  /** `content` is the record's `contentBytes`. */
  add(key: Bytes | null, value: Bytes | null, headers: AnyHeaders, content: number): void {
    const needed = this.sizeWith(content);
    if (needed > this.buffer.length) {
      const larger = Buffer.allocUnsafe(Math.max(needed, Math.min(4 * this.end, FULL_BATCH_BYTES)));
      this.buffer.copy(larger, 0, 0, this.end);
      this.buffer = larger;
    }
    const isEncoded = headers instanceof Uint8Array;
    this.isAscii = !isEncoded && content === asciiContentBytes(key, value, headers);
    this.writeVarint(2 + varintBytes(this.count) + content);
    // The record has no attributes, and its time is that of the batch.
    this.buffer[this.end++] = 0;
    this.buffer[this.end++] = 0;
    this.writeVarint(this.count++);
    this.writeField(key);
    this.writeField(value);
    if (isEncoded) return this.writeBytes(headers);
    this.writeVarint(headers.length);
    for (const header of headers) {
      this.writeField(header[0]);
      this.writeField(header[1]);
    }
  }

  /** Writes the batch's header, and returns the bytes to send. */
  finish(library: Library, { producerId, producerEpoch }: ProducerId, sequence: number, snappy: boolean): Buffer {
    const attributes = snappy ? this.compress(library) : 0;
    const bytes = this.buffer.subarray(0, this.end).fill(0, 0, BatchField.records);
    bytes.writeInt32BE(this.end - BatchField.leaderEpoch, BatchField.length);
    bytes.writeInt32BE(-1, BatchField.leaderEpoch);
    bytes[BatchField.version] = BATCH_VERSION;
    bytes.writeInt16BE(attributes, BatchField.attributes);
    bytes.writeInt32BE(this.count - 1, BatchField.lastOffsetDelta);
    bytes.writeBigInt64BE(this.time, BatchField.firstTime);
    bytes.writeBigInt64BE(this.time, BatchField.maxTime);
    bytes.writeBigInt64BE(producerId, BatchField.producerId);
    bytes.writeInt16BE(producerEpoch, BatchField.producerEpoch);
    bytes.writeInt32BE(sequence, BatchField.sequence);
    bytes.writeInt32BE(this.count, BatchField.count);
    bytes.writeUInt32BE(checksumOf(library, bytes), BatchField.checksum);
    return bytes;
  }

  /** Returns the batch's attributes. Records that would not shrink stay as they are, so that the batch still fits. */
  private compress({ compressionsAlgorithms: { snappy } }: Library): number {
    const compressed = snappy.compressSync(this.buffer.subarray(BatchField.records, this.end));
    if (BatchField.records + compressed.length >= this.end) return 0;
    this.end = BatchField.records + compressed.copy(this.buffer, BatchField.records);
    return snappy.bitmask;
  }

  private writeField(content: Bytes | null) {
    if (content === null) return this.writeVarint(-1);
    if (typeof content === "string") {
      this.writeVarint(this.isAscii ? content.length : Buffer.byteLength(content));
      this.end += this.buffer.write(content, this.end, this.isAscii ? "latin1" : "utf8");
    } else {
      this.writeVarint(content.length);
      this.writeBytes(content);
    }
  }

  private writeBytes(bytes: Uint8Array) {
    this.buffer.set(bytes, this.end);
    this.end += bytes.length;
  }

  /** Writes a zigzag varint, as in Protocol Buffers. */
  private writeVarint(value: number) {
    let rest = ((value << 1) ^ (value >> 31)) >>> 0;
    for (; rest > 0x7f; rest >>>= 7) this.buffer[this.end++] = (rest & 0x7f) | 0x80;
    this.buffer[this.end++] = rest;
  }
}

function fieldBytes(content: Bytes | null): number {
  if (content === null) return 1;
  const length = typeof content === "string" ? Buffer.byteLength(content) : content.length;
  return varintBytes(length) + length;
}

/** What `contentBytes` would be if all text were ASCII. */
function asciiContentBytes(key: Bytes | null, value: Bytes | null, headers: Headers): number {
  let bytes = asciiFieldBytes(key) + asciiFieldBytes(value) + varintBytes(headers.length);
  for (const header of headers) bytes += asciiFieldBytes(header[0]) + asciiFieldBytes(header[1]);
  return bytes;
}

function asciiFieldBytes(content: Bytes | null): number {
  return content === null ? 1 : varintBytes(content.length) + content.length;
}

function varintBytes(value: number): number {
  return ((39 - Math.clz32(value)) / 7) | 0;
}
