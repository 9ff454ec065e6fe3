import type { TableName } from "../../../domain/table-name.ts";
import type { Connection } from "../connection.ts";
import { qualified } from "../quote.ts";

export interface LayoutColumn {
  readonly name: string;
  readonly type: string;
  /** For a domain, the type that it is built on. Otherwise the same as `type`. */
  readonly baseType: string;
  readonly typeOid: number;
  /** The type whose binary form it takes: a domain's base, and text for an enum. */
  readonly binaryOid: number;
  readonly generated: boolean;
  readonly alwaysIdentity: boolean;
  readonly notNull: boolean;
  /** An insert that leaves it out fails. */
  readonly required: boolean;
}

/** A table as it really is in the destination, whoever made it. */
export interface Layout {
  readonly oid: number;
  /** Its `relkind`. */
  readonly kind: string;
  readonly estimatedRows: number;
  readonly columns: readonly LayoutColumn[];
  /** Only valid indexes on plain columns that cover every row. */
  readonly indexes: readonly { readonly name: string; readonly unique: boolean; readonly columns: readonly string[] }[];
  readonly primaryKey: { readonly name: string; readonly columns: readonly string[] } | null;
  /** A foreign key points to it. */
  readonly referenced: boolean;
  /** It has a foreign key. */
  readonly references: boolean;
  readonly triggers: boolean;
  /** It has a trigger that fires once for each statement, even a statement without rows. */
  readonly statementTriggers: boolean;
  readonly owned: boolean;
  readonly writable: boolean;
}

const names = (numbers: string): string =>
  `array(select attname from unnest(${numbers}) with ordinality k (number, place) join pg_attribute on attrelid = c.oid and attnum = number order by place)`;

const FIELDS = `
  c.oid, c.relkind as kind, greatest(c.reltuples, pg_stat_get_live_tuples(c.oid))::float8 as "estimatedRows",
    (select coalesce(json_agg(json_build_object(
       'name', attname, 'type', format_type(atttypid, atttypmod), 'typeOid', atttypid::int8,
       'baseType', (select case typtype when 'd' then format_type(typbasetype, typtypmod) else format_type(oid, atttypmod) end from pg_type where oid = atttypid),
       'binaryOid', (select case typtype when 'd' then typbasetype when 'e' then 'pg_catalog.text'::regtype::oid else oid end::int8 from pg_type where oid = atttypid),
       'generated', attgenerated <> '', 'alwaysIdentity', attidentity = 'a',
       'notNull', attnotnull, 'required', attnotnull and not atthasdef and attidentity = '') order by attnum), '[]')
     from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped) as columns,
    (select coalesce(json_agg(json_build_object('name', indexrelid::regclass, 'unique', indisunique and indimmediate,
       'columns', ${names("(indkey::int2[])[0:indnkeyatts - 1]")})), '[]')
     from pg_index where indrelid = c.oid and indisvalid and indpred is null and indexprs is null) as indexes,
    (select json_build_object('name', conname, 'columns', ${names("conkey")})
     from pg_constraint where conrelid = c.oid and contype = 'p') as "primaryKey",
    c.relhastriggers and exists (select from pg_constraint where confrelid = c.oid) as referenced,
    exists (select from pg_constraint where conrelid = c.oid and contype = 'f') as "references",
    exists (select from pg_trigger where tgrelid = c.oid and not tgisinternal and tgenabled = 'O') as triggers,
    exists (select from pg_trigger where tgrelid = c.oid and tgtype & 1 = 0) as "statementTriggers",
    pg_has_role(c.relowner, 'usage') as owned,
    has_schema_privilege(n.oid, 'usage') and (select bool_and(has_table_privilege(c.oid, what))
      from unnest(array['select', 'insert', 'update', 'delete']) what) as writable`;

const LAYOUT = `
  select ${FIELDS} from pg_namespace n join pg_class c on c.relnamespace = n.oid where n.nspname = $1 and c.relname = $2`;

const LAYOUTS = `
  select place::int, ${FIELDS}
  from unnest($1::name[], $2::name[]) with ordinality wanted (schema, name, place)
  join pg_namespace n on n.nspname = schema join pg_class c on c.relnamespace = n.oid and c.relname = name`;

/** In the order of `tables`; null for one that does not exist. */
export async function readLayouts(connection: Connection, tables: readonly TableName[]): Promise<(Layout | null)[]> {
  const [schemas, tableNames] = [tables.map(({ schema }) => schema), tables.map(({ name }) => name)];
  const rows = await connection.query<Layout & { place: number }>(LAYOUTS, [schemas, tableNames]);
  const found = new Map(rows.map(({ place, ...layout }) => [place - 1, layout]));
  return tables.map((_, place) => found.get(place) ?? null);
}

export async function readLayout(connection: Connection, table: TableName): Promise<Layout | null> {
  return (await connection.prepared<Layout>("layout", LAYOUT, [table.schema, table.name]))[0] ?? null;
}

/** Names the table with its partitions, but without the tables that inherit from it. */
export function scopeOf(table: TableName, { kind }: Layout): string {
  return `${kind === "p" ? "" : "only "}${qualified(table)}`;
}

export function columnOf({ columns }: Layout, name: string): LayoutColumn | undefined {
  return columns.find((column) => column.name === name);
}

export function isUnique({ indexes }: Pick<Layout, "indexes">, key: readonly string[]): boolean {
  return indexes.some(({ unique, columns }) => unique && columns.every((name) => key.includes(name)));
}

export function isIndexed({ indexes }: Layout, key: readonly string[]): boolean {
  return indexes.some(({ columns }) => columns.slice(0, key.length).every((name) => key.includes(name)));
}
