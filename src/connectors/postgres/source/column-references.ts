import type { ColumnReference } from "../../../domain/source.ts";
import type { Shape } from "../../../domain/table.ts";
import { type ReferenceRow, toColumnReference } from "../../common/sql/column-references.ts";
import type { Connection } from "../connection.ts";

const REFERENCES = `
  select distinct cn.nspname as child_schema, c.relname as child_table, ca.attname as child_column,
    pn.nspname as parent_schema, p.relname as parent_table, pa.attname as parent_column
  from pg_constraint cross join unnest(conkey, confkey) pair (child, parent)
  join pg_class c on c.oid = conrelid join pg_namespace cn on cn.oid = c.relnamespace
  join pg_class p on p.oid = confrelid join pg_namespace pn on pn.oid = p.relnamespace
  join pg_attribute ca on ca.attrelid = c.oid and ca.attnum = pair.child
  join pg_attribute pa on pa.attrelid = p.oid and pa.attnum = pair.parent
  where contype = 'f' and conrelid = any ($1::oid[]) order by 1, 2, 3`;

export async function readColumnReferences(
  connection: Connection,
  tables: readonly Shape[],
): Promise<ColumnReference[]> {
  return (await connection.query<ReferenceRow>(REFERENCES, [tables.map(({ id }) => id)])).map(toColumnReference);
}
