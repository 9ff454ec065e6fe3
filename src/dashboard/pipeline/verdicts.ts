import type { TableVerdict, VerifyReport } from "../../domain/verification.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import type { StatusReply } from "../../protocol/status.ts";
import type { Label } from "../status/health.ts";

/** A verify that began `at` is not green once a later audit has failed, or while a rejected change waits. */
export function toneOf({ tables }: VerifyReport, at: string, { audit, deadLetters }: StatusReply): Label["tone"] {
  if (!tables.every((table) => ["equal", "repaired"].includes(verdictOf(table)))) return "error";
  return deadLetters > 0 || (audit?.ok === false && audit.at > at) ? "neutral" : "good";
}

export function summarise({ ok, tables }: VerifyReport, time: string): string {
  const compared = counted(tables.length, "table");
  if (ok) return `Source and destination agreed at ${time}, in ${compared}.`;
  const counts = Object.entries({
    differs: "differed",
    repaired: "repaired",
    "repair failed": "could not be repaired",
    "not compared": "not compared",
  }).flatMap(([word, outcome]) => {
    const { length } = tables.filter((table) => verdictOf(table) === word);
    return length > 0 ? [`${formatCount(length)} ${outcome}`] : [];
  });
  return `Verified at ${time}. Of ${compared}: ${counts.join(", ")}.`;
}

export function verdictOf(verdict: TableVerdict): string {
  const { problem, repair } = verdict;
  if (repair) return repair.mended ? "repaired" : "repair failed";
  if (problem) return problem.code === "destination.column-retyped" ? "differs" : "not compared";
  return differingRows(verdict) > 0 ? "differs" : "equal";
}

// The domain has this too, but importing it would bring the schema library into the page.
export function differingRows({ missing, extra, different }: TableVerdict): number {
  return missing + extra + different;
}
