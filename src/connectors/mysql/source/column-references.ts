import type { ColumnReference } from "../../../domain/source.ts";
import type { TableName } from "../../../domain/table-name.ts";
import { type ReferenceRow, toColumnReference } from "../../common/sql/column-references.ts";
import type { Connection } from "../connection.ts";
import { literal } from "../quote.ts";

export async function readColumnReferences(
  connection: Connection,
  tables: readonly TableName[],
): Promise<ColumnReference[]> {
  const rows: ReferenceRow[] = [];
  // Unless it is given one database, MariaDB opens every table of the server.
  const schemas = new Set(tables.map((table) => table.schema));
  for (const schema of schemas) {
    const found = await connection.query<ReferenceRow>(`
        select distinct table_schema as child_schema, table_name as child_table, column_name as child_column,
          referenced_table_schema as parent_schema, referenced_table_name as parent_table, referenced_column_name as parent_column
        from information_schema.key_column_usage where table_schema = ${literal(schema)} and referenced_table_name is not null order by 1, 2, 3, 4, 5, 6`);
    for (const row of found) {
      rows.push(row);
      // The loop also visits the databases that it adds.
      schemas.add(row.parent_schema);
    }
  }
  return rows.map(toColumnReference);
}
