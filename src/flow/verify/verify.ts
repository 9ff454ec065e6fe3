import type { Finding } from "../../domain/errors.ts";
import { inputError } from "../../domain/input-error.ts";
import { formatTableName, parseTableName, tableMatcher } from "../../domain/table-name.ts";
import {
  differingRows,
  type TableVerdict,
  type VerifyReport,
  type VerifyRequest,
  type VerifyWatch,
} from "../../domain/verification.ts";
import type { VerifiedRun } from "../run/connected-run.ts";
import { suspensionWarnings } from "../tables/suspension.ts";
import { RETYPED } from "./column-types.ts";
import { afterRepair, repair } from "./repair.ts";
import { type Choice, SlicedComparison } from "./slices.ts";
import { type PairedTable, requireReadable } from "./snapshot-pair.ts";
import { differs, idOf, type Tally, UNSETTLED } from "./tally.ts";

/** The most repairs, while each still helps. */
const MAX_ROUNDS = 8;
/** With more differing keys than these in all tables, a repair copies the further tables again. */
const KEYS_IN_ALL = 100_000;

/** Compares the chosen tables while the stream goes on, and repairs them if asked to. */
export async function verify(run: VerifiedRun, request: VerifyRequest, watch: VerifyWatch): Promise<VerifyReport> {
  requireReadable(run.parts);
  const maxKeys = request.repair ? KEYS_IN_ALL : 0;
  const comparison = new SlicedComparison(run, named(request.tables), maxKeys, watch);
  const results = await comparison.compareAll();
  const verdicts = new Map(results.map((result) => [idOf(result), result.verdict]));
  const chosen = tableMatcher(request.tables ?? ["*"]);
  const report = (): VerifyReport => {
    const suspended = [...comparison.suspended.values(), ...suspensionWarnings([...run.tables.suspended])];
    return reportOf(
      verdicts.values(),
      suspended.filter(({ table }) => chosen(parseTableName(table!)!)),
    );
  };

  const damaged = results.filter(({ verdict }) => isRepairable(verdict));
  if (request.repair && damaged.length > 0) {
    await watch.repairing?.(report());
    const count = results.reduce((sum, { verdict }) => sum + verdict.rows, 0);
    watch.progressed({ stage: "repairing", table: null, count, share: 1 });
    const unrepaired = new Map((await repairAll(run, damaged, watch)).map((each) => [idOf(each), each.verdict]));
    for (const result of damaged) verdicts.set(idOf(result), afterRepair(result, unrepaired.get(idOf(result))));
  }
  return report();
}

/** A table that was suspended at any time is not equal, whatever was found of it before. */
function reportOf(verdicts: Iterable<TableVerdict>, suspended: readonly Finding[]): VerifyReport {
  const byName = new Map(Array.from(verdicts, (verdict) => [verdict.table, verdict]));
  const nothing = { rows: 0, missing: 0, extra: 0, different: 0, keys: [], deadLetters: 0 };
  for (const { table, code, message, fix } of suspended)
    byName.set(table!, { table: table!, ...nothing, problem: { code, message, fix } });
  const tables = [...byName.values()].toSorted((a, b) => (a.table < b.table ? -1 : 1));
  return { ok: !tables.some(differs), tables };
}

/** A column that has the wrong type must get its own back first, or it might refuse the rows that are to mend it. */
function isRepairable(verdict: TableVerdict): boolean {
  const code = verdict.problem?.code;
  return differs(verdict) && code !== UNSETTLED && code !== RETYPED;
}

/**
 * Resolves to the tables that still differ. One row's repair can wait for another's, as behind a foreign key, so rows
 * are tried again for as long as that helps.
 */
async function repairAll(run: VerifiedRun, damaged: readonly Tally[], watch: VerifyWatch): Promise<Tally[]> {
  const quietly: VerifyWatch = { signal: watch.signal, background: watch.background, progressed() {} };
  const total = (all: readonly Tally[]): number => all.reduce((sum, { verdict }) => sum + differingRows(verdict), 0);
  for (let left = damaged, due = damaged, round = 1; ; round++) {
    watch.signal.throwIfAborted();
    await repair(run, due);
    const tables = left.map(({ table }) => table);
    const again = await new SlicedComparison(run, among(tables), KEYS_IN_ALL, quietly).compareAll();
    const still = again.filter(({ verdict }) => differs(verdict));
    due = still.filter(({ repairKeys, verdict }) => repairKeys && isRepairable(verdict));
    if (due.length === 0 || total(still) >= total(left) || round >= MAX_ROUNDS) return still;
    left = still;
  }
}

function named(patterns: readonly string[] | undefined): Choice {
  return (tables, suspended) => {
    const shapes = [
      ...tables.map(({ source }) => source.shape),
      ...suspended.map(({ table }) => parseTableName(table!)!),
    ];
    const unknown = patterns?.find((pattern) => !shapes.some(tableMatcher([pattern])));
    if (unknown !== undefined) {
      const fix = "Use the source's name, as the pipeline's list of tables has it.";
      throw inputError("pipeline.unknown-table", `${unknown} matches no table that the pipeline captures`, fix);
    }
    const chosen = tableMatcher(patterns ?? ["*"]);
    return tables.filter(({ source }) => chosen(source.shape));
  };
}

/** By id, or by name for a table that was dropped and made again. */
function among(earlier: readonly PairedTable[]): Choice {
  const idAndName = ({ source: { shape } }: PairedTable): string[] => [shape.id, formatTableName(shape)];
  const wanted = new Set(earlier.flatMap(idAndName));
  return (tables) => tables.filter((table) => idAndName(table).some((text) => wanted.has(text)));
}
