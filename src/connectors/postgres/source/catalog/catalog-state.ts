import type { SourceTable } from "../../../../domain/source-table.ts";
import { readable } from "../../../../domain/stored-format.ts";
import type { Routing } from "./routes.ts";

/** What the catalog said about a table, kept to detect later changes. It is stored as JSON in `SourceTable.basis`. */
export interface CatalogState {
  readonly version: 1;
  /** The highest column number ever used. It reveals a column that was added and dropped again. */
  readonly width: number;
  /** The primary key's OID. If the key was dropped and recreated, the table may have held duplicates in between. */
  readonly keyOid: number;
  /** By column id, the type's OID and modifier. */
  readonly columns: Readonly<Record<number, readonly [number, number]>>;
  readonly leaves: readonly LeafState[];
  /** The `xmin` of each enum label at the last cut, by the label's OID. It changes when the label is renamed. */
  readonly labels: Readonly<Record<string, string>>;
  /** The labels that are not as CREATE TYPE made them. True for one that its transaction's first statement wrote. */
  readonly laterLabels?: Readonly<Record<string, boolean>>;
  /**
   * The labels that the stream has met since the last cut, each with the id of the transaction that gave it its name.
   * Null where that transaction may have taken the name from another label.
   */
  readonly newLabels?: Readonly<Record<string, number | null>>;
  /** By column id at the last cut, a number that is the same for types that print a stored value alike. */
  readonly printing?: Readonly<Record<number, number>>;
  /** The partitions that no cut has shown, but whose changes have arrived under their root's name. */
  readonly seenInStream?: readonly number[];
  /** The ids of the generated columns whose values could not be read yet, to compare them with their expressions. */
  readonly unchecked?: readonly number[];
  /** A 64-bit transaction id. Every transaction below it had ended when the catalog was first seen in this state. */
  readonly horizon?: string;
}

/** The state of one relation that holds rows: a partition, or the table itself. */
export interface LeafState {
  readonly oid: number;
  /** Changes when the relation is rewritten or truncated. */
  readonly filenode: number;
  /** See `Relation.stamp`. */
  readonly stamp: string;
  /** The OID of its row in `pg_publication_rel`. It changes if the relation was out of the publication for a while. */
  readonly listing: number;
  /** The table's column ids in the order of this partition's columns. Absent if the order is the table's. */
  readonly order?: readonly number[];
  /** Absent in a state that release 0.1.0 stored, until the next cut. */
  readonly proof?: LeafProof;
}

interface LeafProof extends Routing {
  /** See `Relation.toast`. */
  readonly toast: number;
  /** See `Relation.width`. */
  readonly width: number;
}

const parsed = new WeakMap<SourceTable, CatalogState>();
const leavesByOid = new WeakMap<CatalogState, ReadonlyMap<number, LeafState>>();
let latest: { readonly basis: string; readonly state: CatalogState } | null = null;

/** The stream asks for a table's state once for each partition, so it is parsed only once, also for copies of it. */
export function catalogStateOf(table: SourceTable): CatalogState {
  const known = parsed.get(table);
  if (known) return known;
  const { basis } = table;
  if (latest?.basis !== basis)
    latest = { basis, state: readable(JSON.parse(basis) as CatalogState, "source", "a table's stored state") };
  parsed.set(table, latest.state);
  return latest.state;
}

export function leafOf(table: SourceTable, oid: number): LeafState | undefined {
  const state = catalogStateOf(table);
  if (!leavesByOid.has(state)) leavesByOid.set(state, new Map(state.leaves.map((leaf) => [leaf.oid, leaf])));
  return leavesByOid.get(state)!.get(oid);
}
