// pg_dump gives a table as one statement. To alter a table that differs, its parts are read from the catalog.

import type { TableName } from "../../../../domain/table-name.ts";
import type { Connection } from "../../connection.ts";

export interface ColumnFacts {
  readonly name: string;
  readonly type: string;
  /** Null for the type's own. */
  readonly collation: string | null;
  /** The table declares it, and does not only inherit it. */
  readonly local: boolean;
  readonly inherited: boolean;
  /** `attgenerated`. For a generated column, `expression` computes it. For any other it is the default. */
  readonly generated: string;
  readonly expression: string | null;
  readonly notNull: boolean;
  /** From Postgres 18 on, a NOT NULL is a constraint with a name. */
  readonly notNullName: string | null;
  readonly statistics: number;
  readonly storage: "p" | "e" | "m" | "x";
  readonly compression: "" | "p" | "l";
  readonly options: readonly string[];
}

export interface CheckFacts {
  readonly name: string;
  /** Without NOT VALID. */
  readonly definition: string;
  readonly valid: boolean;
  readonly local: boolean;
}

/** A table, a view or a materialized view. */
export interface Relation extends TableName {
  readonly oid: number;
  /** `relkind`. */
  readonly kind: string;
  readonly unlogged: boolean;
  readonly readable: boolean;
  readonly populated: boolean;
  /** The tables that it inherits from, or is a partition of. */
  readonly parents: readonly number[];
  readonly partitionKey: string | null;
  /** For a partition: its FOR VALUES clause, and the condition that its rows meet. */
  readonly bound: string | null;
  readonly condition: string | null;
  /** All else that no ALTER TABLE of ours changes: its access method, its type, its foreign server. */
  readonly fixed: string;
  readonly options: readonly string[];
  /** `relreplident`. */
  readonly identity: string;
  readonly forcesRowSecurity: boolean;
  readonly columns: readonly ColumnFacts[];
  readonly checks: readonly CheckFacts[];
}

export interface TypeFacts {
  readonly oid: number;
  readonly name: string;
  /** Null unless it is an enum. */
  readonly labels: readonly string[] | null;
  /** The rest is for a domain. `base` includes the collation. */
  readonly base: string;
  readonly default: string | null;
  readonly notNull: boolean;
  readonly checks: readonly CheckFacts[];
}

/** Something that belongs to a table or a domain, such as an index or a trigger. */
export interface Part {
  readonly catalog: number;
  readonly oid: number;
  readonly name: string | null;
  readonly host: number;
  /** For an index, or a constraint that has one: its OID and statement, and the partitioned index that it is part of. */
  readonly index: number | null;
  readonly indexSql: string | null;
  readonly parentIndex: number | null;
  /** For a constraint. */
  readonly definition: string | null;
  /** For a foreign key: the table that it points to, and whether it changes rows. */
  readonly references: number | null;
  readonly cascades: boolean;
}

const USERS = "nspname !~ '^pg_' and nspname <> 'information_schema'";

const checksWhere = (condition: string): string => `
  (select coalesce(json_agg(json_build_object('name', conname, 'valid', convalidated, 'local', conislocal,
     'definition', regexp_replace(pg_get_constraintdef(oid), ' NOT VALID$', '')) order by conname), '[]')
   from pg_constraint where ${condition} and contype = 'c')`;

