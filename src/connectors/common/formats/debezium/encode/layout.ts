import type { Operation } from "../../../../../domain/change.ts";
import type { Moment } from "../../../../../domain/position.ts";
import type { RecordFormat } from "../../../../../domain/record.ts";
import type { Shape } from "../../../../../domain/table.ts";
import { recordColumns, recordKey, type RecordOrigin } from "../../../records/encoder.ts";
import { DELETED, TABLE_IDENTIFIER } from "../vocabulary.ts";
import { RowFormat } from "./row-format.ts";
import { envelopeSchema, flatSchema, keySchema } from "./schemas.ts";

/** All that the records of one shape of a table have in common. */
export class RecordLayout {
  readonly key: readonly number[];
  readonly hasKeys: boolean;
  readonly row: RowFormat;
  readonly keyRow: RowFormat;
  readonly aroundKey: readonly [string, string];
  /** A value begins with this if there is an old row, and otherwise with `withoutBefore`. */
  readonly withBefore: string;
  readonly withoutBefore: string;
  /** Set for flat records: what comes before a row's members, and after those of a present and of a deleted row. */
  readonly flat: Readonly<Record<"start" | "present" | "deleted", string>> | null;
  readonly hasTombstones: boolean;
  readonly #source: string;
  readonly #valueEnd: string;

  constructor(
    readonly table: Shape,
    readonly origin: RecordOrigin,
    readonly format: RecordFormat,
  ) {
    const { connector, database } = origin;
    const columns = recordColumns(table);
    this.key = recordKey(table).every((column) => columns.includes(column)) ? recordKey(table) : [];
    this.hasKeys = format.keys !== "none" && this.key.length > 0;
    this.row = new RowFormat(table, columns);
    this.keyRow = new RowFormat(table, this.key);
    const { schema, name } = table;
    const source = { version: "syncflow", connector, name: format.name, db: database ?? schema, schema, table: name };
    this.#source = JSON.stringify(source).slice(0, -1);

    const fullName = `${format.name}.${schema}.${name}`;
    const withTable = format.keys === "table-and-row";
    const keyEnd = withTable ? joined(`,"${TABLE_IDENTIFIER}":`, JSON.stringify(fullName), "}") : "}";
    const wrap = (schemaText: string, end: string): [string, string] =>
      format.schemas ? [joined('{"schema":', schemaText, ',"payload":{'), joined(end, "}")] : ["{", end];
    this.aroundKey = wrap(keySchema(fullName, this.keyRow.schemas(this.key), withTable), keyEnd);
    const [valueStart, valueEnd] = wrap(envelopeSchema(fullName, this.row.schemas(this.key), connector), "}");
    this.withBefore = joined(valueStart, '"before":{');
    this.withoutBefore = joined(valueStart, '"before":null,"after":');
    this.#valueEnd = valueEnd;

    const [start, end] = wrap(flatSchema(fullName, this.row.schemas(this.key)), "}");
    const flag = (deleted: boolean): string => joined(columns.length > 0 ? "," : "", `"${DELETED}":"${deleted}"`, end);
    this.flat = format.style === "flat" ? { start, present: flag(false), deleted: flag(true) } : null;
    this.hasTombstones = format.tombstones && !this.flat;
  }

  /** Whether a reader may take the record for an update. A flat insert looks like one. */
  mayBeUpdate(operation: Operation): boolean {
    return operation === "update" || (operation === "insert" && this.flat !== null);
  }

  /** Whether the record needs a header, lest a reader add it as a new row. */
  marksUpdate(operation: Operation): boolean {
    return operation === "update" && this.flat !== null && this.key.length === 0;
  }

  /** What comes between the new row and the position. */
  sourceAt({ atCut, committedAt }: Moment, snapshot = String(atCut)): string {
    const times = `"ts_ms":${Math.floor(committedAt / 1000)},"ts_us":${committedAt}`;
    return joined(`,"source":${this.#source},"snapshot":"${snapshot}",${times},"position":`, '"');
  }

  /** What follows the position. */
  ending(op: string, now: number): string {
    return joined(`"},"op":"${op}","ts_ms":${now}`, this.#valueEnd);
  }
}

/** V8 keeps the result of `+` as a tree, which it would walk again for each record that has it. `join` copies once. */
function joined(...parts: string[]): string {
  return parts.join("");
}
