import type { ExtensionRows } from "../../../../domain/table-rules.ts";
import type { Connection } from "../../connection.ts";
import { qualified } from "../../quote.ts";

const MAY_ADD = `select from pg_extension, to_regclass($2) relation
  where extname = $1 and relation = any (extconfig) and has_table_privilege(relation, 'insert')`;

/** Adds those that are missing, and resolves to whether there were any. A row that the destination has stays as it is. */
export async function addExtensionRows(connection: Connection, tables: readonly ExtensionRows[]): Promise<boolean> {
  let added = false;
  for (const { extension, json, ...name } of tables) {
    const table = qualified(name);
    if (!(await connection.findsRows(MAY_ADD, [extension, table]))) continue;
    const insert = `insert into ${table} select * from json_populate_recordset(null::${table}, $1) on conflict do nothing returning 1`;
    added = (await connection.findsRows(insert, [json])) || added;
  }
  return added;
}
