import type { TableName } from "../../../domain/table-name.ts";
import type { Connection } from "../connection.ts";
import { identifier, qualified } from "../quote.ts";
import type { Layout } from "./layout.ts";

/** By a column's name, the SQL for all but its type, such as `NOT NULL DEFAULT 'a' COMMENT 'b'`. */
export type ColumnAttributes = ReadonlyMap<string, string>;

/** A type's name, its arguments, and what else belongs to it. A label of an ENUM may hold any character. */
const TYPE = /^\w+(?:\((?:'[^']*'|[^')])*\))?(?: unsigned| zerofill| CHARACTER SET \w+| COLLATE \w+| \/\*.*?\*\/)*/;

/** ALTER TABLE forgets whatever it does not repeat of a column. Only SHOW CREATE TABLE has all of that as SQL. */
export async function readAttributes(
  connection: Connection,
  table: TableName,
  layout: Layout,
): Promise<ColumnAttributes> {
  const lines = await readDefinitions(connection, table);
  return new Map(
    layout.columns.flatMap(({ name }) => {
      const start = `${identifier(name)} `;
      const definition = lines.find((line) => line.startsWith(start))?.slice(start.length);
      return definition === undefined ? [] : [[name, definition.replace(TYPE, "").trim()]];
    }),
  );
}

/** The SQL for each of the table's columns, indexes and constraints. */
export async function readDefinitions(connection: Connection, table: TableName): Promise<string[]> {
  const [, shown] = await connection.script(`set sql_quote_show_create = 1; show create table ${qualified(table)}`);
  return shown!.rows[0]!["Create Table"]!.split("\n").flatMap((line) => /^ {2}(.*?),?$/s.exec(line)?.[1] ?? []);
}

export function allowingNull(attributes: string): string {
  return attributes.replace(/^NOT NULL/, "NULL");
}

/** MySQL takes the default of a text column only as an expression. */
export function withDefaultAsExpression(attributes: string): string {
  return attributes.replace(/^((?:NOT )?NULL )?DEFAULT ((?:'[^']*')+)/, "$1DEFAULT ($2)");
}
