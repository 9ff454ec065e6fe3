import { matchNote } from "../ledger.ts";
import { columnIn } from "../plan/table-changes.ts";
import type { CheckFacts } from "../read/facts.ts";
import { type Entry, holdsRows } from "../read/structure.ts";

type Pair = readonly [string | null | undefined, string | null | undefined];

/**
 * `present` was just made from `wanted`, so wherever their texts differ, they mean the same. That happens between two
 * versions, and even within one: `a IN ('x', 'y')` on a varchar is printed in one way, and after a restore in another.
 */
export function matchesOf(wanted: Entry, present: Entry): string[] {
  return pairsOf(wanted, present).flatMap(([a, b]) => (a && b && a !== b ? matchNote(a, b) : []));
}

function pairsOf(wanted: Entry, present: Entry): Pair[] {
  const [table, twin] = [wanted.relation, present.relation];
  if (holdsRows(wanted) && table && twin)
    return [
      [table.partitionKey, twin.partitionKey],
      [table.bound, twin.bound],
      ...table.columns.map(({ name, expression }): Pair => [expression, columnIn(twin, name)?.expression]),
      ...checkPairs(table.checks, twin.checks),
    ];
  if (wanted.kind === "DOMAIN" && wanted.type && present.type)
    return [[wanted.type.default, present.type.default], ...checkPairs(wanted.type.checks, present.type.checks)];
  return [[wanted.create, present.create]];
}

function checkPairs(wanted: readonly CheckFacts[], present: readonly CheckFacts[]): Pair[] {
  return wanted.map(({ name, definition }) => [definition, present.find((check) => check.name === name)?.definition]);
}
