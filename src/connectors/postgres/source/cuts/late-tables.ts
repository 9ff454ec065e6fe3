// A cut may show only the relations that were published before its slot was begun. For a later one, a transaction that
// wrote to it while it was unpublished can still be open, and those changes would be in neither the snapshot nor the
// stream. Such a relation is late, and so is one that is not published at all yet. It waits for another cut.

import type { SourceTable } from "../../../../domain/source-table.ts";
import { sameTable } from "../../../../domain/table-name.ts";
import type { Connection } from "../../connection.ts";
import { literal } from "../../quote.ts";
import { catalogStateOf } from "../catalog/catalog-state.ts";
import type { Relation } from "../catalog/relations.ts";
import type { TableTree } from "../catalog/tables.ts";

interface Listings {
  /** Changes when one of the publications is altered, or gains or loses a schema. */
  readonly stamp: string;
  /** By the OID of each row in `pg_publication_rel`, its relation. A partitioned one is given as its tree's root. */
  readonly relations: Readonly<Record<string, number>>;
}

// A publication's schemas are read from `pg_depend`, since Postgres 14 lacks their catalog.
export function readListings(connection: Connection, publications: readonly string[]): Promise<Listings> {
  return connection.one<Listings>(`
    with ours as (select oid, xmin::text as stamp from pg_publication where pubname in (${publications.map(literal).join()}))
    select array(
        select stamp from ours
        union all
        select objid::text from ours join pg_depend on refclassid = 'pg_publication'::regclass and refobjid = ours.oid
        where classid <> 'pg_publication_rel'::regclass order by 1)::text as stamp,
      (select coalesce(json_object_agg(r.oid, (case relkind when 'p' then pg_partition_root(c.oid)::oid else c.oid end)::bigint), '{}')
       from ours join pg_publication_rel r on prpubid = ours.oid join pg_class c on c.oid = prrelid) as relations`);
}

/** The OIDs of the relations that were published since `before`. Null if that could be any of them. */
export async function relationsListedSince(
  connection: Connection,
  publications: readonly string[],
  before: Listings,
): Promise<number[] | null> {
  const { stamp, relations } = await readListings(connection, publications);
  if (stamp !== before.stamp) return null;
  return Object.entries(relations).flatMap(([listing, oid]) => (listing in before.relations ? [] : oid));
}

export interface Postponement {
  /** What the cut may show. A partitioned table is without its late partitions. */
  readonly shown: readonly TableTree[];
  readonly postponed: readonly TableTree[];
}

/** Null if the `followed` tables cannot be brought up to date without the late relations. */
export function postponeLate(
  trees: readonly TableTree[],
  late: ReadonlySet<number>,
  followed: readonly SourceTable[],
): Postponement | null {
  const isLate = ({ oid, root }: Relation): boolean => late.has(oid) || late.has(root ?? 0);
  const known = new Set(
    followed.flatMap((table) => [Number(table.shape.id), ...catalogStateOf(table).leaves.map(({ oid }) => oid)]),
  );
  const relations = trees.flatMap(({ table, leaves }) => [table, ...leaves]);
  // Left out, it would count as dropped.
  if (relations.some((relation) => isLate(relation) && known.has(relation.oid))) return null;
  const postponed = trees.filter(({ table }) => isLate(table));
  // Both halves of a swap must reach the destination together.
  if (postponed.some(({ table }) => followed.some(({ shape }) => sameTable(shape, table)))) return null;
  const shown = trees
    .filter(({ table }) => !isLate(table))
    .map(({ table, leaves }) => ({ table, leaves: leaves.filter((leaf) => !isLate(leaf)) }));
  return { shown, postponed };
}

/** A table cannot be made in the destination before one whose row type it uses. */
export function usesRowTypeOf(tables: readonly SourceTable[], postponed: readonly TableTree[]): boolean {
  const ids = new Set(postponed.map(({ table }) => String(table.oid)));
  return tables.some(({ shape }) => shape.types.some((type) => type.kind === "composite" && ids.has(type.table ?? "")));
}
