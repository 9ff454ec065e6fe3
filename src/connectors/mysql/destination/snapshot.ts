import { type KeyRange, leadingColumns } from "../../../domain/key-range.ts";
import { decodeValue, encodeValue, mapFields, NULL_FIELD } from "../../../domain/row.ts";
import type { ComparedTable, RetypedColumn, SnapshotReader, StoredRows } from "../../../domain/snapshot-reader.ts";
import type { Column, Target } from "../../../domain/table.ts";
import { shortDigest } from "../../../lib/digest.ts";
import { isInteger, isText, parseType } from "../../../values/type.ts";
import type { OwnTables } from "../../common/sql/dialect.ts";
import { readKeptRowsId } from "../../common/sql/kept-rows.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { ER, ignoreErrno } from "../errors.ts";
import { INTEGER, type RangeColumn, sumMethodOf, sumRows, whereInRange } from "../key-ranges.ts";
import { columnOf, type Layout, type LayoutColumn, readLayout } from "./layout.ts";
import { type Field, OpenTable } from "./open-table.ts";
import { sqlClient } from "./own-tables.ts";
import { currentRows, readRows, sourceFields } from "./reading.ts";
import { keptRows } from "./sweep.ts";

const LOCKED_OR_CHANGED = [ER.lockWaitTimeout, ER.tableChanged, ER.noSuchTable, ER.badField];
/** The types that SyncFlow always declares as its source does. It may shorten others, to fit a key or a row. */
const NUMBER_OR_TIME = /^((tiny|small|medium|big)?int|decimal|float|double|date|datetime|timestamp|time)\b/;

export async function openSnapshot(options: ConnectionOptions, own: OwnTables): Promise<SnapshotReader> {
  const connection = await Connection.open(options);
  // The wait for a lock is short, because the source's snapshot stays open meanwhile.
  await connection.script(`set lock_wait_timeout = 2; set transaction isolation level repeatable read;
    start transaction with consistent snapshot, read only; savepoint unlocked`);
  return { open: (table) => openRows(connection, own, table) };
}

async function openRows(
  connection: Connection,
  own: OwnTables,
  { target, key, mayRound }: ComparedTable,
): Promise<StoredRows | null> {
  const layout = await readLayout(connection, target);
  if (!layout || target.columns.some(({ name }) => !columnOf(layout, name))) return null;
  const table = new OpenTable(target, target, layout, mayRound ? "replace" : "reject");
  // A column that the destination computes does not hold the source's value.
  const fields = sourceFields(table).map((field) =>
    field?.column.generated && !key.includes(field.place) ? null : field,
  );
  const columns = fields.flatMap((field) => (field ? toRangeColumn(field) : []));
  const keyColumns = table.at(key).map(toRangeColumn);
  const keptId = target.key.length > 0 && (await readKeptRowsId(own, sqlClient(connection), target));
  const notKept = keptId ? keptRows(own.pipeline.instance, keptId).unnoted(table) : "true";
  const within = (range: KeyRange): string =>
    `${currentRows(table, key)} and ${notKept} and ${whereInRange(keyColumns, range)}`;

  async function readIfUnchanged<Result>(read: () => Promise<Result>): Promise<Result | null> {
    await connection.script(`select 1 from ${table.name} limit 1`);
    return shortDigest(await readLayout(connection, target)) === shortDigest(layout) ? read() : null;
  }

  async function withLock<Result>(read: () => Promise<Result>): Promise<Result | "changed"> {
    const result = await readIfUnchanged(read).catch(ignoreErrno(...LOCKED_OR_CHANGED));
    // This releases the table's lock, which a schema change may be waiting for.
    await connection.script("rollback to savepoint unlocked");
    return result ?? "changed";
  }

  return {
    boundColumns: boundColumns(table, key),
    sumMethod: columns.length === fields.length ? sumMethodOf(columns) : null,
    retyped: retypedColumns(target, layout),
    scan: (range, reader) =>
      withLock(() => readRows(connection, fields, within(range), reader).then(() => "done" as const)),
    sum: (range) => withLock(() => sumRows(connection, columns, within(range))),
    asStored: async ({ bytes, count }) => ({
      bytes: mapFields(bytes, (text, place) => asStored(fields[place], text)),
      count,
    }),
  };
}

function toRangeColumn({ column: { name, kind, collation } }: Field): RangeColumn {
  return { name, kind, charset: collation?.split("_")[0], collation: collation ?? undefined };
}

/** The key's first columns by which an index finds a range. A row with NULL in one of them would be in no range. */
function boundColumns(table: OpenTable, key: readonly number[]): number {
  const usable = table
    .at(key)
    .map(
      ({ column, place }) =>
        !column.nullable && takesBound(column, table.target.columns[place]!) && column.name.toLowerCase(),
    );
  const counts = table.layout.indexes.map(({ columns }) => {
    const rest = columns[0] === table.target.tenant?.column.toLowerCase() ? columns.slice(1) : columns;
    return leadingColumns(usable.map((name, at) => name === rest[at]));
  });
  return Math.max(0, ...counts);
}

/** Whether the column can be compared with every value of the source's. */
function takesBound({ kind, collation }: LayoutColumn, source: Column): boolean {
  const type = parseType(source.type);
  if (INTEGER.test(kind))
    return isInteger(type) || (type.kind === "numeric" && source.native?.type.startsWith("bigint") === true);
  if (kind.endsWith("binary")) return type.kind === "bytea";
  if (kind.endsWith("char")) return isText(type) || (type.kind === "uuid" && collation?.endsWith("_bin") === true);
  return kind === "uuid" && source.native?.type === "uuid";
}

/** Only a column from MySQL has one right type here. For the others, a user may have to choose a wider one. */
function retypedColumns({ columns }: Target, layout: Layout): RetypedColumn[] {
  return columns
    .map(({ name, native }) => ({ name, found: columnOf(layout, name)!.type, wanted: native?.type ?? "" }))
    .filter(({ found, wanted }) => NUMBER_OR_TIME.test(wanted) && plainType(found) !== plainType(wanted));
}

/** Leaves out what servers print in different ways: an integer's display width, default sizes and comments. */
function plainType(type: string): string {
  return type.replace(",0)", ")").replace(/(?<=int)\(\d+\)|(?<=decimal)\(10\)|\(0\)| \/\*.*/g, "");
}

function asStored(field: Field | null | undefined, text: string): string {
  const value = decodeValue(text);
  if (!field || typeof value !== "string") return NULL_FIELD;
  const stored = field.codec.store(value);
  return stored === null ? text : encodeValue(field.codec.print(stored));
}
