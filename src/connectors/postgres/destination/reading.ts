import type { ValueFilter } from "../../../domain/cascade.ts";
import { decodeRow, eachRow, type Row } from "../../../domain/row.ts";
import { DELETED_AT, type Target } from "../../../domain/table.ts";
import type { Connection } from "../connection.ts";
import { columnList, identifier, literal, qualified } from "../quote.ts";
import { namesOf } from "./ddl/keys.ts";
import { isIndexed, type Layout, ofTenant, scopeOf } from "./layout.ts";

const ROWS_PER_READ = 1000;

export async function readRows(connection: Connection, query: string): Promise<Row[]> {
  const rows: Row[] = [];
  await connection.copyOut(`copy (${query}) to stdout`, {
    maxRows: ROWS_PER_READ,
    take: async ({ bytes }) => void rows.push(...eachRow(Buffer.from(bytes))),
  });
  return rows;
}

export function latestRowQuery(target: Target, layout: Layout, key: readonly number[], values: Row): string {
  const wanted = decodeRow(values);
  const match = namesOf(target, key).map((name, index) => `${identifier(name)} = ${literal(wanted[index] ?? null)}`);
  const newest = target.mode === "append" ? `and _op <> 'delete' order by _position collate "C" desc` : "";
  const columns = columnList(target.columns.map(({ name }) => name));
  return `select ${columns} from ${scopeOf(target, layout)} where ${match.join(" and ")} ${newest} limit 1`;
}

/** The statement that builds the index which `latestRowQuery` needs. Null if none is needed, or none can be built. */
export function historyIndex(target: Target, layout: Layout, key: readonly number[]): string | null {
  const names = namesOf(target, key);
  if (target.mode !== "append" || key.length === 0 || !layout.owned || isIndexed(layout, names)) return null;
  return `create index on ${qualified(target)} (${columnList(names)}, _position collate "C")`;
}

export function matchingRowsQuery(
  target: Target,
  layout: Layout,
  key: readonly number[],
  filters: readonly ValueFilter[],
): string {
  const conditions = filters.map(({ place, loose, values }) => {
    const compared = (sql: string): string => (loose ? `lower(rtrim(${sql}::text))` : sql);
    const list = values.map((value) => compared(literal(value))).join();
    return `${compared(identifier(target.columns[place]!.name))} in (${list})`;
  });
  const columns = target.columns.flatMap(({ id, name }) => (id < 0 ? [] : identifier(name)));
  return `select * from (${currentRowsQuery(target, layout, key, columns)}) live where ${conditions.join(" and ") || "true"}`;
}

/** The rows that stand for a source's row, as `StoredRows.scan` describes them. `values` are SQL expressions. */
export function currentRowsQuery(
  target: Target,
  layout: Layout,
  key: readonly number[],
  values: readonly string[],
): string {
  const select = `select ${values.join(", ")} from`;
  const table = `${scopeOf(target, layout)} where ${ofTenant(target)}`;
  if (target.mode === "mirror") return `${select} ${table}`;
  if (target.mode === "soft-delete") return `${select} ${table} and ${DELETED_AT} is null`;

  const position = `_position collate "C"`;
  const history = `${table} and ${position} > (select coalesce(max(${position}), '') from ${table} and _op = 'truncate')`;
  if (key.length === 0) return `${select} ${history} and _op <> 'delete'`;
  const names = columnList(namesOf(target, key));
  // A key that changes from 1.0 to 1.00 gives a delete and a row with one position and an equal key. The row must win.
  return `${select} (select distinct on (${names}) * from ${history} order by ${names}, ${position} desc, _op = 'delete') newest
    where _op <> 'delete'`;
}
