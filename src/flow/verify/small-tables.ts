import type { Throttle } from "../throttle.ts";
import type { SnapshotPair } from "./snapshot-pair.ts";
import { advanced, idOf, type Tally } from "./tally.ts";

/** Whether one sum at each end could show that the whole table is equal. */
export function maySumWhole({ table, after, tries, usesSums, rangeRows }: Tally): boolean {
  return table.plan.rows === null && after === null && tries === 0 && usesSums && rangeRows !== null;
}

/** Resolves to the finished tallies of the tables that are small and equal. The others must be compared one by one. */
export async function compareSmallTables(
  { cut, snapshot, deadLetters }: SnapshotPair,
  tallies: readonly Tally[],
  throttle: Throttle,
): Promise<Tally[]> {
  if (!cut.sumSmall || !snapshot.sumSmall) return [];
  const sources = tallies.map(({ table }) => table.source);
  const atSource = await cut.sumSmall(sources, throttle.bytesPerRead);
  for (const { bytes } of atSource.values()) throttle.count(bytes);
  const summed = tallies.filter((tally) => atSource.has(idOf(tally)));
  const stored = await snapshot.sumSmall(
    summed.map((tally) => {
      const { target, plan } = tally.table;
      return { target, key: plan.shape.key, transformed: false, rows: atSource.get(idOf(tally))!.rows };
    }),
  );

  return summed.flatMap((tally) => {
    const id = idOf(tally);
    const [{ method, rows, hash }, found] = [atSource.get(id)!, stored.get(id)];
    if (found?.method !== method || found.rows !== rows || found.hash !== hash) return [];
    const verdict = { ...tally.verdict, rows, deadLetters: deadLetters.filter(({ tableId }) => tableId === id).length };
    return advanced({ ...tally, verdict, retyped: found.retyped }, null);
  });
}
