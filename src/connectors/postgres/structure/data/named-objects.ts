// A value of regconfig, regclass or a like type travels as a name, and is stored as the OID of the object of that name.
// The object that the source has renamed or changed may be made anew here, and the values then point to nothing.

import type { TableName } from "../../../../domain/table-name.ts";
import type { Connection } from "../../connection.ts";
import { identifier, qualified } from "../../quote.ts";
import { isRefusal } from "../build/workers.ts";

const NAMING_COLUMNS = `
  with recursive naming (oid) as (
    select oid from pg_type where typnamespace = 'pg_catalog'::regnamespace and typname ~ '^reg'
    union select y.oid from pg_type y join naming on naming.oid in (typelem, typbasetype))
  select schema_name as schema, table_name as name, array_agg(attname::text) as columns
  from syncflow.table_claims join pg_namespace n on nspname = schema_name
  join pg_class c on relnamespace = n.oid and relname = table_name
  join pg_attribute on attrelid = c.oid and not attisdropped and atttypid in (select oid from naming)
  where instance = $1 and not (claim::json ->> 'retired')::bool group by 1, 2`;

/** Such a value is printed as its number, alone or in an array. */
const DANGLING = "'(^|[{,])[0-9]+([,}]|$)'";

/** The pipeline's tables in which a value names an object that is gone. */
export async function tablesWithDanglingNames(connection: Connection, instance: string): Promise<TableName[]> {
  const found: TableName[] = [];
  for (const { columns, ...table } of await connection.query<TableName & { columns: string[] }>(NAMING_COLUMNS, [
    instance,
  ])) {
    const dangles = columns.map((column) => `${identifier(column)}::text collate "C" ~ ${DANGLING}`).join(" or ");
    // A table that cannot be read may well have such values.
    const hasSome = await connection
      .findsRows(`select from ${qualified(table)} where ${dangles} limit 1`)
      .catch((error: unknown) => isRefusal(error) || Promise.reject(error));
    if (hasSome) found.push(table);
  }
  return found;
}
