import type { CarriedTable, SourceStructure } from "../../../../domain/structure.ts";
import { formatTableName, type TableName } from "../../../../domain/table-name.ts";
import type { Connection } from "../../connection.ts";
import { columnList } from "../../quote.ts";

// An index that calls a function of the source's own cannot be made where that function is not.
const INDEXES = `
  select indrelid::text as "tableId", relname as name, pg_get_indexdef(indexrelid) as sql, amname as method,
    (indkey::int2[])[0:indnkeyatts - 1]::int[] as key, indexprs is null and indpred is null as "isPlain",
    array(select unnest(indkey::int2[])::int union select refobjsubid from pg_depend
          where classid = c.tableoid and objid = c.oid and refclassid = c.tableoid and refobjid = indrelid) as uses,
    exists (select from pg_depend d where classid = c.tableoid and objid = c.oid and refclassid = 'pg_proc'::regclass and not exists (
      select from pg_depend e where e.classid = d.refclassid and e.objid = d.refobjid and e.deptype = 'e')) as "callsOwn"
  from pg_index join pg_class c on c.oid = indexrelid join pg_am a on a.oid = relam
  where indrelid = any ($1::oid[]) and (indisvalid or relkind = 'I') order by indrelid, relname`;

export interface SourceIndex {
  readonly tableId: string;
  readonly name: string;
  readonly sql: string;
  readonly method: string;
  /** Column ids. Zero stands for an expression. */
  readonly key: readonly number[];
  readonly uses: readonly number[];
  /** It has no expression and no condition. */
  readonly isPlain: boolean;
  readonly callsOwn: boolean;
}

export interface WantedIndex {
  readonly table: TableName;
  readonly name: string;
  /** What follows USING in the destination's statement. Null if it is not carried. */
  readonly body: string | null;
  readonly sourceSql: string;
}

/** The form for `structure: indexes`. */
export interface IndexedTables extends SourceStructure {
  readonly tables: readonly TableName[];
  readonly indexes: readonly WantedIndex[];
}

export async function readIndexes(
  connection: Connection,
  tables: readonly CarriedTable[],
): Promise<Omit<IndexedTables, "form">> {
  const byId = new Map(tables.map((table) => [table.source.id, table]));
  const indexes = await connection.query<SourceIndex>(INDEXES, [[...byId.keys()]]);
  // The tenants of a merged table share it, and its indexes.
  const byName = new Map(tables.map(({ target }) => [formatTableName(target), target]));
  return {
    tables: [...byName.values()],
    indexes: indexes.map((index) => {
      const table = byId.get(index.tableId)!;
      return {
        table: byName.get(formatTableName(table.target))!,
        name: index.name,
        body: bodyFor(index, table),
        sourceSql: index.sql,
      };
    }),
  };
}

/** Of a statement that `pg_get_indexdef` gave. It says nothing about uniqueness. */
export function bodyOf(sql: string): string {
  return sql.replace(/^(?:"[^"]*"|[^"])*? USING /, "").replace(") NULLS NOT DISTINCT", ")");
}

function bodyFor(index: SourceIndex, { source, target, hidden }: CarriedTable): string | null {
  const used = index.uses.flatMap((id) =>
    id > 0
      ? {
          old: source.columns.find((column) => column.id === id),
          now: target.columns.find((column) => column.id === id),
        }
      : [],
  );
  if (index.callsOwn || hidden.some(({ id }) => index.uses.includes(id)) || used.some(({ now }) => !now)) return null;
  // An expression may fail on another tenant's rows, or on a type that another tenant widens.
  if (target.tenant && !index.isPlain) return null;
  const keepsTypes = used.every(({ old, now }) => old?.type === now!.type);
  if (keepsTypes && used.every(({ old, now }) => old?.name === now!.name)) return bodyOf(index.sql);
  // An expression is written for the source's names and types.
  if (!index.isPlain || (!keepsTypes && index.method !== "btree")) return null;
  const names = index.key.map((id) => target.columns.find((column) => column.id === id)!.name);
  return `${index.method} (${columnList(names)})`;
}
