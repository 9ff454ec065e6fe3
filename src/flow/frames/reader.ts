import { crc32 } from "node:zlib";
import type { Change, CopyBound, Operation } from "../../domain/change.ts";
import { FlowError } from "../../domain/errors.ts";
import type { Moment } from "../../domain/position.ts";
import { UNFIT_MARK } from "../../domain/row.ts";
import type { Shape } from "../../domain/table.ts";
import { binaryToText } from "../../values/binary.ts";
import {
  BINARY,
  BINARY_VERSION,
  type CascadeGraph,
  CODE_MASK,
  CODES,
  CUT,
  type FrameHeader,
  isChange,
  MAGIC,
  MOMENT_BYTES,
  PARTIAL,
  PREFIX_BYTES,
  PRESENCE_UNKNOWN,
  type Step,
  STEP_BYTES,
  type TableStep,
  TEXT_VERSION,
  TRANSACTION,
  type UnreadableStep,
} from "./format.ts";

export interface Frame {
  readonly header: FrameHeader;
  readonly shapes: readonly Shape[];
  readonly entries: Buffer;
}

const OPERATIONS = Object.keys(CODES) as (keyof typeof CODES)[];
const MAX_KNOWN_SHAPES = 20_000;

/** Opens frames. Equal shapes come back as one object, so that what is worked out for a shape can be kept. */
export class FrameReader {
  readonly #shapes = new Map<string, Shape>();

  open(bytes: Buffer): Frame {
    if (bytes.length < PREFIX_BYTES || bytes.readUInt16LE(0) !== MAGIC) throw damaged();
    const version = bytes.readUInt16LE(2);
    if (version !== TEXT_VERSION && version !== BINARY_VERSION) {
      const message = `a frame has format ${version}, which this build cannot read.`;
      throw new FlowError("queue.frame-version", message, "Upgrade SyncFlow.");
    }
    if (bytes.readUInt32LE(4) !== crc32(bytes.subarray(8))) throw damaged();
    const textEnd = PREFIX_BYTES + bytes.readUInt32LE(8);
    const [header = "", ...shapes] = bytes.toString("utf8", PREFIX_BYTES, textEnd).split("\n");
    return {
      header: JSON.parse(header) as FrameHeader,
      shapes: shapes.map((text) => this.#shape(text)),
      entries: bytes.subarray(textEnd),
    };
  }

  #shape(text: string): Shape {
    let shape = this.#shapes.get(text);
    if (!shape) {
      if (this.#shapes.size >= MAX_KNOWN_SHAPES) this.#shapes.clear();
      this.#shapes.set(text, (shape = JSON.parse(text) as Shape));
    }
    return shape;
  }
}

/** All rows are text. Those that were sent as text point into the frame. */
export function readSteps(frame: Frame): Step[] {
  return readStepsAsSent(frame).map((step) => (isChange(step) ? asText(step, step.table) : step));
}

export function asText<Table>(change: Change<Table>, shape: Shape): Change<Table> {
  return change.binary ? { ...change, binary: undefined, after: binaryToText(shape, change.binary) } : change;
}

/** The first so many steps. Copied rows may be in binary form. */
export function readStepsAsSent({ header, shapes, entries }: Frame, most = Infinity): Step[] {
  const steps: Step[] = [];
  const view = new DataView(entries.buffer, entries.byteOffset, entries.length);
  let markedUnfit: boolean | undefined;
  let moment: Moment | null = null;
  for (let at = 0; at < entries.length && steps.length < most;) {
    const flags = view.getUint8(at);
    const code = flags & CODE_MASK;
    const isMoment = code === TRANSACTION || code === CUT;
    if (at + (isMoment ? MOMENT_BYTES : STEP_BYTES) > entries.length) throw damaged();
    if (isMoment) {
      moment = {
        generation: header.generation,
        high: view.getUint32(at + 1, true),
        low: view.getUint32(at + 5, true),
        atCut: code === CUT,
        committedAt: view.getFloat64(at + 9, true),
      };
      at += MOMENT_BYTES;
      continue;
    }
    const table = shapes[view.getUint16(at + 1, true)];
    const operation = OPERATIONS[code];
    const start = at + STEP_BYTES;
    const middle = start + view.getUint32(at + 15, true);
    const end = middle + view.getUint32(at + 19, true);
    if (!table || !operation || end > entries.length) throw damaged();
    const ordinalOrTime = view.getFloat64(at + 3, true);
    const before = middle > start ? entries.subarray(start, middle) : null;
    const after = end > middle ? entries.subarray(middle, end) : null;
    if (operation === "reject") {
      steps.push({ operation, table, at: ordinalOrTime, entry: JSON.parse(String(after)) as UnreadableStep["entry"] });
    } else if (code > CODES.truncate && operation !== "cascade") {
      const bound = after && { bound: JSON.parse(String(after)) as CopyBound };
      steps.push({ operation: operation as TableStep["operation"], table, at: ordinalOrTime, ...bound });
    } else if (!moment) {
      throw damaged();
    } else if (operation === "cascade") {
      const graph = table as unknown as CascadeGraph;
      const { shape } = graph.links[0]!;
      const origin = { moment, ordinal: ordinalOrTime };
      steps.push({ operation, table: shape, at: moment.committedAt, origin, graph, before: before!, after });
    } else {
      const isBinary = (flags & BINARY) !== 0;
      steps.push({
        table,
        operation: operation as Operation,
        moment,
        ordinal: ordinalOrTime,
        count: view.getUint32(at + 11, true),
        before,
        after: isBinary ? null : after,
        binary: isBinary ? after! : undefined,
        partial: (flags & PARTIAL) !== 0,
        presenceUnknown: (flags & PRESENCE_UNKNOWN) !== 0,
        markedUnfit: isBinary ? undefined : (markedUnfit ??= entries.includes(UNFIT_MARK)) || undefined,
        copy: code === CODES.snapshot ? header.copy : undefined,
      });
    }
    at = end;
  }
  return steps;
}

function damaged(): FlowError {
  return new FlowError(
    "queue.frame-damaged",
    "a frame came back from the queue damaged.",
    "The source still has the undelivered changes. If this repeats, check the broker's disk.",
  );
}
