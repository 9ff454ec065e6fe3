import type { Connection } from "../../connection.ts";
import { LOCK_NOT_AVAILABLE } from "../../errors.ts";
import { type LocaleAspect, localeAspectsOf } from "../../locale.ts";

export interface CatalogColumn {
  readonly id: number;
  readonly name: string;
  readonly type: string;
  readonly typeOid: number;
  readonly modifier: number;
  readonly notNull: boolean;
  /** "s" for stored, "v" for virtual, else empty. */
  readonly generated: string;
  /** The numbers of the columns that a generated column's expression reads. */
  readonly reads: readonly number[] | null;
  /**
   * A generated column's expression. Null if it uses anything but built-in objects and its own table's columns,
   * or a column with a collation of its own, which the destination's column lacks.
   */
  readonly expression: string | null;
  /** What of the database's locale a generated column's expression depends on. */
  readonly localeAspects: readonly LocaleAspect[] | null;
  /** The value of this column in the rows that existed when it was added with a constant default. */
  readonly fill: string | null;
}

/** One row of pg_class: a table, a partitioned table or a partition. */
export interface Relation {
  readonly oid: number;
  readonly schema: string;
  readonly name: string;
  readonly kind: "r" | "p" | "f";
  readonly logged: boolean;
  /** The OID of the root of its partition tree, if it is a partition. */
  readonly root: number | null;
  /** The OIDs of the tables that it inherits from, unless it is a partition. */
  readonly parents: readonly number[];
  readonly filenode: number;
  /** The OID of its TOAST table, or 0. */
  readonly toast: number;
  /** One of its indexes has an expression or a predicate. */
  readonly indexesExpressions: boolean;
  /** The sum of the `xmin` of its columns' catalog rows. It changes whenever a column is added, dropped or altered. */
  readonly stamp: string;
  /** The highest column number ever used. */
  readonly width: number;
  /** Its replica identity: default (the primary key), nothing, full, or an index. */
  readonly identity: "d" | "n" | "f" | "i";
  readonly identityIndex: readonly number[] | null;
  readonly primaryKey: Readonly<{ oid: number; columns: readonly number[]; deferrable: boolean }> | null;
  readonly columns: readonly CatalogColumn[];
  /** The OID of its row in `pg_publication_rel`, by the name of each publication that lists it. */
  readonly listings: Readonly<Record<string, number>>;
  /** A publication may send only some of its columns, so under REPLICA IDENTITY FULL its updates would be refused. */
  readonly publishedInPart: boolean;
  readonly owned: boolean;
  readonly readable: boolean;
  /** Row-level security applies to our user. */
  readonly hidesRows: boolean;
  /** Every transaction below this 64-bit id had ended when this was read. */
  readonly horizon: string;
}

/** The SQLSTATEs that say that a table is locked, or was dropped, renamed or published by someone else meanwhile. */
export const LOCKED_OR_CHANGED = [LOCK_NOT_AVAILABLE, "40P01", "42P01", "3F000", "42704", "42710"];

const DEFAULT_COLLATION = 100;
export const FIRST_USER_OID = 16_384;
export const USER_RELATIONS = `
  pg_class c join pg_namespace n on n.oid = c.relnamespace
  where c.oid >= ${FIRST_USER_OID} and c.relpersistence <> 't' and n.nspname not in ('information_schema', 'syncflow')`;

/** SQL for `Relation.stamp`. */
export function stampOf(relation: string): string {
  return `(select coalesce(sum(xmin::text::bigint), 0)::text from pg_attribute where attrelid = ${relation} and attnum > 0)`;
}

// Older servers lack these two columns of the catalog. Read from JSON, they are then NULL.
export const PUBLISHED_IN_PART = `
  c.oid in (select prrelid from pg_publication_rel r join pg_publication p on p.oid = prpubid
            where (pubupdate or pubdelete) and to_jsonb(r) ->> 'prattrs' is not null)
  or exists (select from pg_publication p where (pubupdate or pubdelete) and to_jsonb(p) ->> 'pubgencols' = 'n')
    and c.oid in (select attrelid from pg_attribute where attgenerated <> '' and not attisdropped)`;

