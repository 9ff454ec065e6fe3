// A table that must be made again keeps its rows: they wait in a temporary table, within one transaction. The rows of
// partitions go back in through their root, which sorts them into the partitions that it has by then.

import { columnList, identifier, literal, qualified } from "../../quote.ts";
import type { Relation } from "../read/facts.ts";
import { type Entry, keyOf } from "../read/structure.ts";
import type { Comparison } from "./comparison.ts";
import { columnIn } from "./table-changes.ts";

/** Whether a query finds a row in the destination. */
export type Probe = (query: string) => Promise<boolean>;

export interface Move {
  /** The destination's table, and the source's. Neither is a partition. */
  readonly present: Entry;
  readonly wanted: Relation;
  readonly takeOut: readonly string[];
  readonly putBack: readonly string[];
}

/** The partitions that the writer has made for rows that had none. See `obstacles.ts`. */
export function overflowsOf({ destination }: Comparison): Relation[] {
  return destination.relations.filter(({ schema }) => schema === "syncflow");
}

/** `gone` are the destination's tables that are dropped, and `attached` the source's partitions that are made. */
export async function planMoves(
  comparison: Comparison,
  gone: readonly Relation[],
  attached: readonly Relation[],
  probe: Probe,
): Promise<Move[]> {
  const { source, destination } = comparison;
  const rootAtDestination = (partition: Relation) =>
    destination.get(keyOf("TABLE", source.rootOf(partition)))?.relation;
  const roots = new Set([
    ...gone.map((table) => destination.rootOf(table)),
    ...attached.flatMap((each) => rootAtDestination(each) ?? []),
  ]);
  const moves: Move[] = [];
  for (const root of roots) {
    const present = destination.entryOf(root);
    const wanted = present && comparison.wantedAs(present)?.relation;
    // If the table has become a partition, its rows have come again through its new root.
    if (!present || !wanted || wanted.bound !== null) continue;
    const leaves = (root.kind === "p" ? destination.treeOf(root) : [root]).filter(({ kind }) => kind === "r");
    const conditions = attached.flatMap((each) =>
      rootAtDestination(each) === root ? conditionOf(each, comparison) : [],
    );
    const origins: Origin[] = [];
    for (const leaf of leaves) {
      const isGone = gone.includes(leaf);
      if (!isGone && (conditions.length === 0 || !takesOtherRows(leaf, comparison))) continue;
      const rows = `ONLY ${qualified(leaf)}${isGone ? "" : ` WHERE (${conditions.join(") OR (")})`}`;
      if (await probe(`select from ${rows} limit 1`)) origins.push({ rows, stays: !isGone });
    }
    if (origins.length > 0) moves.push({ present, wanted, ...statements(root, wanted, origins, moves.length) });
  }
  return moves;
}

interface Origin {
  /** A table, and maybe a condition. */
  readonly rows: string;
  /** The table is not dropped, so the rows must be deleted from it. */
  readonly stays: boolean;
}

function takesOtherRows(table: Relation, comparison: Comparison): boolean {
  const parent = table.bound === null ? undefined : comparison.destination.relation(table.parents[0]!);
  return table.bound === "DEFAULT" || (parent !== undefined && takesOtherRows(parent, comparison));
}

/** A hash partition's condition names its parent by the source's OID. */
function conditionOf({ condition }: Relation, { source }: Comparison): string {
  return condition!.replace(/(?<=satisfies_hash_partition\()'(\d+)'::oid/g, (whole, oid: string) => {
    const parent = source.relation(Number(oid));
    return parent ? `${literal(qualified(parent))}::regclass` : whole;
  });
}

function statements(present: Relation, wanted: Relation, origins: readonly Origin[], number: number) {
  const columns = wanted.columns.filter(({ name, generated }) => !generated && columnIn(present, name));
  // A type that is not built in may be dropped before the rows go back, so its values wait as text.
  const isPlain = ({ name, type }: (typeof columns)[number]): boolean =>
    !type.includes(".") && columnIn(present, name)!.type === type;
  const taken = columns.map((column) => `${identifier(column.name)}${isPlain(column) ? "" : "::text"}`).join(", ");
  const given = columns.map((column) => `${identifier(column.name)}${isPlain(column) ? "" : `::${column.type}`}`);
  const holder = `pg_temp.syncflow_moved_${number}`;
  const names = columns.length > 0 ? ` (${columnList(columns.map(({ name }) => name))})` : "";
  return {
    takeOut: [
      `CREATE TEMPORARY TABLE ${holder} AS ${origins.map(({ rows }) => `SELECT ${taken} FROM ${rows}`).join(" UNION ALL ")}`,
      ...origins.flatMap(({ rows, stays }) => (stays ? `DELETE FROM ${rows}` : [])),
    ],
    putBack: [
      `INSERT INTO ${qualified(wanted)}${names} OVERRIDING SYSTEM VALUE SELECT ${given.join(", ")} FROM ${holder}`,
      `DROP TABLE ${holder}`,
    ],
  };
}
