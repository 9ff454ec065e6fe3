import type { TableName } from "../../../domain/table-name.ts";
import type { Target } from "../../../domain/table.ts";
import type { Connection } from "../connection.ts";
import { identifier, literal, qualified } from "../quote.ts";
import { WITH_PARTITIONS } from "../rule-queries.ts";

export interface LayoutColumn {
  readonly name: string;
  readonly type: string;
  /** For a domain, the type that it is built on. Otherwise the same as `type`. */
  readonly baseType: string;
  readonly typeOid: number;
  /** The type whose binary form it takes: a domain's base, and text for an enum. */
  readonly binaryOid: number;
  /** Its `atttypmod`, which is negative where the type has no modifier, and the type without that. */
  readonly modifier: number;
  readonly bareType: string;
  /** The type of an array of its values. Null if there is none, or if its text is not separated by commas. */
  readonly arrayType: string | null;
  /** It is an array, or a domain over one. */
  readonly isArray: boolean;
  readonly generated: boolean;
  readonly alwaysIdentity: boolean;
  readonly notNull: boolean;
  /** An insert that leaves it out fails. */
  readonly required: boolean;
}

/** A table as it really is in the destination, whoever made it. */
export interface Layout {
  readonly oid: number;
  /** Changes with anything that decides which statements write the table. */
  readonly stamp: string;
  /** Its `relkind`. */
  readonly kind: string;
  readonly estimatedRows: number;
  readonly columns: readonly LayoutColumn[];
  /** Only valid indexes on plain columns that cover every row. */
  readonly indexes: readonly { readonly name: string; readonly unique: boolean; readonly columns: readonly string[] }[];
  readonly primaryKey: { readonly name: string; readonly columns: readonly string[] } | null;
  /** A foreign key points to it, or to one of its partitions. */
  readonly referenced: boolean;
  /** It has a foreign key, or one of its partitions has. */
  readonly references: boolean;
  readonly triggers: boolean;
  /** It has a trigger that fires once for each statement, even a statement without rows. */
  readonly statementTriggers: boolean;
  readonly rules: boolean;
  readonly owned: boolean;
  /** Its row-level security applies to our role. */
  readonly hidesRows: boolean;
  readonly writable: boolean;
}

const names = (numbers: string): string =>
  `array(select (select attname from pg_attribute where attrelid = c.oid and attnum = number) from unnest(${numbers}) number)`;

/** `Layout.stamp` for the row `c` of `pg_class`. It is no MD5, which a server in FIPS mode lacks. */
export const STAMP = `hashtextextended(concat(c.oid, c.relhasrules,
  array(select (attnum, attname, atttypid, atttypmod, attcollation, attgenerated, attidentity)
    from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum),
  array(select indexrelid from pg_index where indrelid = c.oid and indisvalid order by 1),
  exists (select from pg_trigger where tgrelid = c.oid and tgtype & 1 = 0)) collate "C", 0)::text`;

/** An enforced foreign key gives both of its tables triggers. This spares most tables a scan of all constraints. */
const MAY_HAVE_FOREIGN_KEYS = "(c.relhastriggers or c.relkind = 'p')";

const FIELDS = `
  c.oid, ${STAMP} as stamp, c.relhasrules as rules, c.relkind as kind, greatest(c.reltuples, pg_stat_get_live_tuples(c.oid))::float8 as "estimatedRows",
    (select coalesce(json_agg(json_build_object(
       'name', attname, 'type', format_type(atttypid, atttypmod), 'typeOid', atttypid::int8,
       'baseType', case typtype when 'd' then format_type(typbasetype, typtypmod) else format_type(atttypid, atttypmod) end,
       'binaryOid', case typtype when 'd' then typbasetype when 'e' then 'pg_catalog.text'::regtype::oid else atttypid end::int8,
       'modifier', atttypmod, 'bareType', format_type(atttypid, -1), 'isArray', typcategory = 'A',
       'arrayType', case when typarray <> 0 and typdelim = ',' then format_type(typarray, -1) end,
       'generated', attgenerated <> '', 'alwaysIdentity', attidentity = 'a',
       'notNull', attnotnull, 'required', attnotnull and not atthasdef and attidentity = '') order by attnum), '[]')
     from pg_attribute, lateral (select * from pg_type where oid = atttypid offset 0) t
     where attrelid = c.oid and attnum > 0 and not attisdropped) as columns,
    (select coalesce(json_agg(json_build_object('name', indexrelid::regclass, 'unique', indisunique and indimmediate,
       'columns', ${names("(indkey::int2[])[0:indnkeyatts - 1]")})), '[]')
     from pg_index where indrelid = c.oid and indisvalid and indpred is null and indexprs is null) as indexes,
    (select json_build_object('name', conname, 'columns', ${names("conkey")})
     from pg_constraint where conrelid = c.oid and contype = 'p') as "primaryKey",
    ${MAY_HAVE_FOREIGN_KEYS} and exists (select from pg_constraint where confrelid = any (${WITH_PARTITIONS})) as referenced,
    ${MAY_HAVE_FOREIGN_KEYS} and exists (select from pg_constraint where conrelid = any (${WITH_PARTITIONS}) and contype = 'f') as "references",
    exists (select from pg_trigger where tgrelid = c.oid and not tgisinternal and tgenabled = 'O') as triggers,
    exists (select from pg_trigger where tgrelid = c.oid and tgtype & 1 = 0) as "statementTriggers",
    pg_has_role(c.relowner, 'usage') as owned, c.relrowsecurity and row_security_active(c.oid) as "hidesRows",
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

/** The condition for the target's rows, which in a merged table are its tenant's. */
export function ofTenant({ tenant }: Target): string {
  return tenant ? `${identifier(tenant.column)} = ${literal(tenant.value)}` : "true";
}

const columnsByName = new WeakMap<Layout, ReadonlyMap<string, LayoutColumn>>();

export function columnOf(layout: Layout, name: string): LayoutColumn | undefined {
  let byName = columnsByName.get(layout);
  if (!byName) columnsByName.set(layout, (byName = new Map(layout.columns.map((column) => [column.name, column]))));
  return byName.get(name);
}

/** Whether the table has columns that only the destination knows. */
export function hasOwnColumns(target: Target, { columns }: Layout): boolean {
  return columns.length > target.columns.length;
}

export function isUnique({ indexes }: Pick<Layout, "indexes">, key: readonly string[]): boolean {
  return indexes.some(({ unique, columns }) => unique && columns.every((name) => key.includes(name)));
}

export function isIndexed({ indexes }: Layout, key: readonly string[]): boolean {
  return indexes.some(({ columns }) => columns.slice(0, key.length).every((name) => key.includes(name)));
}
