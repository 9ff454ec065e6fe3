// A table streams on only where the catalog proves that the stream has missed nothing between two cuts. This file
// looks for that proof for the relations that hold its rows. schema-change.ts does so for its columns and types.

import type { SourceTable } from "../../../../domain/source-table.ts";
import { catalogStateOf, leafOf, type LeafState } from "./catalog-state.ts";
import type { Relation } from "./relations.ts";
import { keepsLogged, unbrokenRoutes } from "./routes.ts";

/**
 * `unpublished`: changes may be missing from the stream. `differs`: its rows may have changed in some other way.
 * `new-file`: it is unchanged if it still holds a row from before, as after VACUUM FULL. That row would have been
 * removed by a TRUNCATE, and given a new `xmin` by an ALTER TABLE that rewrites.
 */
export type Continuity = "proven" | "unpublished" | "differs" | "new-file";

/**
 * By the OID of each relation that held rows of `known`. `halfCopied` is the one in whose midst a copy stands, if any.
 * Its rows must have stayed on their pages.
 */
export function continuityOf(
  known: SourceTable,
  current: SourceTable,
  halfCopied: number | null,
): Map<number, Continuity> {
  const { leaves, seenInStream = [] } = catalogStateOf(known);
  const present = new Map(catalogStateOf(current).leaves.map((leaf) => [leaf.oid, leaf]));
  const verdicts = new Map<number, Continuity>();
  const facts = { isPartition: "parts" in current, hadKey: known.shape.key.length > 0 };
  for (const before of leaves) {
    const now = present.get(before.oid);
    verdicts.set(before.oid, now ? compare(before, now, { ...facts, copying: before.oid === halfCopied }) : "differs");
  }
  // A relation's first file has its OID as its number.
  for (const oid of seenInStream) verdicts.set(oid, present.get(oid)?.filenode === oid ? "proven" : "differs");
  return verdicts;
}

/** Notes a partition whose changes have arrived under its root's name, if no cut has shown it yet. */
export function withPartitionSeen(table: SourceTable, oid: number): SourceTable {
  const state = catalogStateOf(table);
  const { seenInStream = [] } = state;
  if (leafOf(table, oid) || seenInStream.includes(oid)) return table;
  return { ...table, basis: JSON.stringify({ ...state, seenInStream: [...seenInStream, oid] }) };
}

/**
 * Whether a column that was added since the last cut has another value in the older rows of some partition than the
 * destination gives them all. A table that is attached brings its own such value.
 */
export function fillsDisagree(known: SourceTable, current: SourceTable, leaves: readonly Relation[]): boolean {
  const widths = new Map(catalogStateOf(known).leaves.map(({ oid, proof }) => [oid, proof?.width]));
  const fillOf = (name: string): string | null => {
    const column = current.shape.columns.find((other) => other.name === name);
    return known.shape.columns.find(({ id }) => id === column?.id)?.fill ?? column?.fill ?? null;
  };
  return leaves.some(({ oid, columns }) =>
    columns.some(({ id, name, fill }) => id > (widths.get(oid) ?? Infinity) && fill !== fillOf(name)),
  );
}

function compare(
  before: LeafState,
  now: LeafState,
  { copying, isPartition, hadKey }: Readonly<Record<"copying" | "isPartition" | "hadKey", boolean>>,
): Continuity {
  const [was, is] = [before.proof, now.proof!];
  const routes = was ? unbrokenRoutes(was, is) : [];
  // A table without a key changes publications when it gets its identity, and readers replace it by its new copy.
  if (now.listing !== before.listing) return was && hadKey && routes.length === 0 ? "unpublished" : "differs";
  const sameFile = now.filenode === before.filenode;
  const sameColumns = now.stamp === before.stamp;
  if (!was) return sameFile || (sameColumns && !copying) ? "proven" : "differs";

  if (routes.length === 0) return "unpublished";
  if (isPartition && is.attachment !== was.attachment) return "differs";
  if (sameFile) return "proven";
  // With a new file, the catalog forgets which value an added column had in the older rows.
  if (copying || is.width !== was.width) return "differs";
  // TRUNCATE, VACUUM FULL and CLUSTER keep the TOAST table's OID. A rewrite, as by SET UNLOGGED, does not.
  const notRewritten = (sameColumns && routes.some(keepsLogged)) || (was.toast !== 0 && is.toast === was.toast);
  return notRewritten && !was.viaRoot ? "proven" : "new-file";
}