const RELATIONS = `
  select c.oid, n.nspname as schema, c.relname as name, c.relkind as kind, c.relpersistence = 'p' as logged,
    case when c.relispartition then pg_partition_root(c.oid)::oid end as root,
    to_json(array(select inhparent::bigint from pg_inherits where inhrelid = c.oid and not c.relispartition)) as parents,
    c.relfilenode as filenode, c.reltoastrelid as toast, c.relnatts as width, c.relreplident as identity,
    (select pg_snapshot_xmin(pg_current_snapshot())::text) as horizon,
    c.oid in (select indrelid from pg_index where indexprs is not null or indpred is not null) as "indexesExpressions",
    ${stampOf("c.oid")} as stamp,
    (select to_json((indkey::int2[])[0:indnkeyatts - 1]) from pg_index where indrelid = c.oid and indisreplident) as "identityIndex",
    (select json_build_object('oid', oid::bigint, 'columns', conkey, 'deferrable', condeferrable)
     from pg_constraint where conrelid = c.oid and contype = 'p') as "primaryKey",
    (select coalesce(json_agg(json_build_object(
       'id', attnum, 'name', attname, 'type', format_type(atttypid, atttypmod), 'typeOid', atttypid::bigint,
       'modifier', atttypmod, 'notNull', attnotnull, 'generated', attgenerated,
       'reads', case when attgenerated <> '' then array(
         select distinct number[1]::int from pg_attrdef, regexp_matches(adbin::text, ':varattno ([0-9]+)', 'g') number
         where adrelid = attrelid and adnum = attnum order by 1) end,
       'fill', case when atthasmissing then array_to_string(attmissingval, '') end,
       'localeAspects', case when attgenerated <> '' then (
         select ${localeAspectsOf("adbin")} from pg_attrdef where adrelid = attrelid and adnum = attnum) end,
       'expression', case when attgenerated <> '' then (
         select pg_get_expr(adbin, adrelid) from pg_attrdef d where adrelid = attrelid and adnum = attnum and not exists (
           select from pg_depend where refobjid >= ${FIRST_USER_OID} and not case refclassid
               when 'pg_class'::regclass then refobjid = c.oid and refobjsubid >= 0 and not exists (
                 select from pg_attribute used where (used.attrelid, used.attnum) = (c.oid, refobjsubid)
                   and used.attnum <> d.adnum and used.attcollation not in (0, ${DEFAULT_COLLATION}))
               when 'pg_type'::regclass then refobjid in (select atttypid from pg_attribute where attrelid = c.oid)
               else false end
             and ((classid, objid) = ('pg_attrdef'::regclass, d.oid) or (classid, objid, objsubid) = ('pg_class'::regclass, attrelid, attnum)))
       ) end) order by attnum), '[]')
     from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped) as columns,
    (select coalesce(json_object_agg(pubname, r.oid::bigint), '{}')
     from pg_publication_rel r join pg_publication p on p.oid = prpubid where prrelid = c.oid) as listings,
    ${PUBLISHED_IN_PART} as "publishedInPart",
    pg_has_role(c.relowner, 'usage') as owned,
    coalesce(has_table_privilege(c.oid, 'select') and has_schema_privilege(n.oid, 'usage'), true) as readable,
    c.relrowsecurity and not (select rolsuper or rolbypassrls from pg_roles where rolname = current_user)
      and (c.relforcerowsecurity or not pg_has_role(c.relowner, 'usage')) as "hidesRows"
  from ${USER_RELATIONS} and (c.relkind in ('r', 'p') or c.relkind = 'f' and c.relispartition)
    and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')`;

/** Reads every user table, or only those with the OIDs `only` and their partitions. */
export async function readRelations(connection: Connection, only?: readonly number[]): Promise<Relation[]> {
  if (only === undefined) return connection.query<Relation>(`${RELATIONS} order by c.oid`);
  const oids = `'{${only.join()}}'::oid[]`;
  const tree = `array(select relid::oid from unnest(${oids}) chosen, pg_partition_tree(chosen)) || ${oids}`;
  return connection.query<Relation>(`${RELATIONS} and c.oid = any (${tree}) order by c.oid`);
}
