import type { Problem } from "../../domain/errors.ts";
import type { RetypedColumn } from "../../domain/snapshot-reader.ts";
import { formatTableName } from "../../domain/table-name.ts";
import { differingRows, type EqualRows, type TableVerdict } from "../../domain/verification.ts";
import { shortDigest } from "../../lib/digest.ts";
import { firstRangeRows } from "./pace.ts";
import type { PairedTable } from "./snapshot-pair.ts";

/** The most tries at one place in a table that keeps being locked or altered. */
const MAX_TRIES = 8;
export const UNSETTLED = "pipeline.table-unsettled";

/** How far one table's comparison has come, and what it has found. */
export interface Tally {
  /** As the latest cut showed it. */
  readonly table: PairedTable;
  readonly verdict: TableVerdict;
  /** Every key that differs, as the source spells it; null where only a copy can repair the table. */
  readonly repairKeys: { readonly stale: readonly string[]; readonly extra: readonly string[] } | null;
  readonly retyped: readonly RetypedColumn[];
  /** The bound of the last range that was compared. */
  readonly after: string | null;
  readonly done: boolean;
  /** The rows from the table's start up to its first difference. */
  readonly equal: EqualRows | null;
  /** The size of the next range. Null if the table must be compared whole. */
  readonly rangeRows: number | null;
  /** False once the two ends have had different sums for equal rows, as when their types print differently. */
  readonly usesSums: boolean;
  /** How often in a row the next range could not be read. */
  readonly tries: number;
}

/** `equal` is passed over unless it is of this table and key. */
export function startTally(table: PairedTable, equal?: EqualRows): Tally {
  const from = equal?.key === keyDigest(table) ? equal : null;
  const name = formatTableName(table.source.shape);
  const listable = table.plan.shape.key.length > 0 && !table.plan.rows?.hidesKey;
  return {
    table,
    verdict: { table: name, rows: from?.rows ?? 0, missing: 0, extra: 0, different: 0, keys: [], deadLetters: 0 },
    repairKeys: listable ? { stale: [], extra: [] } : null,
    retyped: [],
    after: from?.through ?? null,
    done: from?.through === null,
    equal: from,
    rangeRows: firstRangeRows(table.source.parts?.length),
    usesSums: true,
    tries: 0,
  };
}

/** Carries a tally over to a later cut. A table that has another key there begins again. */
export function atLaterCut(tally: Tally, table: PairedTable): Tally {
  if (keyDigest(table) !== keyDigest(tally.table)) return { ...startTally(table), tries: tally.tries };
  return { ...tally, table, verdict: { ...tally.verdict, table: formatTableName(table.source.shape) } };
}

/** The range that ends at `through` is compared, and `tally` already has what was found in it. */
export function advanced(tally: Tally, through: string | null): Tally {
  const { table, verdict } = tally;
  const equal = differs(verdict) ? tally.equal : { key: keyDigest(table), rows: verdict.rows, through };
  return { ...tally, after: through, done: through === null, equal, tries: 0 };
}

/** The next range is tried at a later cut, or the table is given up. */
export function postponed(tally: Tally): Tally {
  const tries = tally.tries + 1;
  if (tries < MAX_TRIES) return { ...tally, tries };
  const problem: Problem = {
    code: UNSETTLED,
    message: `${tally.verdict.table} was not compared: in each of ${MAX_TRIES} tries it was locked, altered or truncated meanwhile.`,
    fix: "Verify it again when that has ended.",
  };
  return { ...tally, verdict: { ...tally.verdict, problem }, repairKeys: null, done: true, tries };
}

export function differs(verdict: TableVerdict): boolean {
  return differingRows(verdict) > 0 || verdict.problem !== undefined;
}

export function listedKeys({ repairKeys }: Tally): number {
  return repairKeys ? repairKeys.stale.length + repairKeys.extra.length : 0;
}

export function idOf({ table }: Tally): string {
  return table.source.shape.id;
}

function keyDigest({ source: { shape } }: PairedTable): string {
  const key = shape.key.map((place) => shape.columns[place]!);
  return shortDigest([shape.id, key.map(({ id, type }) => [id, type])]);
}
