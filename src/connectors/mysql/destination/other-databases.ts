// A pipeline keeps its records in the database that its URL names, wherever its tables are. Pipelines that share a table
// must share those records too.
import { FlowError } from "../../../domain/errors.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";
import type { Connection } from "../connection.ts";
import { ER, ignoreErrno } from "../errors.ts";
import { identifier, literal } from "../quote.ts";

/** Why the table cannot be shared from this database. It sees only the databases that the user may read. */
export async function whyMergedElsewhere(connection: Connection, table: TableName): Promise<FlowError | null> {
  const databases = await connection.query<{ name: string }>(`select table_schema as name from information_schema.tables
    where table_name = 'syncflow_table_claims' and binary table_schema <> binary database()`);
  for (const { name } of databases) {
    const owners = await connection
      .query<{ id: string }>(`select pipeline_id as id
        from ${identifier(name)}.syncflow_table_claims join ${identifier(name)}.syncflow_checkpoints using (instance)
        where schema_name = ${literal(table.schema)} and table_name = ${literal(table.name)} and table_id = 'merged'`)
      .catch(ignoreErrno(ER.badDatabase, ER.noSuchTable, ...ER.denied));
    if (!owners?.[0]) continue;
    return new FlowError(
      "destination.table-claimed",
      `the pipeline ${owners[0].id} merges into ${formatTableName(table)}, and its URL names another database, ${name}.`,
      `Name ${name} in this pipeline's destination.url too, since that is where a table's pipelines find each other.`,
    );
  }
  return null;
}
