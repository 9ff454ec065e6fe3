import type { TableName } from "../../domain/table-name.ts";
import { identifier, literal, qualified } from "./quote.ts";

/**
 * Statements that make tables readable under `search_path = pg_catalog`, which is set so that values print alike.
 *
 * To plan any query, Postgres inlines the SQL functions in the table's index expressions, and those may name things
 * without a schema. It keeps the result, so one query under the usual path is enough. Run them in a transaction.
 */
export function loadIndexes(tables: readonly TableName[]): string[] {
  const schemas = [...new Set(tables.map(({ schema }) => schema))];
  return schemas.flatMap((schema) => [
    `select set_config('search_path', concat_ws(', ', 'pg_catalog',
      (select nullif(reset_val, '') from pg_settings where name = 'search_path'), ${literal(identifier(schema))}, 'public',
      (select string_agg(distinct extnamespace::regnamespace::text, ', ') from pg_extension)), true)`,
    ...tables.flatMap((table) => (table.schema === schema ? `select from ${qualified(table)} limit 0` : [])),
    "set local search_path = pg_catalog",
  ]);
}
