import { ABSENT_FIELD, decodeValue, NULL_FIELD } from "../../../../../domain/row.ts";
import type { Shape } from "../../../../../domain/table.ts";
import { parseType } from "../../../../../values/type.ts";
import { PLACEHOLDER, PLACEHOLDER_BYTES as BYTES, PLACEHOLDER_UUID } from "../vocabulary.ts";
import { type FieldSchema, type Encoding, encodingOf } from "./encodings.ts";
import { mysqlEncoding } from "./mysql-types.ts";

interface Member {
  readonly index: number;
  readonly name: string;
  /** `"name":`, after a comma unless it is the first. */
  readonly label: string;
  readonly encoding: Encoding;
}

/** Matches Postgres's text of each real value that a reader would mistake for the placeholder. */
const LOOKALIKE = new RegExp(
  [PLACEHOLDER, PLACEHOLDER_UUID, BYTES.toString("hex"), BYTES.toString("base64"), [...BYTES].join(", ?")].join("|"),
);
const MAX_LOOKALIKE_LENGTH = 200;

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
      return { index, name: column.name, label, encoding };
    });
    this.#lossy = this.#members.filter(({ encoding }) => encoding.loses);
  }

  /**
   * In a new row, an absent value is unchanged, and is written as the placeholder. In an old row it is written as null.
   */
  members(fields: readonly string[], isNew: boolean): string {
    let json = "";
    for (const { index, label, encoding } of this.#members) {
      const field = fields[index]!;
      if (field === NULL_FIELD) json += `${label}null`;
      else if (field === ABSENT_FIELD) json += label + (isNew ? encoding.unavailable : "null");
      else json += label + encoding.json(decodeValue(field)!);
    }
    return json;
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

function isLookalike(text: string): boolean {
  return text.length >= PLACEHOLDER.length && text.length <= MAX_LOOKALIKE_LENGTH && LOOKALIKE.test(text);
}
