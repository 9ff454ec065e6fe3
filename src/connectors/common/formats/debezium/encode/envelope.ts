import type { Change } from "../../../../../domain/change.ts";
import { formatMoment, formatOrdinal, type Moment } from "../../../../../domain/position.ts";
import type { ChangeRecord, RecordFormat } from "../../../../../domain/record.ts";
import { ABSENT_FIELD, NEWLINE, splitFields, splitLine } from "../../../../../domain/row.ts";
import type { Shape } from "../../../../../domain/table.ts";
import { Header, OPS, TABLE_IDENTIFIER } from "../vocabulary.ts";
import { recordId } from "./record-id.ts";
import { RowFormat } from "./row-format.ts";
import { envelopeSchema, keySchema } from "./schemas.ts";

/** Where a pipeline's records come from. */
export interface RecordOrigin {
  /** Keeps the ids of two pipelines apart. */
  readonly instance: string;
  /** As Debezium names its connectors: `postgresql`, `mysql`. */
  readonly connector: string;
  /** Null where a table's schema is its database. */
  readonly database: string | null;
}

type Fields = readonly string[];
type Headers = ChangeRecord["headers"];

/** The columns that a record is keyed by. A replica identity comes first, since a delete carries nothing else. */
export function recordKey({ key, primaryKey }: Shape): readonly number[] {
  return key.length > 0 ? key : primaryKey;
}

/** The indexes of the columns that a record has. */
export function recordColumns({ columns }: Shape): number[] {
  return [...columns.keys()].filter((column) => !columns[column]!.unlogged);
}

/**
 * Turns the changes to one shape of a table into Debezium's records. The parts that all records share are built once.
 */
export class RecordEncoder {
  readonly #key: readonly number[];
  readonly #row: RowFormat;
  readonly #keyRow: RowFormat;
  readonly #source: string;
  readonly #aroundKey: readonly [string, string];
  readonly #aroundValue: readonly [string, string];
  readonly #noBefore: string;
  #end = { time: 0, op: "", text: "" };
  #moment: Moment | null = null;
  #momentText = "";
  #sourceAtMoment = "";

  constructor(
    private readonly table: Shape,
    private readonly origin: RecordOrigin,
    private readonly format: RecordFormat,
  ) {
    const { connector, database } = origin;
    const columns = recordColumns(table);
    this.#key = recordKey(table).every((column) => columns.includes(column)) ? recordKey(table) : [];
    this.#row = new RowFormat(table, columns);
    this.#keyRow = new RowFormat(table, this.#key);
    const { schema, name } = table;
    const source = { version: "syncflow", connector, name: format.name, db: database ?? schema, schema, table: name };
    this.#source = JSON.stringify(source).slice(0, -1);

    const fullName = `${format.name}.${schema}.${name}`;
    const withTable = format.keys === "table-and-row";
    const keyEnd = withTable ? flat(`,"${TABLE_IDENTIFIER}":`, JSON.stringify(fullName), "}") : "}";
    const wrap = (schemaText: string, end: string): [string, string] =>
      format.schemas ? [flat('{"schema":', schemaText, ',"payload":{'), flat(end, "}")] : ["{", end];
    this.#aroundKey = wrap(keySchema(fullName, this.#keyRow.schemas(this.#key), withTable), keyEnd);
    this.#aroundValue = wrap(envelopeSchema(fullName, this.#row.schemas(this.#key), connector), "}");
    this.#noBefore = flat(this.#aroundValue[0], '"before":null,"after":');
  }

  /** Yields the records of each of the change's rows. `part` is appended to their position. */
  *encode(change: Change<unknown>, part = ""): Generator<ChangeRecord[], void, void> {
    const { after, ordinal } = change;
    if (change.replayed) {
      for (const records of this.encode({ ...change, replayed: undefined })) yield records.map(markReplayed);
      return;
    }
    if (!after) return yield this.#records(change, ordinal, part, null);
    // Each row is decoded by itself, because a slice of one long string would keep the whole string in memory.
    for (let start = 0, index = 0; start < after.length; index++) {
      const end = change.count === 1 ? after.length - 1 : after.indexOf(NEWLINE, start);
      yield this.#records(change, ordinal + index, part, after.toString("utf8", start, end));
      start = end + 1;
    }
  }

