// Postgres's binary form of rows. A copy between two of its databases travels in it, since neither end then has to
// print or parse a value. Whatever must look into such rows gets them as the text that the source would have sent.

import { encodeValue } from "../domain/row.ts";
import type { Shape } from "../domain/table.ts";
import { type ArrayItem, formatArray } from "./array.ts";
import { formatFloat } from "./float.ts";
import { formatUuid } from "./text.ts";
import { MICROSECONDS_PER_DAY, POSTGRES_EPOCH } from "./time/calendar.ts";
import { formatClock, formatDate, formatTimestamp, pad } from "./time/format.ts";
import { type DataType, parseType } from "./type.ts";

/** Its text has one character for each byte of UTF-8, so that a value can be cut anywhere, and no byte is replaced. */
type Print = (value: Buffer) => string;

interface BinaryForm {
  /** The OID of the built-in type that has this form. */
  readonly oid: number;
  readonly print: Print;
  /** For a type whose values can be long: prints each piece of one after the first. */
  readonly printRest?: Print | undefined;
}

/** A row may be twice as long as the longest string, so it is printed in pieces. */
const PIECE_BYTES = 1024 * 1024;
const EPOCH_MICROSECONDS = BigInt(POSTGRES_EPOCH * MICROSECONDS_PER_DAY);
const NEGATIVE = 0x4000;
const NOT_FINITE: Readonly<Record<number, string>> = { 0xc000: "NaN", 0xd000: "Infinity", 0xf000: "-Infinity" };

const characters: Print = (value) => value.toString("latin1");
const hex: Print = (value) => value.toString("hex");

const FORMS: Partial<
  Record<DataType["kind"], readonly [oid: number, arrayOid: number | null, print: Print, printRest?: Print]>
> = {
  boolean: [16, 1000, (value) => (value[0] ? "t" : "f")],
  bytea: [17, 1001, (value) => `\\x${hex(value)}`, hex],
  bigint: [20, 1016, (value) => String(value.readBigInt64BE())],
  smallint: [21, 1005, (value) => String(value.readInt16BE())],
  integer: [23, 1007, (value) => String(value.readInt32BE())],
  text: [25, 1009, characters, characters],
  // An array names its elements' type by OID, and an enum has another at each end.
  enum: [25, null, characters],
  json: [114, 199, characters, characters],
  real: [700, 1021, (value) => formatFloat("real", value.readFloatBE())],
  "double precision": [701, 1022, (value) => formatFloat("double precision", value.readDoubleBE())],
  char: [1042, 1014, characters, characters],
  varchar: [1043, 1015, characters, characters],
  date: [1082, 1182, printDate],
  time: [1083, 1183, (value) => formatClock(value.readBigInt64BE(), 6)],
  timestamp: [1114, 1115, (value) => printTimestamp(value, "")],
  timestamptz: [1184, 1185, (value) => printTimestamp(value, "+00")],
  numeric: [1700, 1231, printNumeric],
  uuid: [2950, 2951, (value) => formatUuid(hex(value))],
  // The first byte is the form's version.
  jsonb: [3802, 3807, (value) => characters(value.subarray(1)), characters],
};

/** The form of each column. Null if the table's rows must travel as text. */
export function binaryFormsOf({ columns, types }: Pick<Shape, "columns" | "types">): BinaryForm[] | null {
  // A destination computes a generated column itself, so it could not take the rows whole.
  const forms = columns.flatMap(({ type, generated }) => (generated ? null : formOf(parseType(type, types))) ?? []);
  return forms.length > 0 && forms.length === columns.length ? forms : null;
}

