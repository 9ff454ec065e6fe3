import type { Change } from "../../../../../domain/change.ts";
import { formatMoment, formatOrdinal, type Moment } from "../../../../../domain/position.ts";
import type { ChangeRecord } from "../../../../../domain/record.ts";
import { ABSENT_FIELD, splitFields, splitLine } from "../../../../../domain/row.ts";
import { recordId } from "../../../records/record-id.ts";
import type { RowCursor } from "../../../records/row-cursor.ts";
import { Header, OPS } from "../vocabulary.ts";
import type { RecordLayout } from "./layout.ts";
import { edgeMarker } from "./snapshot-marker.ts";

type Fields = readonly string[];
type Headers = ChangeRecord["headers"];

/** Turns any change to one shape of a table into Debezium's records. */
export class RecordEncoder {
  #end = { time: 0, op: "", text: "" };
  #moment: Moment | null = null;
  #momentText = "";
  #sourceAtMoment = "";

  constructor(private readonly layout: RecordLayout) {}

  /** The records of one row. `part` is appended to their position. */
  encode(row: RowCursor, part = ""): ChangeRecord[] {
    const { change, ordinal } = row;
    if (change.replayed) return this.#records(change, ordinal, "", row.line()).map(markReplayed);
    return this.#records(change, ordinal, part, row.line());
  }

  #records(change: Change<unknown>, ordinal: number, part: string, line: string | null): ChangeRecord[] {
    const { operation, moment } = change;
    if (moment !== this.#moment) this.#setMoment(moment);
    const position = this.#momentText + formatOrdinal(ordinal) + part;
    const before = change.before && splitFields(change.before);
    const id = recordId(this.layout.origin.instance, this.layout.table, change, {
      position,
      ordinal,
      row: line ?? String(before),
    });
    let after = line === null ? null : splitLine(line);
    if (after && before && change.partial)
      after = after.map((field, column) => (field === ABSENT_FIELD ? before[column]! : field));

    if (!after) return this.#removal(id, position, before, null);
    const key = this.#keyOf(after);
    if (!before || this.layout.key.every((column) => before[column] === after[column])) {
      const value = this.#value(OPS[operation], position, before, after, edgeMarker(change, ordinal));
      const exact = this.#exact(before, after, this.layout.mayBeUpdate(operation));
      const headers = this.layout.marksUpdate(operation) ? { ...exact, [Header.op]: OPS.update } : exact;
      return [this.#record(id, position, key, value, headers)];
    }

    // A new key may belong to another partition, so the row is deleted under the old key and inserted again.
    const oldKey = this.#keyOf(before);
    const headers = { ...this.#exact(null, after, true), ...(oldKey !== null && { [Header.oldKey]: oldKey }) };
    return [
      ...this.#removal(`${id}-d`, position, before, key),
      this.#record(id, position, key, this.#value("c", position, null, after), headers),
    ];
  }

  /** The records of a delete, or of a truncate if there is no old row. */
  #removal(id: string, position: string, before: Fields | null, newKey: string | null): ChangeRecord[] {
    const value = this.#value(before ? "d" : "t", position, before, null);
    if (!before) return [{ ...this.#record(id, position, null, value, null), truncates: true }];
    const key = this.#keyOf(before);
    const moved = newKey === null ? null : { [Header.newKey]: newKey };
    const exact = this.#exact(before, null, false);
    const deletion = this.#record(id, position, key, value, exact ? { ...exact, ...moved } : moved);
    return this.layout.hasTombstones ? [deletion, this.#record(`${id}-t`, position, key, null, moved)] : [deletion];
  }

  #record(id: string, position: string, key: string | null, value: string | null, headers: Headers): ChangeRecord {
    return { id, table: this.layout.table, position, key, value, truncates: false, headers };
  }

  #keyOf(fields: Fields): string | null {
    const { hasKeys, aroundKey, keyRow } = this.layout;
    return hasKeys ? aroundKey[0] + keyRow.members(fields, true) + aroundKey[1] : null;
  }

  #setMoment(moment: Moment): void {
    this.#moment = moment;
    this.#momentText = formatMoment(moment);
    this.#sourceAtMoment = this.layout.sourceAt(moment);
  }

  #value(op: string, position: string, before: Fields | null, after: Fields | null, edge?: string | null): string {
    const { row, flat, withBefore, withoutBefore } = this.layout;
    if (flat) return flat.start + row.members(after ?? before!, after !== null) + (after ? flat.present : flat.deleted);
    const start = before ? `${withBefore}${row.members(before, false)}},"after":` : withoutBefore;
    const now = after ? `{${row.members(after, true)}}` : "null";
    const source = edge ? this.layout.sourceAt(this.#moment!, edge) : this.#sourceAtMoment;
    return start + now + source + position + this.#ending(op);
  }

  #ending(op: string): string {
    const now = Date.now();
    if (now !== this.#end.time || op !== this.#end.op) this.#end = { time: now, op, text: this.layout.ending(op, now) };
    return this.#end.text;
  }

  #exact(before: Fields | null, after: Fields | null, isUpdate: boolean): Headers {
    const { row } = this.layout;
    const [old, now] = [before && row.exact(before, false), after && row.exact(after, isUpdate)];
    return old || now ? { [Header.exact]: `{"before":${old},"after":${now}}` } : null;
  }
}

function markReplayed(record: ChangeRecord): ChangeRecord {
  return { ...record, headers: { ...record.headers, [Header.replayed]: "true" } };
}