  #records(change: Change<unknown>, ordinal: number, part: string, line: string | null): ChangeRecord[] {
    const { operation, moment } = change;
    if (moment !== this.#moment) this.#setMoment(moment);
    const position = this.#momentText + formatOrdinal(ordinal) + part;
    const before = change.before && splitFields(change.before);
    const id = recordId(this.origin.instance, this.table, change, { position, ordinal, row: line ?? String(before) });
    let after = line === null ? null : splitLine(line);
    if (after && before && change.partial)
      after = after.map((field, column) => (field === ABSENT_FIELD ? before[column]! : field));

    if (!after) return this.#removal(id, position, before, null);
    const key = this.#keyOf(after);
    if (!before || this.#key.every((column) => before[column] === after[column])) {
      const value = this.#envelope(OPS[operation], position, before, after);
      return [this.#record(id, position, key, value, this.#exact(before, after, operation === "update"))];
    }

    // A new key may belong to another partition, so the row is deleted under the old key and inserted again.
    const oldKey = this.#keyOf(before);
    const headers = { ...this.#exact(null, after, true), ...(oldKey !== null && { [Header.oldKey]: oldKey }) };
    return [
      ...this.#removal(`${id}-d`, position, before, key),
      this.#record(id, position, key, this.#envelope("c", position, null, after), headers),
    ];
  }

  /** The records of a delete, or of a truncate if there is no old row. */
  #removal(id: string, position: string, before: Fields | null, newKey: string | null): ChangeRecord[] {
    const value = this.#envelope(before ? "d" : "t", position, before, null);
    if (!before) return [{ ...this.#record(id, position, null, value, null), truncates: true }];
    const key = this.#keyOf(before);
    const moved = newKey === null ? null : { [Header.newKey]: newKey };
    const exact = this.#exact(before, null, false);
    const deletion = this.#record(id, position, key, value, exact ? { ...exact, ...moved } : moved);
    return this.format.tombstones ? [deletion, this.#record(`${id}-t`, position, key, null, moved)] : [deletion];
  }

  #record(id: string, position: string, key: string | null, value: string | null, headers: Headers): ChangeRecord {
    return { id, table: this.table, position, key, value, truncates: false, headers };
  }

  #keyOf(fields: Fields): string | null {
    if (this.format.keys === "none" || this.#key.length === 0) return null;
    return this.#aroundKey[0] + this.#keyRow.members(fields, true) + this.#aroundKey[1];
  }

  #setMoment(moment: Moment): void {
    const { atCut, committedAt } = (this.#moment = moment);
    this.#momentText = formatMoment(moment);
    const times = `"ts_ms":${Math.floor(committedAt / 1000)},"ts_us":${committedAt}`;
    this.#sourceAtMoment = flat(`,"source":${this.#source},"snapshot":"${atCut}",${times},"position":`, '"');
  }

  #envelope(op: string, position: string, before: Fields | null, after: Fields | null): string {
    const start = before
      ? `${this.#aroundValue[0]}"before":{${this.#row.members(before, false)}},"after":`
      : this.#noBefore;
    const now = after ? `{${this.#row.members(after, true)}}` : "null";
    return start + now + this.#sourceAtMoment + position + this.#ending(op);
  }

  #ending(op: string): string {
    const now = Date.now();
    if (now !== this.#end.time || op !== this.#end.op)
      this.#end = { time: now, op, text: flat(`"},"op":"${op}","ts_ms":${now}`, this.#aroundValue[1]) };
    return this.#end.text;
  }

  #exact(before: Fields | null, after: Fields | null, isUpdate: boolean): Headers {
    const [old, now] = [before && this.#row.exact(before, false), after && this.#row.exact(after, isUpdate)];
    return old || now ? { [Header.exact]: `{"before":${old},"after":${now}}` } : null;
  }
}

/** V8 keeps the result of `+` as a tree, which it would walk again for each record that has it. `join` copies once. */
function flat(...parts: string[]): string {
  return parts.join("");
}

function markReplayed(record: ChangeRecord): ChangeRecord {
  return { ...record, headers: { ...record.headers, [Header.replayed]: "true" } };
}
