import { type Finding, finding } from "../../../../domain/errors.ts";
import { formatTableName, type TableName } from "../../../../domain/table-name.ts";
import type { Column, Target } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";

const INDEX_ENTRY_BYTES = 2704;

const SIMILAR = `
  select (place - 1)::int as place, nspname as schema, relname as name
  from unnest($1::text[], $2::text[]) with ordinality wanted (schema, name, place)
  join (pg_class join pg_namespace n on n.oid = relnamespace)
    on lower(translate(nspname, '_- ', '')) = lower(translate(schema, '_- ', ''))
    and lower(translate(relname, '_- ', '')) = lower(translate(name, '_- ', ''))
  where relkind in ('r', 'p') order by 1`;

/** Warnings about the tables that would be created. `isTaken` says that a pipeline writes a table. */
export async function checkNewTables(
  connection: Connection,
  missing: readonly Target[],
  isTaken: (table: string) => boolean,
): Promise<Finding[]> {
  if (missing.length === 0) return [];
  return [...(await similarTables(connection, missing, isTaken)), ...missing.flatMap(keyTooLong)];
}

/** Finds a table that was probably prepared for the rows, under another spelling. */
async function similarTables(
  connection: Connection,
  missing: readonly TableName[],
  isTaken: (table: string) => boolean,
): Promise<Finding[]> {
  const names = [missing.map(({ schema }) => schema), missing.map(({ name }) => name)];
  const found = await connection.query<TableName & { place: number }>(SIMILAR, names);
  return found.flatMap(({ place, ...similar }) => {
    const [target, name] = [missing[place]!, formatTableName(similar)];
    if (isTaken(name)) return [];
    const message = `${formatTableName(target)} will be created, although the destination has ${name}, whose name differs only in case or separators.`;
    const fix = "To use that table, set destination.names to lower or snake, or name it in a mapping's `to`.";
    return finding("warning", "destination.similar-table", target, message, fix);
  });
}

/** MySQL can index a prefix of a long value, and Postgres indexes all of it. */
function keyTooLong(target: Target): Finding[] {
  const key = target.key.map((place) => target.columns[place]!).filter((column) => declaredLength(column) > 0);
  if (key.reduce((sum, column) => sum + declaredLength(column), 0) <= INDEX_ENTRY_BYTES) return [];
  const names = key.map(({ name }) => name).join(", ");
  const message = `in ${formatTableName(target)}, the key on ${names} can be longer than the 2,704 bytes that an index of Postgres holds. A row whose key does not compress to that becomes a dead letter.`;
  const fix = "If there are such values, give the table a shorter primary key at the source, such as an id.";
  return [finding("warning", "destination.key-too-long", target, message, fix)];
}

function declaredLength({ native }: Column): number {
  const type = native?.type ?? "";
  if (/^(?:medium|long)?(?:text|blob)/.test(type)) return Infinity;
  return Number(/^var(?:char|binary)\((\d+)\)/.exec(type)?.[1] ?? 0);
}
