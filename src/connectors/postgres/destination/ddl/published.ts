// A destination may publish its tables to readers of its own. Postgres then refuses to update or delete the rows of a
// table that has no replica identity.

import type { TableName } from "../../../../domain/table-name.ts";
import type { Connection } from "../../connection.ts";
import { lacksIdentity, needsIdentity, WITH_PUBLISHED } from "../../identity-queries.ts";

/** A table, or a partition of one. */
interface Unidentified {
  /** The index of the table among those asked about. */
  readonly place: number;
  readonly owned: boolean;
  /** The statement that gives it an identity. */
  readonly statement: string;
}

const UNIDENTIFIED = `
  ${WITH_PUBLISHED}
  select place::int - 1 as place, pg_has_role(c.relowner, 'usage') as owned,
         format('ALTER TABLE %s REPLICA IDENTITY FULL', c.oid::regclass) as statement
  from unnest($1::name[], $2::name[]) with ordinality wanted (schema, name, place)
  join pg_namespace n on n.nspname = schema join pg_class t on t.relnamespace = n.oid and t.relname = name
  cross join lateral (select t.oid as leaf union select relid from pg_partition_tree(t.oid)) leaves
  join pg_class c on c.oid = leaf
  where exists (select from published) and ${lacksIdentity("c")} and ${needsIdentity("c")}`;

export function publishedWithoutIdentity(
  connection: Connection,
  tables: readonly TableName[],
): Promise<Unidentified[]> {
  return connection.query(UNIDENTIFIED, [tables.map(({ schema }) => schema), tables.map(({ name }) => name)]);
}

export async function identifyPublished(connection: Connection, tables: readonly TableName[]): Promise<void> {
  const found = await publishedWithoutIdentity(connection, tables);
  await connection.runAll(found.filter(({ owned }) => owned).map(({ statement }) => statement));
}

/** Does so for all of a pipeline's tables, since a publication may be newer than they are. */
export async function identifyOwnPublished(connection: Connection, instance: string): Promise<void> {
  const tables = await connection.query<TableName>(
    `select schema_name as schema, table_name as name from syncflow.table_claims
     where instance = $1 and exists (select from pg_publication)`,
    [instance],
  );
  if (tables.length > 0) await identifyPublished(connection, tables);
}
