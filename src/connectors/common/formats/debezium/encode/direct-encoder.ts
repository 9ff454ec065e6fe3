// This is needed for speed. Strings for each value and record cost several times the CPU time of writing their bytes.

import { isUtf8 } from "node:buffer";
import type { Change } from "../../../../../domain/change.ts";
import { formatPosition, MOMENT_LENGTH, type Moment, POSITION_LENGTH } from "../../../../../domain/position.ts";
import type { DirectSender } from "../../../../../domain/record.ts";
import { splitFields } from "../../../../../domain/row.ts";
import { recordId } from "../../../records/record-id.ts";
import type { RowCursor } from "../../../records/row-cursor.ts";
import { OPS } from "../vocabulary.ts";
import { ByteText, type ShortText, shortText } from "./byte-text.ts";
import { FieldBounds } from "./field-bounds.ts";
import type { RecordLayout } from "./layout.ts";
import { mayHoldLookalike } from "./row-format.ts";
import { edgeMarker } from "./snapshot-marker.ts";

/** For longer rows, Node's own functions on strings are quicker than a loop over bytes. */
const MAX_ROW_BYTES = 16 * 1024;
/** Half of those of a position's ordinal. */
const HALF_DIGITS = (POSITION_LENGTH - MOMENT_LENGTH) / 2;
/** So many rows of one change take less than the millisecond that a record's time tells. */
const ROWS_PER_CLOCK_READ = 64;
const HEX_DIGITS = Buffer.from("0123456789abcdef");
const [OPEN, CLOSE, NULL] = [shortText("{"), shortText("}"), shortText("null")];
const [AFTER, TOMBSTONE_SUFFIX] = [shortText('},"after":'), shortText("-t")];

// A record is written and handed over within one call, so all tables share this memory.
const [id, key, value] = [new ByteText(), new ByteText(), new ByteText()];
const [oldFields, newFields] = [new FieldBounds(), new FieldBounds()];

/** Writes the same records as `RecordEncoder`, as bytes, for the usual changes: those that need no further headers. */
export class DirectEncoder {
  readonly #idStart: ShortText;
  readonly #fixed: Readonly<Record<"keyStart" | "keyEnd" | "withBefore" | "withoutBefore", Buffer>>;
  readonly #flat: Readonly<Record<"start" | "present" | "deleted", Buffer>> | null;
  /** A change of many rows is looked at only once. */
  #usual: Change<unknown> | null = null;
  #moment: Moment | null = null;
  #isTimeOld = true;
  readonly #position = new ByteText();
  readonly #sourceAtMoment = new ByteText();
  readonly #end = { time: 0, op: "", text: new ByteText() };

