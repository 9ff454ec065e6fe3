import { FlowError } from "../../../../domain/errors.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import type { Shape } from "../../../../domain/table.ts";
import { type Json, type JsonObject, memberOf } from "../../../../values/json.ts";
import { parseType } from "../../../../values/type.ts";
import { readerOfType } from "../debezium/decode/by-type.ts";
import { isPlaceholder } from "../debezium/decode/placeholder.ts";
import type { Reader } from "../debezium/decode/readers.ts";
import { DELETED } from "../debezium/vocabulary.ts";
import { type AvroColumn, avroColumn } from "./columns.ts";
import { wholeEnvelope } from "./envelope.ts";
import { avroFullName, avroName, avroSchemaOf, type ConnectSchema } from "./from-connect.ts";
import { type FromJson, Unfit, wireConverter } from "./from-json.ts";
import { parseSchema } from "./schema.ts";
import { wireTypeOf } from "./wire.ts";

/** A value that Avro cannot hold as it is. */
export interface Loss {
  readonly side: "before" | "after";
  readonly column: string;
  /** Gives Postgres's text of the value. Call it only if the JSON is exact, as that of a long interval is not. */
  readonly text: () => string;
  /** False outside the key of an old row that has one. There it becomes null, as if it had not been logged. */
  readonly isNeeded: boolean;
}

const SIDES = ["before", "after"] as const;

/** Turns the JSON of one schema, which is a table's key, envelope or flattened row, into Avro. */
export class Transcoder {
  /** The Avro schema's full name, and its text. */
  readonly name: string;
  readonly text: string;
  readonly #isEnvelope: boolean;
  readonly #columns = new Map<string, AvroColumn & { readonly read: Reader }>();
  readonly #hasKey: boolean;
  readonly #toWire: FromJson;
  readonly #wire: ReturnType<typeof wireTypeOf>;

  constructor(
    private readonly table: Shape,
    json: ConnectSchema,
    textDecimals: boolean,
  ) {
    this.#isEnvelope = json.name!.endsWith(".Envelope");
    const adapt = (row: ConnectSchema) => this.#adapt(row, textDecimals);
    const isRow = ({ field }: ConnectSchema) => field === "before" || field === "after";
    // Only the key's columns are required.
    this.#hasKey = (this.#isEnvelope ? json.fields!.find(isRow)! : json).fields!.some(({ optional }) => !optional);
    const schema = this.#isEnvelope
      ? wholeEnvelope({ ...json, fields: json.fields!.map((part) => (isRow(part) ? adapt(part) : part)) })
      : adapt(json);
    this.name = avroFullName(json.name!);
    // The converter leaves null out of a whole key's or value's schema, since a tombstone has no bytes at all.
    this.text = JSON.stringify(avroSchemaOf({ ...schema, optional: false }));
    const type = parseSchema(JSON.parse(this.text));
    this.#toWire = wireConverter(type);
    this.#wire = wireTypeOf(type);
  }

  /**
   * Changes `payload`. `onLoss` is told of each value that is replaced, and may throw. Throws a rejection if nothing can
   * stand for a value.
   */
  write(payload: JsonObject, onLoss: (loss: Loss) => void): Buffer {
    if (this.#isEnvelope) for (const side of SIDES) this.#convert(payload.get(side), side, onLoss);
    else this.#convert(payload, payload.get(DELETED) === "true" ? "before" : "after", onLoss);
    try {
      return this.#wire.toBuffer(this.#toWire(payload));
    } catch (error) {
      if (!(error instanceof Unfit)) throw error;
      const column = error.path[this.#isEnvelope ? 1 : 0] ?? "";
      throw isPlaceholder(error.value) ? incompleteError(this.table, column) : unfitError(this.table, column);
    }
  }

  #convert(row: Json | undefined, side: Loss["side"], onLoss: (loss: Loss) => void) {
    if (!(row instanceof Map)) return;
    const isNeeded = side === "after" || !this.#hasKey;
    for (const [column, { convert, read }] of this.#columns) {
      const value = memberOf(row, column) ?? null;
      if (value === null) continue;
      let isLossy = false;
      const converted = convert(value, () => (isLossy = true));
      row.set(column, isLossy && !isNeeded ? null : converted);
      if (isLossy) onLoss({ side, column, text: () => read(value), isNeeded });
    }
  }

  #adapt(row: ConnectSchema, textDecimals: boolean): ConnectSchema {
    refuseEqualNames(this.table, row);
    const { columns, types } = this.table;
    const fields = row.fields!.map((field) => {
      const column = columns.find(({ name }) => name === field.field);
      if (!column) return field;
      const type = parseType(column.type, types);
      const adapted = avroColumn(field, type, textDecimals);
      if (adapted) this.#columns.set(column.name, { ...adapted, read: readerOfType(type, "source") });
      return adapted?.schema ?? field;
    });
    return { ...row, fields };
  }
}

function refuseEqualNames(table: Shape, row: ConnectSchema) {
  const names = new Map<string, string>();
  for (const { field = "" } of row.fields!) {
    const other = names.get(avroName(field));
    names.set(avroName(field), field);
    if (other === undefined) continue;
    const message = `the columns ${other} and ${field} of ${formatTableName(table)} would both be ${avroName(field)} in Avro, which allows only A to Z, digits and _.`;
    throw new FlowError(
      "destination.avro-names",
      message,
      "Rename one with `to` in a mapping, and start the pipeline.",
    );
  }
}

export function unfitError(table: Shape, column: string): FlowError {
  const message = `Avro cannot hold the value of ${column} in ${formatTableName(table)} in that column's type.`;
  const fix =
    "Cast the column to text in a mapping, or set `destination.decimals: string` for a decimal. Outside the key, `destination.unfit: replace` writes null or a flat array instead.";
  return new FlowError("destination.value-unfit", message, fix);
}

function incompleteError(table: Shape, column: string): FlowError {
  const message = `the log lacks the value of ${column} in ${formatTableName(table)}, and its Avro type has no placeholder.`;
  const fix =
    "Have whole old rows logged, as with REPLICA IDENTITY FULL. Then resync the table, and discard the dead letter.";
  return new FlowError("destination.row-incomplete", message, fix);
}
