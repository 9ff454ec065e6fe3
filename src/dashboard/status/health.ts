// Every label and colour of a pipeline or a table is decided here. Green means that nothing is known to be wrong.

import { heldUpBy } from "../../client/summaries.ts";
import type { ErrorCode } from "../../domain/error-catalogue.ts";
import type { Finding } from "../../domain/errors.ts";
import { tablesOf } from "../../domain/findings.ts";
import { counted } from "../../lib/counts.ts";
import type { TablesReply } from "../../protocol/pipelines.ts";
import type { StatusReply } from "../../protocol/status.ts";

export interface Label {
  readonly word: string;
  readonly tone: "good" | "busy" | "warning" | "error" | "neutral";
}

type Table = TablesReply["items"][number];

const SUSPENDED = "pipeline.table-suspended";
/** With these causes of lag, changes still arrive. */
const MOVING: ReadonlySet<ErrorCode> = new Set(["source.backlog", "source.large-transaction"]);
const SLOW: ReadonlySet<ErrorCode> = new Set(["source.slow", "destination.slow", "pipeline.back-pressure"]);

const STAGE_WORDS: Partial<Record<NonNullable<StatusReply["migration"]>["stage"], string>> = {
  structure: "making the structure",
  indexes: "building indexes",
  constraints: "adding constraints",
  statistics: "analyzing",
  views: "refreshing views",
  verifying: "verifying",
};

/** The pipeline's state, and then each thing that is wrong with it. Without `isLive`, the status is an old one. */
export function pipelineLabels(status: StatusReply, isLive: boolean): Label[] {
  const { deadLetters, audit, migration } = status;
  const suspended = suspendedTables(status).length;
  const warnings = warningsOf(status).filter(({ code }) => code !== SUSPENDED).length;
  const concerns = [
    suspended > 0 && label(`${counted(suspended, "table")} suspended`, "error"),
    deadLetters > 0 && label(counted(deadLetters, "dead letter"), "warning"),
    audit?.ok === false && label("audit not passed", "error"),
    warnings > 0 && label(counted(warnings, "warning"), "warning"),
    status.backpressure === "throttled" && label("throttled", "warning"),
    !!migration?.frozen && label("source frozen", "warning"),
  ];
  return combine(halt(status) ?? delay(status) ?? work(status), concerns, isLive);
}

/** A table is no more current than its pipeline, so its own state counts only while that moves. */
export function tableLabels(table: Table, status: StatusReply, isLive: boolean): Label[] {
  if (table.state === "suspended") return combine(label("suspended", "error"), [], isLive);
  const warnings = warningsOf(status).filter((warning) => tablesOf(warning).includes(table.table));
  const differs = warnings.some(({ code }) => code === "pipeline.audit-difference");
  const concerns = [
    table.deadLetters > 0 && label(counted(table.deadLetters, "dead letter"), "warning"),
    differs && label("audit not passed", "error"),
    !differs && warnings.length > 0 && label(counted(warnings.length, "warning"), "warning"),
  ];
  const own = {
    waiting: label("queued", "neutral"),
    copying: label("copying", "busy"),
    streaming: label("streaming", "good"),
  }[table.state];
  return combine(halt(status) ?? delay(status) ?? own, concerns, isLive);
}

export function suspendedTables({ warnings }: StatusReply): string[] {
  return [...new Set(warnings.filter(({ code }) => code === SUSPENDED).flatMap(tablesOf))];
}

function warningsOf({ warnings }: StatusReply): Finding[] {
  return warnings.filter(({ level }) => level !== "info");
}

/** Why the pipeline delivers nothing, if that is so. */
function halt({ status, error, breaker, cutOver, migration }: StatusReply): Label | null {
  if (status === "FAILED") return label("failed", "error");
  if (migration?.stage === "cutting-over") return label("cutting over", "busy");
  if (cutOver !== null) return label(migration?.stage === "returned" ? "moved back" : "cut over", "neutral");
  if (status === "STOPPED") return label("stopped", "neutral");
  if (status === "PAUSED") return label("paused", "warning");
  if (breaker !== "closed") return label("breaker open", "error");
  if (error) return label("retrying", "warning");
  return status === "RUNNING" ? null : label(status.toLowerCase(), "busy");
}

function delay(status: StatusReply): Label | null {
  const cause = heldUpBy(status);
  if (!cause) return null;
  if (MOVING.has(cause.code)) return label("catching up", "busy");
  // A migration holds the stream while it builds, and its stage says more.
  if (cause.code === "pipeline.stream-held" && stageOf(status)) return stageOf(status);
  return label(SLOW.has(cause.code) ? "falling behind" : "waiting", "warning");
}

function work(status: StatusReply): Label {
  return stageOf(status) ?? (status.phase === "snapshot" ? label("copying", "busy") : label("running", "good"));
}

function stageOf({ migration }: StatusReply): Label | null {
  const word = migration && STAGE_WORDS[migration.stage];
  return word ? label(word, "busy") : null;
}

function combine(state: Label, possible: readonly (Label | false)[], isLive: boolean): Label[] {
  const concerns = possible.filter((concern) => concern !== false);
  if (!isLive)
    return [`last seen: ${state.word}`, ...concerns.map(({ word }) => word)].map((word) => label(word, "neutral"));
  return [state.tone === "good" && concerns.length > 0 ? label(state.word, "warning") : state, ...concerns];
}

function label(word: string, tone: Label["tone"]): Label {
  return { word, tone };
}
