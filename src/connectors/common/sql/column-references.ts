import type { ColumnReference } from "../../../domain/source.ts";

/** A row of a catalog's query for the columns of foreign keys. */
export type ReferenceRow = Record<`${"child" | "parent"}_${"schema" | "table" | "column"}`, string>;

export function toColumnReference(row: ReferenceRow): ColumnReference {
  return {
    child: { schema: row.child_schema, name: row.child_table, column: row.child_column },
    parent: { schema: row.parent_schema, name: row.parent_table, column: row.parent_column },
  };
}
