/**
 * A row is one line of Postgres's COPY text format in UTF-8, with its newline: values in their exact text form,
 * separated by tabs, `\N` for NULL. Two things are added: `\U` for a value that the change does not carry, and `\X`
 * ahead of an unfit value.
 */
export type Row = Buffer;

/** `undefined` is an absent value, such as an unchanged TOAST value or a column outside the key in an old row. */
export type Value = string | null | undefined;

export const TAB = 9;
export const NEWLINE = 10;
export const BACKSLASH = 92;
export const NULL_FIELD = "\\N";
export const ABSENT_FIELD = "\\U";

/**
 * Begins the field of a value that its column's type cannot hold, such as text with a NUL or a date with month 0. The
 * rest of the field is its nearest spelling, escaped as usual. Delivery then makes a dead letter of the row, or replaces
 * the value under `destination.unfit: replace`. So a source only has to put this in front.
 */
export const UNFIT_MARK = "\\X";

const ZERO = 48;
const EXACT_DIGITS = 15;

const ESCAPES: Readonly<Record<string, string>> = {
  "\\": "\\\\",
  "\b": "\\b",
  "\f": "\\f",
  "\n": "\\n",
  "\r": "\\r",
  "\t": "\\t",
  "\v": "\\v",
};
const UNESCAPES: Readonly<Record<string, string>> = {
  ...Object.fromEntries(Object.entries(ESCAPES).map(([character, escape]) => [escape, character])),
  [UNFIT_MARK]: "",
};

/** For each byte, the letter that follows the backslash in its escape, or 0. */
export const ESCAPE_LETTERS = new Uint8Array(256);
for (const [character, escape] of Object.entries(ESCAPES))
  ESCAPE_LETTERS[character.charCodeAt(0)] = escape.charCodeAt(1);

export function encodeValue(value: Value): string {
  if (value === null) return NULL_FIELD;
  if (value === undefined) return ABSENT_FIELD;
  return value.replace(/[\\\b\f\n\r\t\v]/g, (character) => ESCAPES[character]!);
}

export function decodeValue(field: string): Value {
  if (!field.includes("\\")) return field;
  if (field === NULL_FIELD) return null;
  if (field === ABSENT_FIELD) return undefined;
  return field.replace(/\\./g, (escape) => UNESCAPES[escape] ?? escape.slice(1));
}

/** The row's values, still escaped. */
export function splitFields(row: Row): string[] {
  return splitLine(row.toString("utf8", 0, row.length - 1));
}

/** Like `splitFields`, but for a row's text without its newline. */
export function splitLine(line: string): string[] {
  // This loop costs less than `split`, which calls into V8's runtime.
  const fields: string[] = [];
  let start = 0;
  for (let end; (end = line.indexOf("\t", start)) >= 0; start = end + 1) fields.push(line.slice(start, end));
  fields.push(line.slice(start));
  return fields;
}

/** The fields of each row in these buffers. */
export function* fieldsOf(runs: readonly Buffer[]): Generator<string[]> {
  for (const run of runs) for (const line of run.toString("utf8", 0, run.length - 1).split("\n")) yield splitLine(line);
}

export function mapFields(rows: Buffer, change: (field: string, place: number) => string): Buffer {
  return Buffer.from(Array.from(fieldsOf([rows]), (fields) => `${fields.map(change).join("\t")}\n`).join(""));
}

export function joinFields(fields: readonly string[]): Row {
  return Buffer.from(`${fields.join("\t")}\n`);
}

export function decodeRow(row: Row): Value[] {
  return splitFields(row).map(decodeValue);
}

export function encodeRow(values: readonly Value[]): Row {
  return joinFields(values.map(encodeValue));
}

export function* eachRow(rows: Buffer): Generator<Row> {
  for (let start = 0; start < rows.length;) {
    const end = rows.indexOf(NEWLINE, start) + 1 || rows.length;
    yield rows.subarray(start, end);
    start = end;
  }
}

export function pickFields(row: Row, columns: readonly number[]): Row {
  const fields = splitFields(row);
  return joinFields(columns.map((column) => fields[column]!));
}

/** The key's escaped values, joined by tabs. Without a key, it is the whole row. */
export function keyOf(row: Row, key: readonly number[]): string {
  if (key.length === 0) return row.toString("utf8", 0, row.length - 1);
  if (key.length === 1) return fieldAt(row, key[0]!);
  return key.map((column) => fieldAt(row, column)).join("\t");
}

/** Like `keyOf`, but returns a plain integer key as a number, which is much cheaper to build and to look up. */
export function compactKeyOf(row: Row, key: readonly number[]): string | number {
  if (key.length !== 1) return keyOf(row, key);
  const start = fieldStart(row, key[0]!);
  let [end, number] = [start, 0];
  for (let digit; (digit = row[end]! - ZERO) >= 0 && digit <= 9; end++) number = number * 10 + digit;
  const whole = row[end] === TAB || row[end] === NEWLINE;
  return whole && end > start && end - start <= EXACT_DIGITS && row[start] !== ZERO ? number : keyOf(row, key);
}

/** The old row that a delete of this key would carry. */
export function rowOfKey(text: string, key: readonly number[], width: number): Row {
  const fields = Array.from({ length: width }, () => ABSENT_FIELD);
  text.split("\t").forEach((field, index) => (fields[key[index]!] = field));
  return joinFields(fields);
}

export function hasAbsent(row: Row): boolean {
  return row.includes(ABSENT_FIELD) && splitFields(row).includes(ABSENT_FIELD);
}

/** Takes the values that `row` lacks from `earlier`. */
export function fillAbsent(row: Row, earlier: Row): Row {
  const known = splitFields(earlier);
  return joinFields(splitFields(row).map((field, column) => (field === ABSENT_FIELD ? known[column]! : field)));
}

function fieldAt(row: Row, column: number): string {
  const start = fieldStart(row, column);
  let end = start;
  while (end < row.length - 1 && row[end] !== TAB) end++;
  return row.toString("utf8", start, end);
}

function fieldStart(row: Row, column: number): number {
  let start = 0;
  for (let passed = 0; passed < column && start < row.length - 1; start++) if (row[start] === TAB) passed++;
  return start;
}
