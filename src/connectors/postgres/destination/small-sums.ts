import type { RowSum } from "../../../domain/key-range.ts";
import type { Target } from "../../../domain/table.ts";
import type { Connection } from "../connection.ts";
import { hasState } from "../errors.ts";
import { loadIndexes } from "../index-loading.ts";
import { sumQuery, WHOLE_READ_SETTINGS } from "../key-ranges.ts";
import { literal, qualified } from "../quote.ts";
import type { Layout } from "./layout.ts";

/** What reading fails with when a table is locked, or it or a column is no longer what the snapshot shows. */
export const LOCKED_OR_ALTERED = ["55P03", "42P01", "42703", "3F000", "40P01"];

/** A condition for a locked table. One that was rewritten since the snapshot would read as empty in it. */
export function isAsInSnapshot(target: Target, { oid }: Layout): string {
  return `(select bool_and(relfilenode = coalesce(pg_relation_filenode(oid), 0)) and ${literal(qualified(target))}::regclass = ${oid}::oid
    from pg_class where oid = any (array(select relid::oid from pg_partition_tree(${oid}::oid)) || ${oid}::oid))`;
}

export interface SummedTable {
  readonly target: Target;
  readonly layout: Layout;
  /** Selects the rows to add up. */
  readonly query: string;
}

/** The sums in one round trip, in the tables' order. Undefined for one that was altered, and for all if one is locked. */
export async function sumTogether(
  connection: Connection,
  tables: readonly SummedTable[],
): Promise<(RowSum | undefined)[]> {
  if (tables.length === 0) return [];
  const targets = tables.map(({ target }) => target);
  const sums = tables.map(
    ({ target, layout, query }) =>
      `select *, ${isAsInSnapshot(target, layout)} as same from (${sumQuery(`(${query}) live`)}) summed`,
  );
  const lock = `lock ${targets.map(qualified).join()} in access share mode nowait`;
  const statements = [lock, ...loadIndexes(targets), WHOLE_READ_SETTINGS, ...sums, "rollback to unlocked"];
  try {
    const results = (await connection.script(statements.join("; "))).slice(-tables.length - 1, -1);
    return results.map(({ rows }) => (rows as (RowSum & { same: boolean })[]).find(({ same }) => same));
  } catch (error) {
    if (!hasState(error, ...LOCKED_OR_ALTERED)) throw error;
    await connection.script("rollback to unlocked");
    return [];
  }
}
