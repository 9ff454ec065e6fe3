import { crc32 } from "node:zlib";
import type { CopyBound, Operation } from "../../domain/change.ts";
import type { HighWaterMark } from "../../domain/checkpoint.ts";
import { formatPosition } from "../../domain/position.ts";
import type { Shape } from "../../domain/table.ts";
import { RunCopier, viewOf } from "../../lib/word-copy.ts";
import {
  BINARY,
  BINARY_VERSION,
  type CascadeGraph,
  CODES,
  CUT,
  type FrameHeader,
  MAGIC,
  MOMENT_BYTES,
  PREFIX_BYTES,
  STEP_BYTES,
  type TableStep,
  TEXT_VERSION,
  TRANSACTION,
  type UnreadableStep,
} from "./format.ts";

const INITIAL_BYTES = 16 * 1024;
const KEPT_BYTES = 2 * 1024 * 1024;
/** Left free ahead of the entries, so that a large frame can be finished where it is. */
const HEAD_ROOM_BYTES = 64 * 1024;
const NO_BYTES = Buffer.alloc(0);

type ShapeOrGraph = Shape | CascadeGraph;

const shapeTexts = new WeakMap<ShapeOrGraph, string>();

/** Builds one frame after another. The current moment carries over to the next frame. */
export class FrameWriter {
  events = 0;
  size = 0;
  /** The length of the shapes' text, which `size` leaves out. */
  shapesLength = 0;
  #bytes = Buffer.allocUnsafeSlow(INITIAL_BYTES);
  #view = viewOf(this.#bytes);
  readonly #copier = new RunCopier();
  readonly #shapes = new Map<ShapeOrGraph, number>();
  readonly #moment = { code: TRANSACTION, high: 0, low: 0, committedAt: 0, written: false };
  #graphs: CascadeGraph[] = [];
  #alters: FrameHeader["alters"];
  /** Those of all the frame's steps. */
  #flags = 0;
  #momentAt = 0;
  #latestTime = 0;
  // The last step, while more rows can join it: consecutive inserts into one table share a step.
  #openStepAt = -1;
  #openStepCode = 0;
  #openStepShape: ShapeOrGraph | null = null;
  #nextOrdinal = 0;

  get tables(): number {
    return this.#shapes.size;
  }

  moment(atCut: boolean, high: number, low: number, committedAt: number): void {
    const moment = this.#moment;
    moment.code = atCut ? CUT : TRANSACTION;
    moment.high = high;
    moment.low = low;
    moment.committedAt = committedAt;
    moment.written = false;
    this.#openStepAt = -1;
  }

