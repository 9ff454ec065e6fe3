// A table is a view over a storage table, to which rows are only ever added. Of the rows with one key, the one with
// the highest version counts, and a tombstone hides them all. The view is what changes a table's columns for its
// readers, in one step, so the stored columns have names of their own that are never used twice.

import { randomBytes } from "node:crypto";
import { NULL_FIELD } from "../../domain/row.ts";
import type { Tenant } from "../../domain/table.ts";
import type { Client } from "./client.ts";
import { codecOf } from "./codecs.ts";
import { fieldLiteral, identifier, literal } from "./quote.ts";

/** Counts up within a table, with each write. It never comes from a clock. */
export const VERSION = "syncflow_version";
/** The version at which the source last wrote the row. A sweep goes by it, and without a key it is the row's identity. */
export const ORIGIN = "syncflow_origin";
const DELETED = "syncflow_deleted";
/** Empty once the row is committed. Until then it names the transaction, whose rows are a partition of their own. */
export const PENDING = "syncflow_pending";

/** By default the server reports an insert as done before it is on disk. */
export const DURABLE = "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1";

/** Stored as JSON. */
export interface Layout {
  /** Stays the same when the rows move to another storage table. */
  readonly id: string;
  readonly storage: string;
  readonly columns: readonly StoredColumn[];
  /** The stored names of the key's columns. */
  readonly key: readonly string[];
}

export interface StoredColumn {
  /** Its name in the view, and in the storage table. */
  readonly name: string;
  readonly stored: string;
  /** See `storedType`. */
  readonly type: string;
  readonly nullable: boolean;
  /** The encoded field for a row that is written without this column. */
  readonly fill: string;
  /** Set for an array column until a row needs more than ClickHouse's own arrays have. See `isPlainArray`. */
  readonly plainArray?: boolean | undefined;
}

/** A row as ClickHouse takes and gives it, with a field for each stored column. */
export interface StoredRow {
  readonly version: number;
  readonly origin: number;
  readonly deleted: boolean;
  readonly fields: readonly string[];
}

/** The elements that an array's text can always be read as. Any others are shown as strings. */
const ARRAY_ELEMENTS = /^(?:Bool|Int|Float|UUID)/;

/** Has one dimension and the usual bounds, and is not NULL. */
export function isPlainArray(field: string): boolean {
  return field[0] === "{" && field[1] !== "{";
}

export function randomId(): string {
  return randomBytes(6).toString("hex");
}

/** It needs no quotes, and shows people what it was made for. */
export function uniqueName(prefix: string, name: string): string {
  return `${prefix}_${name.replace(/\W/g, "").slice(0, 24)}_${randomId()}`;
}

export function columnType({ type, nullable }: StoredColumn): string {
  return nullable ? `Nullable(${codecOf(type).type})` : codecOf(type).type;
}

export function createStorage({ storage, columns, key }: Layout): string {
  return `create table ${storage} (${columns.map((column) => `${column.stored} ${columnType(column)}`).join()},
      ${VERSION} UInt64 codec(Delta, LZ4), ${ORIGIN} UInt64 codec(Delta, LZ4), ${DELETED} UInt8, ${PENDING} LowCardinality(String))
    engine ReplacingMergeTree(${VERSION}) partition by ${PENDING} order by (${key.join() || ORIGIN})
    settings ${DURABLE}, allow_nullable_key = 1, old_parts_lifetime = 60`;
}

/** The rows that are there already read as the default, without being written again. */
export function addColumn({ storage }: Layout, column: StoredColumn): string {
  const text = fieldLiteral(column.fill);
  const fill = codecOf(column.type).viaText?.store(text) ?? text;
  // The server works a default out under each reader's settings, which may parse a float less exactly.
  const exact = column.type === "real" || column.type === "double precision" ? floatLiteral(column.fill) : fill;
  return `alter table ${storage} add column ${column.stored} ${columnType(column)}${column.fill === NULL_FIELD ? "" : ` default ${exact}`}`;
}

function floatLiteral(field: string): string {
  const bits = Buffer.from(Float64Array.of(Number(field)).buffer).readBigUInt64LE();
  return `reinterpretAsFloat64(toUInt64(${bits}))`;
}

/** PREWHERE takes effect before FINAL, so an uncommitted row cannot hide a committed one. */
export function viewQuery({ storage, columns }: Layout, database: string): string {
  const shown = columns.map((column) => `${shownAs(column)} as ${identifier(column.name)}`);
  // The reader's own setting may miss a float's last bit.
  const parsesFloats = columns.some(({ type }) => type === "real[]" || type === "double precision[]");
  return `select ${shown.join()} from ${identifier(database)}.${storage} as syncflow_row final
    prewhere syncflow_row.${PENDING} = '' where syncflow_row.${DELETED} = 0${parsesFloats ? " settings precise_float_parsing = 1" : ""}`;
}

/**
 * An array is stored as Postgres's text, since ClickHouse's arrays have no NULL, no bounds and a fixed depth. The view
 * shows an Array while it can, since only that works with all array functions. After that it shows a Variant, in which
 * a plain array is still an array, and any other is that text.
 */
