import type { ColumnName, ColumnReference } from "../../../../domain/source.ts";
import { type ReferenceRow, toColumnReference } from "../../../common/sql/column-references.ts";
import type { Connection } from "../../connection.ts";

type Row = ReferenceRow & Record<"child_ids" | "parent_ids", NonNullable<ColumnName["ids"]>>;

const idsOf = (table: string, column: string): string => `jsonb_build_object('table', ${table}.oid::text,
  'column', (select attnum from pg_attribute where attrelid = ${table}.oid and attname = ${column}.attname))`;

/** A partition goes by its root's name, as its rows do. */
const REFERENCES = `
  select distinct cn.nspname as child_schema, c.relname as child_table, ca.attname as child_column,
    pn.nspname as parent_schema, p.relname as parent_table, pa.attname as parent_column,
    ${idsOf("c", "ca")} as child_ids, ${idsOf("p", "pa")} as parent_ids
  from pg_constraint cross join unnest(conkey, confkey) pair (child, parent)
  join pg_class c on c.oid = coalesce(pg_partition_root(conrelid), conrelid) join pg_namespace cn on cn.oid = c.relnamespace
  join pg_class p on p.oid = coalesce(pg_partition_root(confrelid), confrelid) join pg_namespace pn on pn.oid = p.relnamespace
  join pg_attribute ca on ca.attrelid = conrelid and ca.attnum = pair.child
  join pg_attribute pa on pa.attrelid = confrelid and pa.attnum = pair.parent
  where contype = 'f' and conparentid = 0 and c.relpersistence <> 't' order by 1, 2, 3, 4, 5, 6`;

export async function readColumnReferences(connection: Connection): Promise<ColumnReference[]> {
  return (await connection.query<Row>(REFERENCES)).map((row) => {
    const { child, parent } = toColumnReference(row);
    return { child: { ...child, ids: row.child_ids }, parent: { ...parent, ids: row.parent_ids } };
  });
}
