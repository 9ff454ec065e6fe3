import { ABSENT_FIELD, BACKSLASH, decodeValue, NULL_FIELD } from "../../../../../domain/row.ts";
import type { Shape } from "../../../../../domain/table.ts";
import { parseType } from "../../../../../values/type.ts";
import { PLACEHOLDER, PLACEHOLDER_BYTES as BYTES, PLACEHOLDER_UUID } from "../vocabulary.ts";
import { type ByteText, type ShortText, shortText } from "./byte-text.ts";
import { type FieldSchema, type Encoding, encodingOf } from "./encodings.ts";
import type { FieldBounds } from "./field-bounds.ts";
import { mysqlEncoding } from "./mysql-types.ts";
import { DECLINED, mostJsonBytes, type ValueWriter } from "./value-writers.ts";

interface Member {
  readonly index: number;
  readonly name: string;
  /** `"name":`, after a comma unless it is the first. */
  readonly label: string;
  readonly shortLabel: ShortText;
  readonly encoding: Encoding;
  readonly writer: ValueWriter | undefined;
}

/** Matches Postgres's text of each real value that a reader would mistake for the placeholder. */
const LOOKALIKE = new RegExp(
  [PLACEHOLDER, PLACEHOLDER_UUID, BYTES.toString("hex"), BYTES.toString("base64"), [...BYTES].join(", ?")].join("|"),
);
const MAX_LOOKALIKE_LENGTH = 200;
const NULL_LETTER = NULL_FIELD.charCodeAt(1);
const NULL = shortText("null");

/** Writes some columns of a shape as the members of a JSON object. Rows are given as their fields, still escaped. */
export class RowFormat {
  readonly #members: readonly Member[];
  readonly #lossy: readonly Member[];

  constructor(shape: Shape, indexes: readonly number[]) {
    this.#members = indexes.map((index, order) => {
      const column = shape.columns[index]!;
      const label = [order > 0 ? "," : "", JSON.stringify(column.name), ":"].join("");
      const type = parseType(column.type, shape.types);
      const encoding = column.native ? mysqlEncoding(encodingOf(type), type, column.native.type) : encodingOf(type);
      return {
        index,
        name: column.name,
        label,
        shortLabel: shortText(label),
        encoding,
        writer: encoding.json.writer,
      };
    });
    this.#lossy = this.#members.filter(({ encoding }) => encoding.loses);
  }

  /**
   * In a new row, an absent value is unchanged, and is written as the placeholder. In an old row it is written as null.
   */
  members(fields: readonly string[], isNew: boolean): string {
    let json = "";
    for (const { index, label, encoding } of this.#members) json += label + jsonOf(fields[index]!, encoding, isNew);
    return json;
  }

  /** Adds to `out` what `members` would return. */
  write(out: ByteText, fields: FieldBounds, isNew: boolean): ByteText {
    const row = fields.bytes;
    for (const { index, shortLabel, encoding, writer } of this.#members) {
      const start = fields.start(index);
      const end = fields.end(index);
      out.addShort(shortLabel).reserve(mostJsonBytes(end - start));
      const isMarked = row[start] === BACKSLASH;
      const length = writer && !isMarked ? writer(fields, start, end, out, out.length) : DECLINED;
      if (length !== DECLINED) out.length = length;
      else if (isMarked && end === start + 2 && row[start + 1] === NULL_LETTER) out.addShort(NULL);
      else out.addText(jsonOf(fields.text(index), encoding, isNew));
    }
    return out;
  }

  /** Whether the JSON loses part of a value. */
  losesAny(fields: FieldBounds): boolean {
    for (const { index, encoding } of this.#lossy) {
      const value = decodeValue(fields.text(index));
      if (typeof value === "string" && encoding.loses!(value)) return true;
    }
    return false;
  }

  /**
   * Returns a JSON object with Postgres's text of the values that `members` does not write exactly, or null if there
   * are none. If the row may be partial, they include any real value that looks like the placeholder.
   */
  exact(fields: readonly string[], mayBePartial: boolean): string | null {
    const hasLookalike = mayBePartial && fields.some(isLookalike);
    if (this.#lossy.length === 0 && !hasLookalike) return null;
    const lost = (hasLookalike ? this.#members : this.#lossy).flatMap(({ index, name, encoding }) => {
      const value = decodeValue(fields[index]!);
      return typeof value === "string" && (encoding.loses?.(value) || (hasLookalike && isLookalike(value)))
        ? [[name, value]]
        : [];
    });
    return lost.length > 0 ? JSON.stringify(Object.fromEntries(lost)) : null;
  }

  /** Members come in Kafka Connect's order, since a key's bytes choose its partition. */
  schemas(required: readonly number[]): FieldSchema[] {
    return this.#members.map(({ index, name: field, encoding: { schema } }) => {
      const { name, version, parameters, ...form } = schema;
      return { ...form, optional: !required.includes(index), name, version, parameters, field };
    });
  }
}

/** False if no value in these bytes of a row can be mistaken for the placeholder. */
export function mayHoldLookalike(row: Buffer, start: number, end: number): boolean {
  return end - start >= PLACEHOLDER.length && LOOKALIKE.test(row.toString("latin1", start, end));
}

function jsonOf(field: string, encoding: Encoding, isNew: boolean): string {
  if (field === NULL_FIELD) return "null";
  if (field === ABSENT_FIELD) return isNew ? encoding.unavailable : "null";
  return encoding.json(decodeValue(field)!);
}

function isLookalike(text: string): boolean {
  return text.length >= PLACEHOLDER.length && text.length <= MAX_LOOKALIKE_LENGTH && LOOKALIKE.test(text);
}
