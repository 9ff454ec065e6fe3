// Postgres names a table's indexes, constraints and sequences after the table, and leaves them alone when it is renamed.
// So they can tell what a table was called before the catalog was first read.

import type { TableName } from "../../../../domain/table-name.ts";
import type { Connection } from "../../connection.ts";
import type { Relation } from "./relations.ts";

// LIKE and INHERITS copy a check's name, so a name that another table has too says nothing about this one.
const OWNED_NAMES = `
  select indrelid as owner, relname as name from pg_index join pg_class c on c.oid = indexrelid where indrelid = any ($1)
  union
  select refobjid, relname from pg_depend join pg_class c on c.oid = objid and relkind = 'S'
  where classid = 'pg_class'::regclass and refclassid = 'pg_class'::regclass and refobjid = any ($1)
  union
  select conrelid, conname from pg_constraint own where conrelid = any ($1)
    and not exists (select from pg_constraint where conname = own.conname and conrelid <> own.conrelid)`;

const GENERATED_NAME = /^(.+)_(pkey|key|idx|excl|fkey|check|not_null|seq)\d*$/s;

/** By OID, the names that each of the tables may have had. */
export async function readBirthNames(
  connection: Connection,
  tables: readonly Relation[],
): Promise<Map<number, TableName[]>> {
  if (tables.length === 0) return new Map();
  const byOid = new Map(tables.map((table) => [table.oid, table]));
  const found = new Map(tables.map(({ oid }) => [oid, [] as TableName[]]));
  for (const owned of await connection.query<{ owner: number; name: string }>(OWNED_NAMES, [[...byOid.keys()]])) {
    const table = byOid.get(owned.owner)!;
    found.get(table.oid)!.push(...namesBehind(owned.name, table).map((name) => ({ schema: table.schema, name })));
  }
  return found;
}

/** `tmp_users_id_seq` gives `tmp_users` for a table with a column `id`. Nothing is given if it fits the present name. */
function namesBehind(objectName: string, table: Relation): string[] {
  const [, stem, kind] = GENERATED_NAME.exec(objectName) ?? [];
  if (stem === undefined) return [];
  const stems = new Set([stem]);
  // The loop also visits the stems that it adds, and so takes off one column after another.
  for (const each of kind === "pkey" ? [] : stems)
    for (const { name } of table.columns) if (each.endsWith(`_${name}`)) stems.add(each.slice(0, -name.length - 1));
  if (stems.has(table.name)) return [];
  return [...stems].slice(kind === "pkey" || kind === "check" ? 0 : 1);
}
