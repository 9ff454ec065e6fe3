// Partitions come and go. A table that needs every change is published by its root as well as by its partitions, so
// that a new partition is in the WAL from its first row. Its changes then arrive under an OID that no cut has shown.

import type { SourceTable } from "../../../../domain/source-table.ts";
import type { Connection } from "../../connection.ts";
import { catalogStateOf } from "../catalog/catalog-state.ts";
import { hasIdentity, type PublishingRules, type TableTree } from "../catalog/tables.ts";
import type { RelationMessage } from "../wal/pgoutput.ts";
import { matchExactly } from "../wal/relation-match.ts";

/** Each later partition inherits the primary key, so publishing it cannot make the application's writes fail. */
export function canPublishRoot({ table, leaves }: TableTree, rules: PublishingRules): boolean {
  const inheritsIdentity = hasIdentity({ ...table, identity: "d" }, rules);
  return table.kind === "p" && table.owned && inheritsIdentity && leaves.every((leaf) => hasIdentity(leaf, rules));
}

/** The tables that a relation belonged to when it was changed. Unless it is `certain`, it may have been none of them. */
export interface Roots {
  readonly ids: readonly string[];
  readonly certain: boolean;
}

/**
 * Finds out which of the `partitioned` tables an unknown relation belongs to. If it has been detached or dropped since,
 * only its columns tell. `onlyByRoot` says that it was not published in any other way, as far as is known.
 * The transaction must be visible, since it may have made the partition.
 */
export async function findRoots(
  connection: Connection,
  { message, xid }: { readonly message: RelationMessage; readonly xid: number },
  partitioned: readonly SourceTable[],
  { names, onlyByRoot }: { readonly names: readonly string[]; readonly onlyByRoot: boolean },
): Promise<Roots> {
  const [relation] = await connection.query<{ root: string | null; published: boolean }>(
    `select case when relispartition then pg_partition_root(c.oid)::oid::text end as root,
       exists (select from pg_publication p where pubname = any ($3) and (
         puballtables or exists (
           select from pg_publication_rel r where prpubid = p.oid and prrelid = c.oid and age(r.xmin) >= age($2::xid))
       )) as published
     from pg_class c where oid = $1`,
    [message.oid, xid, names],
  );
  if (relation?.root)
    return { ids: partitioned.map(({ shape }) => shape.id).filter((id) => id === relation.root), certain: true };
  if (relation?.published) return { ids: [], certain: true };
  const ids = partitioned.filter((table) => matchExactly(table, message)).map(({ shape }) => shape.id);
  return { ids, certain: !relation && onlyByRoot && ids.length === 1 };
}

/** `known` without the partitions that `current` no longer has. */
export function withoutLostPartitions(known: SourceTable, current: SourceTable): SourceTable {
  const state = catalogStateOf(known);
  const parts = current.parts && new Set(current.parts);
  const leaves = state.leaves.filter(({ oid }) => parts?.has(String(oid)) ?? true);
  return { ...known, basis: JSON.stringify({ ...state, leaves }) };
}
