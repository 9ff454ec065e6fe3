// How far a migration has come, and what stands between it and a cutover.

import { heldUpBy } from "../../client/summaries.ts";
import { counted } from "../../lib/counts.ts";
import type { StatusReply } from "../../protocol/status.ts";
import { suspendedTables } from "../status/health.ts";

const STAGE_NAMES = {
  structure: "Structure",
  rows: "Rows",
  indexes: "Indexes",
  constraints: "Constraints",
  statistics: "Statistics",
  views: "Views",
  following: "Following",
  cutover: "Cutover",
};
type StageKey = keyof typeof STAGE_NAMES;

const ALL_STAGES = Object.keys(STAGE_NAMES) as StageKey[];
const ROWS_ONLY: readonly StageKey[] = ["rows", "following", "cutover"];

export interface Stage {
  readonly key: StageKey;
  readonly name: string;
  readonly state: "done" | "current" | "ahead";
}

export function stagesOf(status: StatusReply, carriesStructure: boolean): Stage[] {
  const keys = carriesStructure ? ALL_STAGES : ROWS_ONLY;
  const current = currentStage(status);
  const place = current ? keys.indexOf(current) : keys.length;
  return keys.map((key, index) => ({
    key,
    name: STAGE_NAMES[key],
    state: index < place ? "done" : index === place ? "current" : "ahead",
  }));
}

/** Null once the cutover is finished. */
function currentStage({ migration, cutOver, phase }: StatusReply): StageKey | null {
  const stage = migration?.stage ?? "following";
  if (stage === "cutting-over") return "cutover";
  if (cutOver !== null || stage === "cut-over" || stage === "returned") return null;
  if (stage === "following" || stage === "verifying") return phase === "snapshot" ? "rows" : "following";
  return stage;
}

/** Each reason for which a cutover would be refused now, or would have to wait. The cutover itself checks more. */
export function obstaclesOf(status: StatusReply): string[] {
  const { deadLetters, error } = status;
  if (status.migration?.stage === "cutting-over") return ["A cutover is under way."];
  const stage = currentStage(status);
  const suspended = suspendedTables(status);
  const cause = heldUpBy(status);
  const isRunning = status.status === "RUNNING";
  return [
    !isRunning && `The pipeline is not running. ${status.status === "PAUSED" ? "Resume" : "Start"} it.`,
    isRunning && error && "The pipeline has lost a connection, and is trying again.",
    !error && cause?.code.endsWith(".lock-wait") && `The pipeline is ${cause.message}`,
    stage && stage !== "following" && `The stage "${STAGE_NAMES[stage]}" is not finished.`,
    suspended.length > 0 && `Mend what keeps ${counted(suspended.length, "table")} suspended.`,
    deadLetters > 0 && `Replay or discard ${counted(deadLetters, "dead letter")}.`,
  ].filter((obstacle) => typeof obstacle === "string");
}
