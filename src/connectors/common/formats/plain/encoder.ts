import type { Change, CopyBound, Operation } from "../../../../domain/change.ts";
import { FlowError } from "../../../../domain/errors.ts";
import { formatPosition } from "../../../../domain/position.ts";
import type { ChangeRecord } from "../../../../domain/record.ts";
import { ABSENT_FIELD, decodeValue, NULL_FIELD, splitFields, splitLine } from "../../../../domain/row.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import type { Shape } from "../../../../domain/table.ts";
import { formatMicroseconds } from "../../../../values/time/rfc3339.ts";
import type { EncoderContext, TableEncoder } from "../../records/encoder.ts";
import { boundId, readingId, recordId } from "../../records/record-id.ts";
import type { RowCursor } from "../../records/row-cursor.ts";
import { Header } from "../debezium/vocabulary.ts";
import { plainValue, type ToJson } from "./values.ts";

type Fields = readonly string[];

/** What the records of one change, or of one end of a copy, have in common. */
interface Occasion {
  readonly position: string;
  /** In microseconds since 1970. */
  readonly time: number;
  readonly replayed?: true | undefined;
}

/** Writes whole rows, in values that a program can use as they are. */
export class PlainEncoder implements TableEncoder {
  readonly #name: string;
  readonly #members: readonly { readonly label: string; readonly json: ToJson }[];
  readonly #all: readonly number[];
  /** The columns that the log has no value for. A change that was captured for another format has NULL there. */
  readonly #unlogged: readonly number[];
  #time = { microseconds: NaN, text: "" };

  constructor(
    private readonly table: Shape,
    private readonly context: Pick<EncoderContext, "origin" | "format">,
  ) {
    const { columns } = table;
    this.#name = JSON.stringify(formatTableName(table));
    this.#members = columns.map((column) => ({
      label: `${JSON.stringify(column.name)}:`,
      json: plainValue(table, column),
    }));
    this.#all = [...columns.keys()];
    this.#unlogged = this.#all.filter((place) => columns[place]!.unlogged);
  }

  encode(row: RowCursor, part: string): ChangeRecord[] {
    const { change, ordinal } = row;
    const { moment, replayed } = change;
    const position = formatPosition(moment, ordinal) + part;
    const occasion = { position, time: moment.committedAt, replayed };
    const line = row.line();
    const before = change.before && this.#known(splitFields(change.before), change);
    const after = line === null ? null : this.#whole(splitLine(line), before, change);
    const place = { position, ordinal, row: line ?? String(before) };
    const id = (moment.atCut ? readingId : recordId)(this.context.origin.instance, this.table, change, place);

    if (!after) return before ? this.#deletion(id, occasion, before) : [this.#ofTable(id, "truncate", occasion)];
    if (!before || this.table.key.every((column) => before[column] === after[column]))
      return [this.#record(id, change.operation, occasion, before, after)];
    // A new key may belong to another partition, so the row is deleted under the old key and inserted again.
    return [...this.#deletion(`${id}-d`, occasion, before), this.#record(id, "insert", occasion, null, after)];
  }

  encodeBound(bound: CopyBound): ChangeRecord {
    const id = boundId(this.context.origin.instance, this.table, bound);
    return this.#ofTable(id, bound.operation, { position: bound.position, time: bound.at });
  }

  #known(fields: string[], { moment }: Change<unknown>): string[] {
    if (!moment.atCut)
      for (const place of this.#unlogged) if (fields[place] === NULL_FIELD) fields[place] = ABSENT_FIELD;
    return fields;
  }

  #whole(fields: string[], before: Fields | null, change: Change<unknown>): Fields {
    for (const [place, field] of this.#known(fields, change).entries()) {
      if (field !== ABSENT_FIELD) continue;
      fields[place] = before?.[place] ?? ABSENT_FIELD;
      if (fields[place] === ABSENT_FIELD) throw rowIncomplete(this.table, place);
    }
    return fields;
  }

  #deletion(id: string, occasion: Occasion, before: Fields): ChangeRecord[] {
    const deletion = this.#record(id, "delete", occasion, before, null);
    const hasTombstone = this.context.format.tombstones && deletion.key !== null;
    return hasTombstone ? [deletion, { ...deletion, id: `${id}-t`, value: null }] : [deletion];
  }

  #ofTable(id: string, operation: "truncate" | CopyBound["operation"], occasion: Occasion): ChangeRecord {
    return { ...this.#record(id, operation, occasion, null, null), toAll: true };
  }

  #record(
    id: string,
    operation: Operation | CopyBound["operation"],
    { position, time, replayed }: Occasion,
    before: Fields | null,
    after: Fields | null,
  ): ChangeRecord {
    const { table } = this;
    // A deferrable primary key is not `table.key`. Two rows may share it for a moment, and one would replace the other.
    const key = table.key.length > 0 ? this.#object(after ?? before, table.key) : null;
    const rows = `"key":${key},"before":${this.#object(before, this.#all)},"after":${this.#object(after, this.#all)}`;
    const place = `"position":"${position}","committedAt":"${this.#timeText(time)}"`;
    const value = `{"id":"${id}","table":${this.#name},"operation":"${operation}",${rows},${place}}`;
    const headers = replayed ? { [Header.replayed]: "true" } : null;
    return { id, table, position, key: key && this.#messageKey(key), value, truncates: false, headers };
  }

  #messageKey(key: string): string | null {
    const { keys } = this.context.format;
    return keys === "none" ? null : keys === "row" ? key : `{"table":${this.#name},"key":${key}}`;
  }

  /** It leaves out the values that are absent, which only an old row has. */
  #object(fields: Fields | null, places: readonly number[]): string | null {
    if (!fields) return null;
    let members = "";
    for (const place of places) {
      const field = fields[place]!;
      if (field === ABSENT_FIELD) continue;
      const { label, json } = this.#members[place]!;
      members += (members && ",") + label + (field === NULL_FIELD ? "null" : json(decodeValue(field)!));
    }
    return `{${members}}`;
  }

  #timeText(microseconds: number): string {
    if (microseconds !== this.#time.microseconds) this.#time = { microseconds, text: formatMicroseconds(microseconds) };
    return this.#time.text;
  }
}

function rowIncomplete(table: Shape, place: number): FlowError {
  return new FlowError(
    "destination.row-incomplete",
    `a change to ${formatTableName(table)} has no value for ${table.columns[place]!.name}, and a plain record must hold the whole row.`,
    "Have the table's origin log whole rows, as with REPLICA IDENTITY FULL. Then change the row there, or copy the table again.",
  );
}
