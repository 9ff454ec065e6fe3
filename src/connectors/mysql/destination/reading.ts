import type { ValueFilter } from "../../../domain/cascade.ts";
import type { RowReader } from "../../../domain/cut.ts";
import { eachRow, encodeValue, NULL_FIELD, type Row } from "../../../domain/row.ts";
import { MODE_COLUMN_IDS } from "../../../domain/table.ts";
import type { Connection } from "../connection.ts";
import { Values } from "../results.ts";
import { comparable, equalTo, type Field, ofTenant, type OpenTable, sqlOf } from "./open-table.ts";

const ROWS_BYTES = 1024 * 1024;

/** Reads rows as the source would spell them. A null field reads as NULL. `from` is all that follows FROM. */
export async function readRows(
  connection: Connection,
  fields: readonly (Field | null)[],
  from: string,
  reader: RowReader,
): Promise<void> {
  let text = "";
  let count = 0;
  const flush = (): Promise<void> => {
    const rows = { bytes: Buffer.from(text), count };
    [text, count] = ["", 0];
    return reader.take(rows);
  };
  const columns = fields.map((field) => field?.codec.read(field.name) ?? "null");
  await connection.stream(`select ${columns.join()} from ${from}`, (bytes, start) => {
    const values = new Values(bytes, start);
    const line = fields.map((field) => {
      const stored = values.text();
      return stored === null ? NULL_FIELD : encodeValue(field!.codec.print(stored));
    });
    text += `${line.join("\t")}\n`;
    return ++count >= reader.maxRows || text.length >= ROWS_BYTES ? flush() : undefined;
  });
  if (count > 0) await flush();
}

/** The fields that a source's row has, without those that the table's mode adds. */
export function sourceFields({ fields, target }: OpenTable): (Field | null)[] {
  return fields.filter((_, place) => target.columns[place]!.id >= 0);
}

/** What follows FROM, for the rows that `StoredRows.scan` describes. It ends in a condition, so more can be added. */
export function currentRows(table: OpenTable, key: readonly number[]): string {
  const { target } = table;
  const rows = `${table.name} where ${ofTenant(target, table.layout)}`;
  if (target.mode === "mirror") return rows;
  if (target.mode === "soft-delete") return `${rows} and ${table.own(MODE_COLUMN_IDS.deletedAt).name} is null`;
  const [operation, position] = [table.own(MODE_COLUMN_IDS.operation).name, table.own(MODE_COLUMN_IDS.position).exact];
  const history = `${rows} and ${position} > (select coalesce(max(${position}), '') from ${rows} and ${operation} = 'truncate')`;
  if (key.length === 0) return `${history} and ${operation} <> 'delete'`;
  // The keys are hashed, since a sort looks only at the start of a long value.
  const keys = table.at(key).map((field) => `sha2(${field.codec.read(field.name)}, 256)`);
  // A key that changes from 1.0 to 1.00 gives a delete and a row with one position and an equal key. The row must win.
  const order = `cast(${position} as binary(80)) desc, ${operation} = 'delete'`;
  return `(select h.*, row_number() over (partition by ${keys.join()} order by ${order}) as syncflow_nth
    from (select * from ${history}) h) newest where syncflow_nth = 1 and ${operation} <> 'delete'`;
}

export async function latestRow(
  connection: Connection,
  table: OpenTable,
  key: readonly number[],
  escaped: readonly string[],
): Promise<Row | null> {
  const fields = table.at(key);
  const values = comparable(fields, escaped);
  if (!values) return null;
  const newest =
    table.target.mode === "append"
      ? `and ${table.own(MODE_COLUMN_IDS.operation).name} <> 'delete' order by cast(${table.own(MODE_COLUMN_IDS.position).name} as binary(80)) desc`
      : "";
  let row: Row | null = null;
  const from = `${table.name} where ${equalTo(fields, values)} ${newest} limit 1`;
  await readRows(connection, table.fields, from, { maxRows: 1, take: async ({ bytes }) => void (row = bytes) });
  return row;
}

export async function findRows(
  connection: Connection,
  table: OpenTable,
  key: readonly number[],
  filters: readonly ValueFilter[],
  limit: number,
): Promise<Row[]> {
  const conditions = [currentRows(table, key), ...filters.map((filter) => conditionFor(table, filter))];
  const rows: Row[] = [];
  await readRows(connection, sourceFields(table), `${conditions.join(" and ")} limit ${limit}`, {
    maxRows: 1000,
    take: async ({ bytes }) => void rows.push(...eachRow(bytes)),
  });
  return rows;
}

function conditionFor(table: OpenTable, { place, loose, values }: ValueFilter): string {
  const field = table.fields[place];
  const wanted = field ? values.flatMap((value) => sqlOf(field, encodeValue(value)) ?? []) : [];
  if (!field || wanted.length === 0) return "false";
  if (!loose) return `${field.name} in (${wanted.join()})`;
  const loosely = (sql: string): string => `cast(lower(rtrim(convert(${sql} using utf8mb4))) as binary)`;
  return `${loosely(field.name)} in (${wanted.map(loosely).join()})`;
}