function shownAs({ stored, type, plainArray }: StoredColumn): string {
  const column = `syncflow_row.${stored}`;
  if (!type.endsWith("[]")) return column;
  const own = codecOf(type.slice(0, -2)).type;
  const element = `Nullable(${ARRAY_ELEMENTS.test(own) ? own : "String"})`;
  const variant = `'Variant(Array(${element}), String)'`;
  const text = `assumeNotNull(${column})`;
  const unquoted = String.raw`if(startsWith(e, '"'), replaceRegexpAll(substring(e, 2, -1), '(?s)\\\\(.)', '\\1'), nullIf(e, 'NULL'))`;
  const value = element === "Nullable(String)" ? unquoted : `accurateCastOrNull(nullIf(e, 'NULL'), '${own}')`;
  const items = String.raw`arrayMap(e -> ${value}, extractAll(${text}, '(?s)"(?:[^"\\\\]|\\\\.)*"|[^{},"]+'))`;
  if (plainArray) return items;
  return `multiIf(${column} is null, cast(null, ${variant}), match(${text}, '^[{][^{]'), cast(${items}, ${variant}),
    cast(cast(${text}, 'Variant(String)'), ${variant}))`;
}

/** What follows FROM, for the committed rows and those of the transaction `pending`. More conditions can be added. */
export function liveRows(layout: Layout, pending = "", tenant?: Tenant): string {
  const all = `${layout.storage} final prewhere ${PENDING} in ('', ${literal(pending)}) where ${DELETED} = 0`;
  return tenant?.value ? `${all} and ${ofTenant(layout, tenant)}` : all;
}

/** It is NULL for a tombstone in a table without a key. */
export function ofTenant({ columns }: Layout, { column, value }: Tenant): string {
  return `${columns.find(({ name }) => name === column)?.stored ?? "null"} = ${literal(value)}`;
}

/** Copies every version of the other tenants' rows, committed or not, to the storage table `to`. */
export function copyOtherTenants(layout: Layout, tenant: Tenant, to: string): string {
  const all = [...layout.columns.map(({ stored }) => stored), VERSION, ORIGIN, DELETED, PENDING].join();
  return `insert into ${to} (${all}) select ${all} from ${layout.storage} where not ifNull(${ofTenant(layout, tenant)}, false)`;
}

/** Gives some rows at a time. `from` is what follows FROM. */
export async function* readRows(client: Client, { columns }: Layout, from: string): AsyncGenerator<StoredRow[]> {
  const fields = columns.map(({ stored, type }) => codecOf(type).viaText?.read(stored) ?? stored);
  for await (const lines of client.lines(`select ${VERSION}, ${ORIGIN}, ${DELETED}, ${fields.join()} from ${from}`))
    yield lines.map(parseRow);
}

/** Lines from `formatRow` follow it. */
export function insertRows({ storage, columns }: Layout, pending: string): string {
  const { structure, values } = received(columns);
  return `insert into ${storage} (${VERSION}, ${ORIGIN}, ${DELETED}, ${PENDING}, ${columns.map(({ stored }) => stored).join()})
    select v, o, d, ${literal(pending)}, ${values} from input(${literal(`v UInt64, o UInt64, d UInt8, ${structure}`)}) format TSV`;
}

/** A condition that holds where the columns have one of these lists of encoded fields. `as` is applied to both sides. */
export function isAmong(
  columns: readonly StoredColumn[],
  lists: Iterable<readonly string[]>,
  as = (sql: string): string => sql,
): string {
  const { structure, values } = received(columns, as);
  // The leading field keeps an empty text from making an empty line.
  const lines = Array.from(lists, (fields) => `0\t${fields.join("\t")}\n`).join("");
  if (lines === "") return "false";
  return `(${columns.map(({ stored }) => as(stored)).join()}) in
    (select ${values} from format(TSV, ${literal(`n UInt8, ${structure}`)}, ${literal(lines)}))`;
}

function received(columns: readonly StoredColumn[], as = (sql: string): string => sql) {
  const codecs = columns.map(({ type }) => codecOf(type));
  return {
    structure: codecs.map(({ type, viaText }, at) => `f${at} Nullable(${viaText ? "String" : type})`).join(),
    values: codecs.map(({ viaText }, at) => as(viaText?.store(`f${at}`) ?? `f${at}`)).join(),
  };
}

/** It keeps nothing of the row but its key. */
export function tombstoneOf(
  { columns, key }: Layout,
  row: Pick<StoredRow, "fields" | "origin">,
  version: number,
): StoredRow {
  const fields = columns.map(({ stored }, at) => (key.includes(stored) ? row.fields[at]! : NULL_FIELD));
  return { version, origin: row.origin, deleted: true, fields };
}

export function formatRow({ version, origin, deleted, fields }: StoredRow): string {
  return `${version}\t${origin}\t${deleted ? 1 : 0}\t${fields.join("\t")}\n`;
}

function parseRow(line: string): StoredRow {
  const [version, origin, deleted, ...fields] = line.split("\t");
  return { version: Number(version), origin: Number(origin), deleted: deleted === "1", fields };
}

/** Adds to the transaction `pending` a tombstone for each row. `from` is what follows FROM. */
export function removeRows(layout: Layout, pending: string, version: number, from: string): string {
  const kept = [...layout.key, ORIGIN].join();
  return `insert into ${layout.storage} (${kept}, ${VERSION}, ${DELETED}, ${PENDING})
    select ${kept}, ${version}, 1, ${literal(pending)} from ${from}`;
}

/** Adds to the transaction `pending` a new version of each such row. `changes` has SQL, by the stored column's name. */
export function rewriteRows(
  layout: Layout,
  pending: string,
  version: number,
  from: string,
  changes: Readonly<Record<string, string>>,
): string {
  const kept = [...layout.columns.map(({ stored }) => stored), ORIGIN];
  return `insert into ${layout.storage} (${kept.join()}, ${VERSION}, ${PENDING})
    select ${kept.map((name) => changes[name] ?? name).join()}, ${version}, ${literal(pending)} from ${from}`;
}