  constructor(
    private readonly layout: RecordLayout,
    private readonly sender: DirectSender,
  ) {
    this.#idStart = shortText(`${layout.origin.instance}-`);
    this.#fixed = {
      keyStart: Buffer.from(layout.aroundKey[0]),
      keyEnd: Buffer.from(layout.aroundKey[1]),
      withBefore: Buffer.from(layout.withBefore),
      withoutBefore: Buffer.from(layout.withoutBefore),
    };
    const { flat } = layout;
    this.#flat = flat && {
      start: Buffer.from(flat.start),
      present: Buffer.from(flat.present),
      deleted: Buffer.from(flat.deleted),
    };
  }

  /** Returns the size of the record's value, or 0 if nothing was sent. */
  trySend(row: RowCursor): number {
    const { change } = row;
    if (row.end - row.start > MAX_ROW_BYTES || edgeMarker(change, row.ordinal)) return 0;
    const isNext = change !== this.#usual;
    if (isNext && !isUsual(change)) return 0;
    // The row that would have read the clock may be one of those that go another way.
    this.#isTimeOld ||= isNext || row.index % ROWS_PER_CLOCK_READ === 0;
    this.#usual = row.index + 1 < change.count ? change : null;
    const before = change.before && oldFields.read(change.before, 0, change.before.length - 1);
    const after = change.after && newFields.read(change.after, row.start, row.end);
    if (this.#needsHeaders(row, before, after)) return 0;
    if (change.moment !== this.#moment) this.#setMoment(change.moment);
    const position = this.#positionOf(row.ordinal);
    this.#writeId(row, position);
    const ending = this.#ending(after ? OPS[change.operation] : "d");
    this.#writeValue(before, after, position, ending);
    const { table, hasTombstones, hasKeys } = this.layout;
    const keyBytes = hasKeys ? this.#writeKey(after ?? before!) : null;
    if (!this.sender.trySend(table, id.view(), position, keyBytes, value.view())) return 0;
    // A tombstone is smaller than its delete, so it is taken too.
    if (!after && hasTombstones)
      this.sender.trySend(table, id.addShort(TOMBSTONE_SUFFIX).view(), position, keyBytes, null);
    return value.length;
  }

  #needsHeaders({ change, start, end }: RowCursor, before: FieldBounds | null, after: FieldBounds | null): boolean {
    const { layout } = this;
    if ((before && layout.row.losesAny(before)) || (after && layout.row.losesAny(after))) return true;
    if (before && after && !layout.key.every((column) => before.hasSame(column, after))) return true;
    if (layout.marksUpdate(change.operation)) return true;
    return after !== null && layout.mayBeUpdate(change.operation) && mayHoldLookalike(after.bytes, start, end);
  }

  #setMoment(moment: Moment): void {
    this.#moment = moment;
    this.#position.clear().addText(formatPosition(moment, 0));
    this.#sourceAtMoment.clear().addText(this.layout.sourceAt(moment));
  }

  #positionOf(ordinal: number): Buffer {
    const position = this.#position.view();
    // An ordinal has more bits than a shift takes.
    const high = Math.floor(ordinal / 16 ** HALF_DIGITS);
    writeHex(position, position.length - HALF_DIGITS, high);
    writeHex(position, position.length, ordinal - high * 16 ** HALF_DIGITS);
    return position;
  }

  #writeId(row: RowCursor, position: Buffer): void {
    const { change, ordinal } = row;
    if (!change.moment.atCut) return void id.clear().addShort(this.#idStart).add(position);
    const { origin, table } = this.layout;
    const place = { position: position.toString("latin1"), ordinal, row: contentOf(row) };
    id.clear().addText(recordId(origin.instance, table, change, place));
  }

  #writeKey(fields: FieldBounds): Buffer {
    this.layout.keyRow.write(key.clear().add(this.#fixed.keyStart), fields, true);
    return key.add(this.#fixed.keyEnd).view();
  }

  #writeValue(before: FieldBounds | null, after: FieldBounds | null, position: Buffer, ending: Buffer): void {
    const { row } = this.layout;
    const flat = this.#flat;
    if (flat) {
      row.write(value.clear().add(flat.start), after ?? before!, after !== null);
      return void value.add(after ? flat.present : flat.deleted);
    }
    value.clear().add(before ? this.#fixed.withBefore : this.#fixed.withoutBefore);
    if (before) row.write(value, before, false).addShort(AFTER);
    if (after) row.write(value.addShort(OPEN), after, true).addShort(CLOSE);
    else value.addShort(NULL);
    value.add(this.#sourceAtMoment.view()).add(position).add(ending);
  }

  #ending(op: string): Buffer {
    const end = this.#end;
    const now = this.#isTimeOld ? Date.now() : end.time;
    this.#isTimeOld = false;
    if (now !== end.time || op !== end.op) end.text.clear().addText(this.layout.ending(op, now));
    end.time = now;
    end.op = op;
    return end.text.view();
  }
}

function writeHex(bytes: Buffer, end: number, value: number): void {
  for (let at = end - 1; at >= end - HALF_DIGITS; at--, value >>= 4) bytes[at] = HEX_DIGITS[value & 15]!;
}

function isUsual({ before, after, partial, derived, replayed }: Change<unknown>): boolean {
  if (derived || replayed || (before && partial) || !(before ?? after)) return false;
  return (!before || (before.length <= MAX_ROW_BYTES && isUtf8(before))) && (!after || isUtf8(after));
}

function contentOf(row: RowCursor): string {
  return row.line() ?? String(splitFields(row.change.before!));
}
