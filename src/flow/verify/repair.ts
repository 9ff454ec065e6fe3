import type { Cut } from "../../domain/cut.ts";
import { FlowError, type Problem } from "../../domain/errors.ts";
import { NULL_FIELD } from "../../domain/row.ts";
import { differingRows, type TableVerdict } from "../../domain/verification.ts";
import { chunksOf } from "../../lib/chunks.ts";
import { counted } from "../../lib/counts.ts";
import { KEYS_PER_READ } from "../capture/copy-slice.ts";
import type { VerifiedRun } from "../run/connected-run.ts";
import type { PairedTable } from "./snapshot-pair.ts";
import type { Tally } from "./tally.ts";

/** Whether the table is still as the cut showed it. */
export function isUnaltered({ tables }: VerifiedRun, { source }: PairedTable): boolean {
  const now = tables.get(source.shape.id);
  return now !== undefined && JSON.stringify(now.source) === JSON.stringify(source);
}

/**
 * A key that only the destination has may be one that the source's type cannot hold. Asking the source for it at one
 * of capture's cuts would end the run, so it is tried here first. If that fails, the cut is of no further use, and the
 * table is repaired by a copy.
 */
export async function canRereadKeys(cut: Cut, { source }: PairedTable, extra: readonly string[]): Promise<boolean> {
  if (extra.some((key) => key.split("\t").includes(NULL_FIELD))) return false;
  const reader = { maxRows: KEYS_PER_READ, take: async (): Promise<void> => {} };
  try {
    for (const keys of chunksOf(extra, KEYS_PER_READ)) await cut.reread(source, keys, reader);
    return true;
  } catch (error) {
    if (error instanceof FlowError) return false;
    throw error;
  }
}

/**
 * Writes nothing itself: capture reads the listed keys at its next cut, so a repaired row takes its place in the
 * stream and cannot overwrite a newer one. Resolves once that is committed.
 */
export async function repair(run: VerifiedRun, damaged: readonly Tally[]): Promise<void> {
  const { tables } = run;
  run.requests.betweenTransactions(() => {
    for (const { table: paired, repairKeys } of damaged) {
      const table = tables.get(paired.source.shape.id);
      if (!table) continue;
      if (!repairKeys || !isUnaltered(run, paired)) {
        tables.resync(table);
        continue;
      }
      tables.copies.setExtraKeys(table, [...table.extraKeys, ...repairKeys.extra]);
      for (const key of repairKeys.stale) tables.copies.reread(table, key);
    }
  });
  await run.catchUp();
}

/** The first comparison's verdict, with what its repair came to. `still` is the last one's, if the table still differs. */
export function afterRepair({ verdict, repairKeys }: Tally, still: TableVerdict | undefined): TableVerdict {
  const by = repairKeys ? "rows" : "copy";
  if (!still) return { ...verdict, repair: { by, mended: true } };
  // A row that was rejected again has a new dead letter, which has superseded the one that the first comparison saw.
  const latest = new Map(still.keys.map(({ key, deadLetter }) => [JSON.stringify(key), deadLetter]));
  const keys = verdict.keys.map(({ kind, key }) => {
    const deadLetter = latest.get(JSON.stringify(key));
    return { kind, key, ...(deadLetter && { deadLetter }) };
  });
  const outcome = {
    by,
    mended: false,
    left: differingRows(still),
    problem: still.problem ?? whyNotMended(still),
  } as const;
  return { ...verdict, keys, deadLetters: still.deadLetters, repair: outcome };
}

function whyNotMended(still: TableVerdict): Problem {
  const failed = `the repair of ${still.table} failed for ${counted(differingRows(still), "row")}`;
  const [message, fix] =
    still.deadLetters > 0
      ? [
          `${failed}: the destination rejected ${counted(still.deadLetters, "change")}.`,
          "Mend the cause that the table's dead letters name. Then replay them, or repair again.",
        ]
      : [
          `${failed}, although the destination rejected nothing.`,
          "Look in the destination for another writer, a trigger, a column that rounds values, or a key that it holds twice.",
        ];
  return { code: "pipeline.repair-failed", message, fix };
}
