import { redactDefinition } from "../../config/definition/secrets.ts";
import { type AuditOutcome, AuditStore } from "../../control/audit-store.ts";
import type { Finding } from "../../domain/errors.ts";
import { groupFindings, latestFindings } from "../../domain/findings.ts";
import type { Progress } from "../../domain/pipeline-flow.ts";
import { parseTableName, tableMatcher } from "../../domain/table-name.ts";
import { type NamedWait, waitsOf } from "../../domain/waits.ts";
import { allowingForCutover } from "../../flow/migration/unlogged-tables.ts";
import type { PipelineReply, TablesReply } from "../../protocol/pipelines.ts";
import type { StatusName, StatusReply } from "../../protocol/status.ts";
import { succeedsWithin } from "../attempt.ts";
import { fetchOwnerStatus } from "../cluster/owner-status.ts";
import type { OwnerStatus } from "../cluster/peer-requests.ts";
import { cutoverWarnings } from "./after-cutover.ts";
import { lagCause, noReport, waitWarnings } from "./lag-cause.ts";
import { migrationStatus } from "./migration.ts";
import type { Pipeline } from "./pipeline.ts";
import { retentionWarning, watchRetention } from "./retention.ts";

/** A status is returned even while the control database does not answer. */
const READ_MS = 2000;

export function describe(pipeline: Pipeline): PipelineReply {
  return { ...redactDefinition(pipeline.lifecycle.definition), status: statusName(pipeline) };
}

export async function statusOf(pipeline: Pipeline): Promise<StatusReply> {
  return statusFrom(pipeline, await fetchOwnerStatus(pipeline, false));
}

export async function statusWithTables(pipeline: Pipeline): Promise<StatusReply & Pick<Progress, "tables">> {
  const status = await statusFrom(pipeline, await fetchOwnerStatus(pipeline, true));
  return { ...status, tables: pipeline.statusCache.progress.tables };
}

export async function progressOf(pipeline: Pipeline): Promise<Progress> {
  return progressFrom(pipeline, await fetchOwnerStatus(pipeline, true));
}

export async function tablesOf(pipeline: Pipeline): Promise<TablesReply> {
  const { statusCache, store } = pipeline;
  const count = async () => (statusCache.deadLettersByTable = await store.countPendingDeadLettersByTable());
  const [{ tables }] = await Promise.all([progressOf(pipeline), readIfReachable(pipeline, count)]);
  return {
    items: tables.map((each) => ({ ...each, deadLetters: statusCache.deadLettersByTable?.get(each.table) ?? 0 })),
  };
}

/** Logs the waits that have lasted, whether or not anyone reads the status. */
export function watchWaits({ journal, run, statusCache }: Pipeline): void {
  journal.look(() => run?.gauges().waits ?? (statusCache.check ? waitsOf(statusCache.check) : []));
}

async function statusFrom(pipeline: Pipeline, owner: OwnerStatus | null): Promise<StatusReply> {
  const { lifecycle, statusCache, store } = pipeline;
  const countDeadLetters = async () => (statusCache.deadLetters = await store.countPendingDeadLetters());
  const [progress, audit] = await Promise.all([
    progressFrom(pipeline, owner),
    auditOf(pipeline),
    readIfReachable(pipeline, countDeadLetters),
  ]);
  const { value, context } = lifecycle.state;
  const regions = typeof value === "string" ? null : value.running;
  const live = owner?.gauges ?? pipeline.run?.gauges();
  if (owner) statusCache.retainedBytes = owner.retainedBytes;
  else watchRetention(pipeline);
  const status = statusName(pipeline);
  const waits = live ? (live.waits ?? []) : statusCache.check && waitsOf(statusCache.check);
  const cause = lagCause({ ...context, status, waits, now: Date.now() });
  const lacksReport = !live && context.error === null && (status === "STARTING" || status === "RUNNING");
  const unreported = waitForReport(pipeline, lacksReport);
  const warnings = latestFindings(
    statusCache.warnings.filter((warning) => !hasFoundTable(warning, progress)),
    progress.suspended ?? [],
    owner?.warnings ?? [],
    live?.warnings ?? [],
    waitWarnings(waits ?? unreported),
    audit?.latest?.warnings ?? [],
    [audit?.failure ?? null, ...cutoverWarnings(pipeline), retentionWarning(pipeline)].filter((each) => each !== null),
  );
  return {
    pipelineId: pipeline.id,
    status,
    eventCount: progress.eventCount,
    phase: progress.phase,
    breaker: regions?.breaker ?? "closed",
    backpressure: regions?.backpressure ?? "flowing",
    queue: { depth: live?.queueDepth ?? 0, capacity: pipeline.settings.queueCapacity },
    lag: { ...lagOf(pipeline, progress, live?.lagMs), retainedBytes: statusCache.retainedBytes, cause },
    deadLetters: statusCache.deadLetters,
    audit: audit?.latest ? { at: audit.latest.at, ok: audit.latest.ok } : null,
    cutOver: timestamp(context.cutOver),
    migration: migrationStatus(pipeline, progress),
    node: lifecycle.summary.node,
    warnings: groupFindings(allowingForCutover(warnings, lifecycle.definition, context.cutOver !== null)),
    error: context.error,
  };
}