/** Turns rows that are in binary form into the usual lines of text. */
export function binaryToText(shape: Pick<Shape, "columns" | "types">, rows: Buffer): Buffer {
  const forms = binaryFormsOf(shape)!;
  const pieces: Buffer[] = [];
  let text = "";
  const add = (more: string): void => {
    text += more;
    if (text.length < PIECE_BYTES) return;
    pieces.push(Buffer.from(text, "latin1"));
    text = "";
  };
  for (const values = new Values(rows, 0); values.at < rows.length;) {
    // Each row begins with the number of its values.
    values.at += 2;
    for (const [place, form] of forms.entries()) {
      printField(values.next(), form, add);
      add(place + 1 < forms.length ? "\t" : "\n");
    }
  }
  return Buffer.concat([...pieces, Buffer.from(text, "latin1")]);
}

function printField(value: Buffer | null, { print, printRest }: BinaryForm, add: (text: string) => void): void {
  if (!value || !printRest || value.length <= PIECE_BYTES) return add(encodeValue(value && print(value)));
  for (let at = 0; at < value.length; at += PIECE_BYTES)
    add(encodeValue((at === 0 ? print : printRest)(value.subarray(at, at + PIECE_BYTES))));
}

/** Reads values that follow one another, each after its length. */
class Values {
  constructor(
    private readonly bytes: Buffer,
    public at: number,
  ) {}

  next(): Buffer | null {
    const length = this.bytes.readInt32BE(this.at);
    this.at += 4;
    return length < 0 ? null : this.bytes.subarray(this.at, (this.at += length));
  }
}

function formOf(type: DataType): BinaryForm | null {
  if (type.kind !== "array") {
    const form = FORMS[type.kind];
    return form ? { oid: form[0], print: form[2], printRest: form[3] } : null;
  }
  const form = type.element.domain ? undefined : FORMS[type.element.kind];
  return form?.[1] ? { oid: form[1], print: (value) => printArray(value, form[2]) } : null;
}

function printDate(value: Buffer): string {
  const days = value.readInt32BE();
  return days === 2 ** 31 - 1 ? "infinity" : days === -(2 ** 31) ? "-infinity" : formatDate(days + POSTGRES_EPOCH);
}

function printTimestamp(value: Buffer, zone: string): string {
  const count = value.readBigInt64BE();
  if (count === 2n ** 63n - 1n) return "infinity";
  return count === -(2n ** 63n) ? "-infinity" : formatTimestamp(count + EPOCH_MICROSECONDS, 6, zone);
}

/** The digits come in groups of four. `weight` is the power of 10,000 by which the first group counts. */
function printNumeric(value: Buffer): string {
  const [groups, weight] = [value.readUInt16BE(0), value.readInt16BE(2)];
  const [sign, scale] = [value.readUInt16BE(4), value.readUInt16BE(6)];
  const group = (index: number): string => pad(index >= 0 && index < groups ? value.readInt16BE(8 + 2 * index) : 0, 4);
  let [whole, fraction] = ["", ""];
  for (let index = 0; index <= weight; index++) whole += group(index);
  for (let index = weight + 1; fraction.length < scale; index++) fraction += group(index);
  const digits = `${whole.replace(/^0+/, "") || "0"}${scale > 0 ? "." : ""}${fraction.slice(0, scale)}`;
  return NOT_FINITE[sign] ?? (sign === NEGATIVE ? `-${digits}` : digits);
}

/** Three words tell the number of dimensions, of NULLs and the type. Each dimension's length and first index follow. */
function printArray(value: Buffer, print: Print): string {
  const dimensions = Array.from({ length: value.readInt32BE(0) }, (_, index) => ({
    length: value.readInt32BE(12 + 8 * index),
    first: value.readInt32BE(16 + 8 * index),
  }));
  const elements = new Values(value, 12 + 8 * dimensions.length);
  const itemsAt = (depth: number): ArrayItem<Buffer>[] =>
    Array.from({ length: dimensions[depth]?.length ?? 0 }, () =>
      depth + 1 < dimensions.length ? itemsAt(depth + 1) : elements.next(),
    );
  const bounds = dimensions.map(({ length, first }) => `[${first}:${first + length - 1}]`).join("");
  return `${dimensions.some(({ first }) => first !== 1) ? `${bounds}=` : ""}${formatArray(itemsAt(0), ",", print)}`;
}
