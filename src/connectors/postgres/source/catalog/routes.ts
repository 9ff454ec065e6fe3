// A route is one way in which a publication covers a relation: by its own name, by an ancestor's, by a schema, or as
// one of all tables. Its text is made of the OIDs and `xmin`s of the catalog rows that it rests on. So a route that two
// cuts both show has held without a break between them.

import type { Connection } from "../../connection.ts";
import { literal } from "../../quote.ts";

/** How the changes of one relation get into the stream. */
export interface Routing {
  readonly routes: readonly string[];
  /** The `xmin`s of the rows that attach a partition and its ancestors. Empty for any other table. */
  readonly attachment: string;
  /** It is published under an ancestor's name (`publish_via_partition_root`), so its own TRUNCATE is left out. */
  readonly viaRoot: boolean;
}

const BY_OWN_NAME = "table";

// A publication's schemas are read from `pg_depend`, since Postgres 14 lacks their catalog. A table's row there changes
// when the table moves to another schema.
const routingsOf = (leaves: readonly number[], publications: readonly string[]): string => `
  with recursive lineage (leaf, relation, attachment) as (
    select oid, oid, '' from unnest('{${leaves.join()}}'::oid[]) oid
    union all
    select leaf, inhparent, attachment || '/' || i.xmin::text
    from lineage join pg_class c on c.oid = relation and relispartition join pg_inherits i on inhrelid = relation
  ), publications as (
    select oid, xmin::text as stamp, puballtables, pubviaroot from pg_publication
    where pubname in (${publications.map(literal).join()})
  ), schemas as materialized (
    select stamp, pubviaroot, entry.objid as entry, named.refobjid as schema
    from publications p join pg_depend entry on entry.refclassid = 'pg_publication'::regclass and entry.refobjid = p.oid
      and entry.classid = to_regclass('pg_catalog.pg_publication_namespace')
    join pg_depend named on (named.classid, named.objid) = (entry.classid, entry.objid)
      and named.refclassid = 'pg_namespace'::regclass
  ), entries as (
    select leaf, null as route, attachment, false as via_root from lineage
    union all
    select leaf, 'all ' || stamp, '', pubviaroot and relation <> leaf from lineage, publications where puballtables
    union all
    select leaf, concat_ws(' ', case relation when leaf then '${BY_OWN_NAME}' else 'ancestor' || attachment end, stamp, r.oid),
      '', pubviaroot and relation <> leaf
    from lineage join pg_publication_rel r on prrelid = relation join publications p on p.oid = prpubid
    union all
    select leaf, concat_ws(' ', 'schema' || attachment, stamp, entry, d.xmin), '', pubviaroot and relation <> leaf
    from lineage join pg_depend d on d.classid = 'pg_class'::regclass and d.objid = relation
      and d.refclassid = 'pg_namespace'::regclass
    join schemas on schema = d.refobjid
  )
  select leaf, array_remove(array_agg(distinct route collate "C"), null) as routes,
    max(attachment collate "C") as attachment, bool_or(via_root) as "viaRoot"
  from entries group by leaf`;

/** By the OID of each of `leaves`. */
export async function readRoutings(
  connection: Connection,
  leaves: readonly number[],
  publications: readonly string[],
): Promise<Map<number, Routing>> {
  const rows = await connection.query<Routing & { leaf: number }>(routingsOf(leaves, publications));
  return new Map(rows.map(({ leaf, ...routing }) => [leaf, routing]));
}

export function unbrokenRoutes(before: Routing, now: Routing): string[] {
  return before.routes.filter((route) => now.routes.includes(route));
}

/** Postgres refuses SET UNLOGGED only for a table that a publication names. */
export function keepsLogged(route: string): boolean {
  return route.startsWith(BY_OWN_NAME);
}
