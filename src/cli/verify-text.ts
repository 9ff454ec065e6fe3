import type { TaskProgress } from "../domain/task.ts";
import type { TableVerdict, VerifyReport } from "../domain/verification.ts";
import { counted, formatCount } from "../lib/counts.ts";
import { percent } from "./job.ts";
import { problemLines } from "./terminal/print.ts";

const KEYS_PRINTED = 10;

export function describeVerifying({ stage, table: name, count, share }: TaskProgress): string {
  if (stage === "waiting") return "Waiting for copies, and for transactions that are open at the source";
  if (stage === "repairing") return "Repairing";
  if (stage === "locating") return `Finding the rows of ${name} that differ`;
  return `Comparing ${name}: ${counted(count, "row")} so far (${percent(share)})`;
}

export function verdictLines(verdict: TableVerdict): string[] {
  const { table: name, keys, problem, repair } = verdict;
  if (problem && repair?.mended) return ["", `${name} (repaired): ${problem.message}`];
  const explained = [problem, repair?.problem].flatMap((each) => (each ? ["", ...problemLines(each)] : []));
  if (repair?.rejection)
    explained.push(`Dead letter ${repair.rejection.deadLetter}: ${repair.rejection.error.message}`);
  if (keys.length === 0 || problem?.code === "destination.table-missing") return explained;
  const notPrinted = differences(verdict) - Math.min(keys.length, KEYS_PRINTED);
  return [
    ...explained,
    "",
    `${name}${repair ? ` (${repair.mended ? "repaired" : "still differs after its repair"})` : ""}:`,
    ...keys.slice(0, KEYS_PRINTED).map(({ kind, key, deadLetter }) => {
      return `  ${kind.padEnd(9)}  ${JSON.stringify(key)}${deadLetter ? `  dead letter ${deadLetter}` : ""}`;
    }),
    ...(notPrinted > 0 ? [`  and ${formatCount(notPrinted)} more`] : []),
  ];
}

export function verifyConclusion(id: string, { ok, tables }: VerifyReport): string {
  const sum = (part: (verdict: TableVerdict) => number): number => tables.reduce((all, each) => all + part(each), 0);
  const rows = sum((verdict) => verdict.rows);
  if (ok) return `No differences in ${counted(rows, "row")} of ${counted(tables.length, "table")}.`;
  if (tables.some(({ problem }) => problem?.code === "destination.column-retyped")) return "Some column types differ.";
  const found = `Found ${counted(sum(differences), "difference")}.`;
  const repairs = tables.flatMap(({ repair }) => repair ?? []);
  if (repairs.length > 0 && repairs.every(({ mended }) => mended)) return `${found} Every table is now repaired.`;
  const failed = repairs.filter(({ mended }) => !mended).length;
  const outcome = failed > 0 ? `${found} The repair failed in ${counted(failed, "table")}.` : found;
  if (sum(({ deadLetters }) => deadLetters) > 0) return `${outcome} See the dead letters: syncflow dlq list ${id}`;
  if (failed > 0) return outcome;
  return sum(differences) > 0
    ? `${found} Repair them with: syncflow verify ${id} --repair`
    : "Not every table was compared.";
}

function differences({ missing, extra, different }: TableVerdict): number {
  return missing + extra + different;
}