  /** The old row is `bytes` 0..beforeEnd, and the `count` new ones follow up to `afterEnd`. */
  change(
    shape: ShapeOrGraph,
    operation: Operation | "cascade",
    flags: number,
    ordinal: number,
    count: number,
    bytes: Buffer,
    beforeEnd: number,
    afterEnd: number,
  ): void {
    this.#reserve(MOMENT_BYTES + STEP_BYTES + afterEnd);
    if (!this.#moment.written) this.#writeMoment();
    const code = CODES[operation] | flags;
    this.#flags |= flags;
    const view = this.#view;
    const open = this.#openStepAt;
    if (open >= 0 && code === this.#openStepCode && shape === this.#openStepShape && ordinal === this.#nextOrdinal) {
      view.setUint32(open + 11, view.getUint32(open + 11, true) + count, true);
      view.setUint32(open + 19, view.getUint32(open + 19, true) + afterEnd, true);
    } else {
      const at = this.#writeStep(code, shape, ordinal, count, beforeEnd, afterEnd - beforeEnd);
      this.#openStepAt = operation === "insert" || operation === "snapshot" ? at : -1;
      this.#openStepCode = code;
      this.#openStepShape = shape;
    }
    this.#nextOrdinal = ordinal + count;
    this.#append(bytes, afterEnd);
    this.events += count;
  }

  truncate(shape: Shape, ordinal: number): void {
    this.change(shape, "truncate", 0, ordinal, 1, NO_BYTES, 0, 0);
  }

  cascade(graph: CascadeGraph, ordinal: number, before: Buffer, after: Buffer | null): void {
    const same = ({ links }: CascadeGraph): boolean =>
      links.length === graph.links.length &&
      graph.links.every(({ reference, shape }, at) => reference === links[at]!.reference && shape === links[at]!.shape);
    const written = this.#graphs.find(same) ?? graph;
    if (written === graph) this.#graphs.push(graph);
    const bytes = after ? Buffer.concat([before, after]) : before;
    this.change(written, "cascade", 0, ordinal, 1, bytes, before.length, bytes.length);
  }

  table(operation: TableStep["operation"], shape: Shape, bound?: CopyBound): void {
    if (operation === "define" || operation === "restore") this.#alters = true;
    this.#writeTableStep(CODES[operation], shape, bound);
  }

  reject(shape: Shape, entry: UnreadableStep["entry"]): void {
    this.#writeTableStep(CODES.reject, shape, entry);
  }

  /** The position that a change with this ordinal has in the current moment. */
  position(generation: number, ordinal: number): string {
    return formatPosition({ ...this.#moment, generation, atCut: this.#moment.code === CUT }, ordinal);
  }

  /** How far the changes have come with this frame. */
  highWaterMark(from: HighWaterMark, generation: number): HighWaterMark {
    if (this.events === 0) return from;
    const [view, at] = [this.#view, this.#momentAt];
    const [high, low] = [view.getUint32(at + 1, true), view.getUint32(at + 5, true)];
    const moment = { generation, high, low, atCut: view.getUint8(at) === CUT, committedAt: 0 };
    return { position: formatPosition(moment, this.#nextOrdinal - 1), time: Math.max(from.time, this.#latestTime) };
  }

  /** The frame is the caller's alone. */
  finish(header: FrameHeader): Buffer {
    const shapes = Array.from(this.#shapes.keys(), shapeText);
    const text = [JSON.stringify({ ...header, alters: this.#alters }), ...shapes].join("\n");
    const textBytes = Buffer.byteLength(text);
    const frame = this.#entriesAfter(PREFIX_BYTES + textBytes);
    frame.writeUInt16LE(MAGIC, 0);
    frame.writeUInt16LE(this.#flags & BINARY ? BINARY_VERSION : TEXT_VERSION, 2);
    frame.writeUInt32LE(textBytes, 8);
    frame.write(text, PREFIX_BYTES);
    frame.writeUInt32LE(crc32(frame.subarray(8)), 4);

    this.size = this.events = this.shapesLength = this.#flags = 0;
    this.#shapes.clear();
    this.#graphs = [];
    this.#alters = undefined;
    this.#moment.written = false;
    this.#openStepAt = -1;
    if (this.#bytes.length > KEPT_BYTES) this.#resize(INITIAL_BYTES);
    return frame;
  }

  /** The entries, behind so many free bytes. A buffer that is too large to keep is given away instead of copied. */
  #entriesAfter(headBytes: number): Buffer {
    const { buffer, byteOffset } = this.#bytes;
    if (headBytes <= byteOffset) return Buffer.from(buffer, byteOffset - headBytes, headBytes + this.size);
    const frame = Buffer.allocUnsafe(headBytes + this.size);
    this.#bytes.copy(frame, headBytes, 0, this.size);
    return frame;
  }

  #writeMoment(): void {
    const { code, high, low, committedAt } = this.#moment;
    const at = this.size;
    this.#view.setUint8(at, code);
    this.#view.setUint32(at + 1, high, true);
    this.#view.setUint32(at + 5, low, true);
    this.#view.setFloat64(at + 9, committedAt, true);
    this.size += MOMENT_BYTES;
    this.#momentAt = at;
    if (committedAt > this.#latestTime) this.#latestTime = committedAt;
    this.#moment.written = true;
  }

  #writeTableStep(code: number, shape: Shape, content: object | undefined): void {
    const bytes = content ? Buffer.from(JSON.stringify(content)) : NO_BYTES;
    this.#reserve(STEP_BYTES + bytes.length);
    this.#writeStep(code, shape, this.#moment.committedAt, 0, 0, bytes.length);
    this.#append(bytes, bytes.length);
    this.#openStepAt = -1;
  }

  #writeStep(code: number, shape: ShapeOrGraph, ordinal: number, count: number, before: number, after: number): number {
    let index = this.#shapes.get(shape);
    if (index === undefined) {
      this.#shapes.set(shape, (index = this.#shapes.size));
      this.shapesLength += shapeText(shape).length;
    }
    const at = this.size;
    const view = this.#view;
    view.setUint8(at, code);
    view.setUint16(at + 1, index, true);
    view.setFloat64(at + 3, ordinal, true);
    view.setUint32(at + 11, count, true);
    view.setUint32(at + 15, before, true);
    view.setUint32(at + 19, after, true);
    this.size += STEP_BYTES;
    return at;
  }

  #append(source: Buffer, length: number): void {
    this.#copier.copy(source, 0, length, this.#bytes, this.#view, this.size);
    this.size += length;
  }

  #reserve(length: number): void {
    if (this.size + length > this.#bytes.length) this.#resize(Math.max(this.size + length, 2 * this.#bytes.length));
  }

  #resize(length: number): void {
    const headRoom = length > KEPT_BYTES ? HEAD_ROOM_BYTES : 0;
    const bytes = Buffer.allocUnsafeSlow(headRoom + length).subarray(headRoom);
    this.#bytes.copy(bytes, 0, 0, this.size);
    this.#bytes = bytes;
    this.#view = viewOf(bytes);
  }
}

function shapeText(shape: ShapeOrGraph): string {
  let text = shapeTexts.get(shape);
  if (text === undefined) shapeTexts.set(shape, (text = JSON.stringify(shape)));
  return text;
}
