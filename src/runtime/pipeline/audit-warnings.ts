import { type Finding, finding, type Problem } from "../../domain/errors.ts";
import { differingRows, type TableVerdict, type VerifyReport } from "../../domain/verification.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import { withoutPasswords } from "../log.ts";

/** They count the rows that differ and show no key, because the status and the log hold no row's values. */
export function auditWarnings({ tables }: VerifyReport): Finding[] {
  return tables.flatMap((verdict): Finding[] => {
    const { table, problem, repair } = verdict;
    const problems = differingRows(verdict) > 0 ? [difference(verdict)] : [];
    if (problem?.code === "pipeline.table-suspended") problems.push(notCompared(table));
    else if (problem && !(repair?.mended && problems.length > 0)) problems.push(problem);
    return problems.map((each) => ({ level: "warning", table, ...each }));
  });
}

export function auditFailed({ message, fix }: Problem): Finding {
  const text = withoutPasswords(`the audit could not be finished, and is being tried again: ${message}`);
  return finding("warning", "pipeline.audit-failed", null, text, withoutPasswords(fix));
}

/** The table has its own warning while it is suspended. This one stays until the next audit. */
function notCompared(table: string): Problem {
  const message = `the latest audit did not compare ${table}, which was suspended then.`;
  return { code: "pipeline.table-unsettled", message, fix: "Verify it once it is back, or wait for the next audit." };
}

function difference(verdict: TableVerdict): Problem {
  const { table, missing, extra, different, repair } = verdict;
  const counts = `${formatCount(missing)} missing, ${formatCount(extra)} extra, ${formatCount(different)} different`;
  const outcome = repair ? (repair.mended ? ", and repaired the table" : ", and could not repair the table") : "";
  return {
    code: "pipeline.audit-difference",
    message: `the audit found ${counted(differingRows(verdict), "difference")} in ${table} (${counts})${outcome}.`,
    fix: advice(verdict),
  };
}

function advice({ deadLetters, repair }: TableVerdict): string {
  if (repair?.mended) return "Look for another writer in the destination. This warning ends when an audit finds none.";
  if (deadLetters > 0) return "See the table's dead letters.";
  if (repair) return "Verify, to list the rows, and look for another writer in the destination.";
  return "Verify, to list the rows, and repair them unless the audit does.";
}
