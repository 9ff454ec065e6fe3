import type { Target } from "../../../domain/table.ts";
import type { Connection } from "../connection.ts";
import { identifier } from "../quote.ts";
import { PART_KINDS, type PartKind } from "./part.ts";

/** A part of a table as the destination's catalog shows it, whoever made it. */
export interface Present {
  /** The table's OID, and its name in SQL. */
  readonly relation: number;
  readonly table: string;
  readonly kind: PartKind;
  readonly name: string;
  /** What it is, apart from its own name and its table's. */
  readonly printed: string;
  /** The statements that remove it. Null for a column's type. */
  readonly removal: string | null;
  /** The columns and indexes that it is built on, as `useOf` writes them. */
  readonly uses: readonly string[];
}

const columnsOf = (relation: string, numbers: string): string =>
  `array(select attname::text from unnest(${numbers}) with ordinality k (number, place)
     join pg_attribute on attrelid = ${relation} and attnum = number order by place)`;
const uses = (relation: string, numbers: string): string =>
  `array(select ${relation} || ' column ' || name from unnest(${columnsOf(relation, numbers)}) name)`;

const PRESENT = `
  with tables as (select oid as relation, oid::regclass::text as whole from pg_class where oid = any ($1::oid[])),
  columns as (
    select relation, whole, a.*, pg_get_expr(adbin, adrelid) as value, array[relation || ' column ' || attname] as uses,
      format('alter table %s alter %I ', whole, attname) as altering
    from tables join pg_attribute a on attrelid = relation and attnum > 0 and not attisdropped
    left join pg_attrdef on adrelid = relation and adnum = attnum),
  indexes as (
    select relation, whole, i.*, relname as name from tables join pg_index i on indrelid = relation
    join pg_class c on c.oid = indexrelid where not indisprimary)
  select relation, whole as table, 'column type' as kind, attname::text as name, '' as printed, null as removal, uses
  from columns join pg_type t on t.oid = atttypid where typname = 'citext'
  union all
  select relation, whole, 'not null', attname, '', concat(altering, 'drop identity if exists; ', altering, 'drop not null'), uses
  from columns where attnotnull
  union all
  select relation, whole, 'default', attname, value, altering || 'drop default', uses
  from columns where value not like 'nextval(%' and attgenerated = ''
  union all
  select relation, whole, 'counter', attname, '', case when attidentity <> '' then altering || 'drop identity if exists'
    else concat(altering, 'drop default', '; drop sequence ' || pg_get_serial_sequence(whole, attname)) end, uses
  from columns where attidentity <> '' or value like 'nextval(%'
  union all
  select relation, whole, 'check', conname, pg_get_constraintdef(oid),
    format('alter table %s drop constraint if exists %I', whole, conname), ${uses("relation", "conkey")}
  from tables join pg_constraint on conrelid = relation where contype = 'c'
  union all
  select relation, whole, 'foreign key', conname,
    to_json(${columnsOf("relation", "conkey")} || array[nspname::text, relname::text] || ${columnsOf("confrelid", "confkey")}
      || array[confdeltype::text || confupdtype::text, case when convalidated then 'valid' else 'not valid' end])::text,
    format('alter table %s drop constraint if exists %I', whole, conname),
    ${uses("relation", "conkey")} || ${uses("confrelid", "confkey")}
      || array[confrelid || ' key ', confrelid || ' index ' || (select relname from pg_class where oid = conindid)]
  from tables join pg_constraint on conrelid = relation join pg_class c on c.oid = confrelid
  join pg_namespace n on n.oid = relnamespace where contype = 'f'
  union all
  select relation, whole, 'index', name,
    concat(indisunique, indisvalid, substring(pg_get_indexdef(indexrelid) from ' USING [a-z]+ [(].*')),
    coalesce((select format('alter table %s drop constraint %I', whole, conname) from pg_constraint
              where conindid = indexrelid and conrelid = relation and contype in ('u', 'x')), 'drop index ' || indexrelid::regclass),
    ${uses("relation", `array(select refobjsubid from pg_depend where classid = 'pg_class'::regclass and objid = indexrelid and refobjid = relation)`)}
  from indexes
  union all
  select relation, whole, 'trigger', tgname, proname || ' ' || prosrc,
    concat(format('drop trigger %I on %s', tgname, whole), case when not exists
      (select from pg_trigger other where other.tgfoid = p.oid and other.oid <> t.oid) then '; drop function ' || p.oid::regprocedure end), '{}'
  from tables join pg_trigger t on tgrelid = relation join pg_proc p on p.oid = tgfoid where not tgisinternal
  union all
  select relation, whole, 'comment', '', description, format('comment on table %s is null', whole), '{}'
  from tables, obj_description(relation, 'pg_class') description where description is not null
  union all
  select relation, whole, 'column comment', attname, description, format('comment on column %s.%I is null', whole, attname), '{}'
  from columns, col_description(relation, attnum) description where description is not null
  union all
  select relation, whole, 'index comment', name, description, format('comment on index %s is null', indexrelid::regclass), '{}'
  from indexes, obj_description(indexrelid, 'pg_class') description where description is not null`;

export function readPresent(connection: Connection, relations: readonly number[]): Promise<Present[]> {
  return connection.query(PRESENT, [[...new Set(relations)]]);
}

/** A foreign key uses the `key` of its parent, whichever index that is. */
export function useOf(relation: number, what: "column" | "index" | "key", name = ""): string {
  return `${relation} ${what} ${name}`;
}

/** Tells the parts of all tables apart. */
export function idOf({ relation, kind, name }: Pick<Present, "relation" | "kind" | "name">): string {
  return `${relation} ${kind} ${name}`;
}

/** The foreign keys among `all` that must go before the part is dropped, or its column gets another type. */
export function keysOn(part: Pick<Present, "relation" | "kind" | "name">, all: readonly Present[]): Present[] {
  if (part.kind !== "index" && part.kind !== "column type") return [];
  const use = useOf(part.relation, part.kind === "index" ? "index" : "column", part.name);
  return all.filter((each) => each.kind === "foreign key" && each.uses.includes(use));
}

/** The statements that drop the parts, in an order that works. A citext column goes back to its type in `target`. */
export function removals(parts: readonly Present[], target?: Target): string[] {
  const rank = ({ kind }: Present): number => PART_KINDS.indexOf(kind);
  return [...new Set(parts)]
    .toSorted((a, b) => rank(b) - rank(a))
    .map(({ table, name, removal }) => {
      const type = target?.columns.find((column) => column.name === name)?.type ?? "text";
      return removal ?? `alter table ${table} alter ${identifier(name)} type ${type}`;
    });
}
