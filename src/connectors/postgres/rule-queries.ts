// Both ends read a table's checks and partitions with these queries, so that their texts can be compared. The search
// path must be pg_catalog alone, under which every other name is printed with its schema.

import type { SourceCheck, SourcePartition } from "../../domain/table-rules.ts";

/** The OIDs of the row `c` of `pg_class` and of its partitions. Unlike `pg_partition_tree`, it locks none of them. */
export const WITH_PARTITIONS = `case c.relkind when 'p' then array(
  with recursive tree (relation) as (select c.oid union all select inhrelid from tree join pg_inherits on inhparent = relation)
  select relation from tree) else array[c.oid] end`;

export interface CheckRow extends SourceCheck {
  readonly oid: number;
  /** The OID of the table that was asked about. */
  readonly table: number;
  readonly kind: "table" | "domain";
  /** The quoted name of the table, ancestor, partition or domain that has the check. */
  readonly holder: string;
  /** For a domain's check, the type that the domain is built on. */
  readonly domainBase: string | null;
  readonly validated: boolean;
  readonly callsUsersFunction: boolean;
  readonly comment: string | null;
  readonly owned: boolean;
}

/** The checks that the rows of these tables must pass. From Postgres 18 on, a NOT NULL may be NOT VALID, and so is one. */
export function checksOf(tables: readonly number[]): string {
  return `
    with recursive asked as (select oid, relkind from pg_class where oid = any ('{${tables.join()}}'::oid[])),
      ancestors (asked, oid) as (
        select oid, oid from asked union select asked, inhparent from ancestors join pg_inherits on inhrelid = oid),
      relations (asked, oid) as (
        select * from ancestors union select c.oid, unnest(${WITH_PARTITIONS}) from asked c),
      types (asked, name, oid) as (
        select attrelid, attname, atttypid from asked join pg_attribute on attrelid = oid and attnum > 0 and not attisdropped
        union
        select asked, name, part from types join pg_type t using (oid), lateral (
          select typbasetype union all select typelem
          union all select rngsubtype from pg_range where t.oid in (rngtypid, rngmultitypid)
          union all select atttypid from pg_attribute where attrelid = typrelid and attnum > 0) parts (part)
        where part <> 0),
      checks (asked, oid, columns, holder, base, owner) as (
        select asked, k.oid, array(select attname from pg_attribute where attrelid = conrelid and attnum = any (conkey)),
          conrelid::regclass::text, null, relowner
        from relations join pg_class c using (oid) join pg_constraint k on conrelid = c.oid
        where (contype = 'c' or contype = 'n' and not convalidated) and coninhcount = 0 and (conrelid = asked or not connoinherit)
        union all
        select asked, k.oid, array[name], contypid::regtype::text, format_type(typbasetype, typtypmod), typowner
        from types join pg_type t using (oid) join pg_constraint k on contypid = t.oid where contype = 'c')
    select oid, asked as table, conname as name, to_json(columns) as columns, holder, base as "domainBase",
      case contypid when 0 then 'table' else 'domain' end as kind,
      regexp_replace(pg_get_constraintdef(oid), ' NOT VALID$', '') as definition, convalidated as validated,
      exists (select from pg_depend where classid = 'pg_constraint'::regclass and objid = oid
              and refclassid = 'pg_proc'::regclass) as "callsUsersFunction",
      obj_description(oid, 'pg_constraint') as comment, pg_has_role(owner, 'usage') as owned
    from checks join pg_constraint using (oid)`;
}

export interface PartitionRow extends SourcePartition {
  readonly oid: number;
  readonly parentOid: number | null;
}

/** The table itself, whose `bound` means nothing, and then its partitions at every level. */
export function partitionTreeOf(table: number): string {
  return `
    with recursive tree (relid, parentrelid, level) as (
      select ${table}::oid, null::oid, 0
      union all
      select inhrelid, relid, level + 1 from tree join pg_inherits on inhparent = relid
      join pg_class on oid = inhrelid and relispartition)
    select c.oid, n.nspname as schema, c.relname as name, parentrelid as "parentOid",
      (select json_build_object('schema', nspname, 'name', relname) from pg_class p join pg_namespace m on m.oid = p.relnamespace
       where p.oid = parentrelid and level > 1) as parent,
      pg_get_expr(c.relpartbound, 0) as bound, pg_get_partkeydef(c.oid) as "partitionKey"
    from tree join pg_class c on c.oid = relid join pg_namespace n on n.oid = c.relnamespace order by level, c.oid`;
}
