// FORCE ROW LEVEL SECURITY hides rows from a table's owner too, and SyncFlow's sessions then get an error rather than
// a part of the rows. An owner may switch that off within its own transaction, where nobody else sees it.

import type { TableName } from "../../../../domain/table-name.ts";
import type { Connection } from "../../connection.ts";
import { qualified } from "../../quote.ts";

const NO_TRANSACTION = "25P01";

/** An SQL array with the names of those `tables` (an SQL array of OIDs) and their partitions that need it. */
export function forcedAmong(tables: string): string {
  return `array(select f.oid::regclass::text from pg_class f
    where f.oid = any (array(select member from unnest(${tables}) chosen, lateral (select chosen union select relid::oid from pg_partition_tree(chosen)) tree (member)))
      and f.relforcerowsecurity and row_security_active(f.oid) and pg_has_role(f.relowner, 'usage') order by f.oid)`;
}

export function unforcing(table: string): string {
  return `alter table only ${table} no force row level security`;
}

export function forcing(table: string): string {
  return `alter table only ${table} force row level security`;
}

/** The statements, which must share a transaction, with all rows of the `forced` tables in their sight. */
export function seeingAllRows(forced: readonly string[], statements: readonly string[]): string[] {
  return [...forced.map(unforcing), ...statements, ...forced.map(forcing)];
}

/** Lets `read` see all of the table's rows, in the open transaction or outside any. */
export async function readingAllRows<Result>(
  connection: Connection,
  table: TableName,
  read: () => Promise<Result>,
): Promise<Result> {
  const forced = await connection.value<string[]>(`select ${forcedAmong("array[to_regclass($1)::oid]")}`, [
    qualified(table),
  ]);
  if (forced.length === 0) return read();
  const isOpen = await connection.attempt("savepoint unforced", NO_TRANSACTION);
  try {
    await connection.runAll([...(isOpen ? [] : ["begin"]), ...forced.map(unforcing)]);
    return await read();
  } finally {
    await connection.script(isOpen ? "rollback to unforced; release unforced" : "rollback");
  }
}