// Of SyncFlow's own schema, only the partitions count: they hold rows that wait for their real partition.
const RELATIONS = `
  select c.oid, nspname as schema, relname as name, relkind as kind, relpersistence = 'u' as unlogged, relispopulated as populated,
    has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select') as readable,
    to_json(array(select inhparent::int8 from pg_inherits where inhrelid = c.oid order by inhseqno)) as parents,
    case when relkind = 'p' then pg_get_partkeydef(c.oid) end as "partitionKey",
    pg_get_expr(relpartbound, c.oid) as bound,
    case when relispartition then coalesce(pg_get_partition_constraintdef(c.oid), 'true') end as condition,
    concat_ws(' ', (select amname from pg_am where oid = relam), nullif(reloftype, 0)::regtype,
      (select (srvname, ftoptions, array(select attfdwoptions::text from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum))::text
       from pg_foreign_table join pg_foreign_server s on s.oid = ftserver where ftrelid = c.oid)) as fixed,
    coalesce(reloptions, '{}') || array(select 'toast.' || unnest(t.reloptions) from pg_class t where t.oid = c.reltoastrelid) as options,
    relreplident as identity, relforcerowsecurity as "forcesRowSecurity",
    (select coalesce(json_agg(json_build_object(
       'name', attname, 'type', format_type(atttypid, atttypmod), 'local', attislocal, 'inherited', attinhcount > 0,
       'collation', case when attcollation <> (select typcollation from pg_type where oid = atttypid) then attcollation::regcollation::text end,
       'generated', attgenerated,
       'expression', case when atthasdef then (select pg_get_expr(adbin, adrelid) from pg_attrdef where adrelid = c.oid and adnum = attnum) end,
       'notNull', attnotnull and k.convalidated is not false, 'notNullName', case when k.conislocal then k.conname end,
       'statistics', coalesce(attstattarget, -1), 'storage', attstorage, 'compression', attcompression,
       'options', coalesce(attoptions, '{}')) order by attnum), '[]')
     from pg_attribute left join pg_constraint k on conrelid = c.oid and contype = 'n' and conkey[1] = attnum
     where attrelid = c.oid and attnum > 0 and not attisdropped) as columns,
    case when relchecks > 0 then ${checksWhere("conrelid = c.oid")} else '[]' end as checks
  from pg_class c join pg_namespace n on n.oid = relnamespace
  where relkind in ('r', 'p', 'f', 'v', 'm') and ${USERS} and (nspname <> 'syncflow' or relispartition)`;

const TYPES = `
  select t.oid, t.oid::regtype::text as name, typnotnull as "notNull", pg_get_expr(typdefaultbin, 0) as default,
    case when typtype = 'e' then to_json(array(select enumlabel from pg_enum where enumtypid = t.oid order by enumsortorder)) end as labels,
    concat(format_type(typbasetype, typtypmod), ' ', typcollation::regcollation) as base, ${checksWhere("contypid = t.oid")} as checks
  from pg_type t join pg_namespace n on n.oid = typnamespace where typtype in ('e', 'd') and ${USERS}`;

const plainParts = (catalog: string, host: string): string =>
  `select tableoid, oid, null, ${host}, null, null, null, false from ${catalog}`;

const PARTS = `
  select catalog, part.oid, name, host, index, pg_get_indexdef(index) as "indexSql", definition, refers as references, cascades,
    (select inhparent from pg_inherits where inhrelid = index) as "parentIndex"
  from (
    select c.tableoid, c.oid, relname, indrelid, c.oid, null, null::oid, false from pg_index join pg_class c on c.oid = indexrelid
    where not exists (select from pg_constraint where conrelid = indrelid and conindid = c.oid and contype <> 'f')
    union all
    select tableoid, oid, conname, coalesce(nullif(conrelid, 0), contypid), case when contype <> 'f' then nullif(conindid, 0) end,
      pg_get_constraintdef(oid), nullif(confrelid, 0), contype = 'f' and array[confdeltype, confupdtype]::text[] && '{c,n,d}'
    from pg_constraint where contype <> 'n' or not convalidated
    union all
    select c.tableoid, c.oid, relname, refobjid, null, null, null, false from pg_class c join pg_depend on classid = c.tableoid and objid = c.oid
    where relkind = 'S' and refclassid = c.tableoid and deptype in ('a', 'i')
    union all ${plainParts("pg_trigger where not tgisinternal", "tgrelid")}
    union all ${plainParts("pg_rewrite", "ev_class")}
    union all ${plainParts("pg_policy", "polrelid")}
    union all ${plainParts("pg_attrdef", "adrelid")}
    union all ${plainParts("pg_statistic_ext", "stxrelid")}
  ) part (catalog, oid, name, host, index, definition, refers, cascades)
  where host >= 16384 and not exists (select from pg_class where oid = host and (relkind = 't' or relpersistence = 't'))`;

export interface Facts {
  readonly relations: Relation[];
  readonly types: TypeFacts[];
  readonly parts: Part[];
}

/** The connection's search path must be `pg_catalog` alone, so that names are qualified as pg_dump qualifies them. */
export async function readFacts(connection: Connection): Promise<Facts> {
  return {
    relations: await connection.query<Relation>(RELATIONS),
    types: await connection.query<TypeFacts>(TYPES),
    parts: await connection.query<Part>(PARTS),
  };
}