/** Nothing else would tell that such a pipeline may be standing still. */
function waitForReport({ statusCache }: Pipeline, lacksReport: boolean): NamedWait[] {
  const now = performance.now();
  statusCache.unreportedSince = lacksReport ? (statusCache.unreportedSince ?? now) : undefined;
  return statusCache.unreportedSince === undefined ? [] : [noReport(now - statusCache.unreportedSince)];
}

/** Only a working run can measure its lag. Otherwise the lag is the time since the copy was last current. */
function lagOf({ lifecycle }: Pipeline, { caughtUpAt }: Progress, measuredMs: number | null = null) {
  const now = Date.now();
  const since = caughtUpAt ?? lifecycle.haltedAt ?? now;
  const working = lifecycle.state.context.error === null;
  return { ms: (working ? measuredMs : null) ?? Math.max(0, now - since), caughtUpAt: timestamp(caughtUpAt) };
}

function timestamp(time: number | null = null): string | null {
  return time === null ? null : new Date(time).toISOString();
}

/** The run's progress or, without a run, that of the stored offset. */
async function progressFrom(pipeline: Pipeline, owner: OwnerStatus | null): Promise<Progress> {
  const { statusCache, store, lifecycle } = pipeline;
  const fromOwner = owner?.progress;
  const live = fromOwner
    ? { ...fromOwner, tables: fromOwner.tables.length > 0 ? fromOwner.tables : statusCache.progress.tables }
    : pipeline.run?.progress();
  if (live) statusCache.progress = live;
  else
    await readIfReachable(pipeline, async () => {
      const progress = (await store.loadOffset())?.progress;
      // After an outage, the control database's copy of the offset may be behind what the last run committed.
      if (progress && (!lifecycle.owned || progress.eventCount >= statusCache.progress.eventCount))
        statusCache.progress = progress;
    });
  return statusCache.progress;
}

async function auditOf(pipeline: Pipeline): Promise<AuditOutcome | null> {
  const { lifecycle, node, statusCache } = pipeline;
  if (!lifecycle.definition.audit) return null;
  const store = new AuditStore(node.database, lifecycle.summary);
  await readIfReachable(pipeline, async () => (statusCache.audit = await store.outcome()));
  return statusCache.audit;
}

async function readIfReachable({ node }: Pipeline, read: () => Promise<unknown>): Promise<void> {
  if (node.database.reachable) await succeedsWithin(READ_MS, read());
}

function statusName({ lifecycle }: Pipeline): StatusName {
  // Without a copy, what is committed before the first run has its place in the log never arrives.
  const { state, definition } = lifecycle;
  const connecting = state.matches({ running: { capture: { live: "connecting" } } }) && state.context.error === null;
  if (connecting && definition.source.snapshot === "never") return "STARTING";
  return lifecycle.stage.toUpperCase() as StatusName;
}

/** The check at the start may have found no table for a pattern that has one by now. */
function hasFoundTable({ code, table: pattern }: Finding, { tables }: Progress): boolean {
  if (code !== "source.no-tables" || pattern === null) return false;
  return tables.flatMap(({ table }) => parseTableName(table) ?? []).some(tableMatcher([pattern]));
}
