import { collectDefaultMetrics, Counter, Gauge, Registry } from "prom-client";
import { tablesOf } from "../domain/findings.ts";
import { TableProgress } from "../domain/task.ts";
import { PACKAGE_VERSION } from "../lib/package.ts";
import type { StatusReply } from "../protocol/status.ts";
import { succeedsWithin } from "./attempt.ts";
import type { Pipeline } from "./pipeline/pipeline.ts";
import { statusWithTables } from "./pipeline/status.ts";
import type { Service } from "./service.ts";
import { DEFAULT_TABLE_LIMIT, type TableFigures, tablesToReport } from "./table-metrics.ts";

const READY_MS = 3000;

interface PipelineStatus extends StatusReply {
  readonly tables: readonly TableProgress[];
  readonly reported: readonly TableFigures[];
  readonly errors: ReadonlyMap<string, number>;
  readonly owned: boolean;
}

type Samples = number | readonly (readonly [labels: Record<string, string>, value: number])[];

const STATUSES = ["stopped", "starting", "running", "paused", "stopping", "failed"];

type Series = readonly (readonly [name: string, help: string, samples: (status: PipelineStatus) => Samples])[];

/** Each name gets the prefix `syncflow_pipeline_`. Those that end in `_total` are counters. */
const SERIES: Series = [
  [
    "status",
    "1 for the pipeline's status, else 0.",
    ({ status }) => countByLabel("status", STATUSES, [status.toLowerCase()]),
  ],
  ["owned", "1 on the node that owns the pipeline, else 0.", ({ owned }) => Number(owned)],
  ["events_total", "Rows copied and changes handled.", ({ eventCount }) => eventCount],
  ["lag_seconds", "How far the copy is behind its source.", ({ lag }) => lag.ms / 1000],
  [
    "caught_up_timestamp_seconds",
    "When the copy was last known to be current.",
    ({ lag }) => (lag.caughtUpAt === null ? [] : Date.parse(lag.caughtUpAt) / 1000),
  ],
  [
    "waiting",
    "1 for the code of what the pipeline waits for.",
    ({ lag }) => (lag.cause ? [[{ code: lag.cause.code }, 1]] : []),
  ],
  ["cut_over", "1 once the pipeline is cut over.", ({ cutOver }) => Number(cutOver !== null)],
  ["retained_bytes", "Log that the source keeps for the pipeline.", ({ lag }) => lag.retainedBytes],
  ["queue_depth", "Events that wait for delivery.", ({ queue }) => queue.depth],
  ["queue_capacity", "The most events that may wait for delivery.", ({ queue }) => queue.capacity],
  ["throttled", "1 while a full queue holds capture back.", ({ backpressure }) => Number(backpressure === "throttled")],
  [
    "breaker",
    "1 for the breaker's state, else 0.",
    ({ breaker }) => countByLabel("state", ["closed", "open", "halfOpen"], [breaker]),
  ],
  ["dead_letters", "Dead letters that are pending.", ({ deadLetters }) => deadLetters],
  ["error", "1 while the status has an error: an outage or a failure.", ({ error }) => Number(error !== null)],
  ["errors_total", "Errors that ended a run or made a dead letter on this node.", ({ errors }) => byCode(errors)],
  ["problems", "The error and the warnings in the status, counting each table.", problems],
  ["warnings", "Warnings in the status.", ({ warnings }) => warnings.length],
  [
    "tables",
    "Captured tables in each state.",
    ({ tables }) =>
      countByLabel(
        "state",
        TableProgress.fields.state.literals,
        tables.map(({ state }) => state),
      ),
  ],
  [
    "tables_omitted",
    "Tables that have no series of their own.",
    ({ tables, reported }) => tables.length - reported.length,
  ],
];

/** Each name gets the prefix `syncflow_table_`. A table that simply streams has only the first. */
const TABLE_SERIES: Series = [
  ["events_total", "Rows copied and changes handled.", byTable(({ eventCount }) => eventCount)],
  [
    "state",
    "1 for the state of a table that is not streaming.",
    ({ reported }) =>
      reported.filter(({ state }) => state !== "streaming").map(({ table, state }) => [{ table, state }, 1]),
  ],
  [
    "copied_rows",
    "Rows that its copy has written.",
    byTable(({ state, copied }) => (state === "copying" ? copied : null)),
  ],
  [
    "estimated_rows",
    "Rows that its copy is expected to write.",
    byTable(({ state, estimated }) => (state === "copying" ? estimated : null)),
  ],
  ["dead_letters", "Dead letters that are pending, if any.", byTable(({ deadLetters }) => deadLetters || null)],
];

/** Each name gets the prefix `syncflow_audit_`. A pipeline has these once it has been audited. */
const AUDIT_SERIES: Series = [
  ["ok", "1 if the latest audit compared every table and found no difference.", ({ audit }) => Number(audit!.ok)],
  ["last_timestamp_seconds", "When the latest audit ended.", ({ audit }) => Date.parse(audit!.at) / 1000],
  [
    "differing_tables",
    "Tables in which the latest audit found rows that differ.",
    ({ warnings }) => warnings.filter(({ code }) => code === "pipeline.audit-difference").flatMap(tablesOf).length,
  ],
];

const processMetrics = new Registry();
collectDefaultMetrics({ register: processMetrics });
// These are gauges whose names end in `_total`, which Prometheus's linter refuses.
for (const kind of ["handles", "requests", "resources"])
  processMetrics.removeSingleMetric(`nodejs_active_${kind}_total`);

/** Every node reports every pipeline, so that one address in front of a cluster is enough to scrape. */
export async function scrape(
  service: Service,
  tableLimit = DEFAULT_TABLE_LIMIT,
): Promise<{ readonly text: string; readonly contentType: string }> {
  const [statuses, ready] = await Promise.all([
    readAll(service, tableLimit),
    succeedsWithin(READY_MS, service.ready()),
  ]);
  const registry = Registry.merge([processMetrics]);
  const add = (name: string, help: string, samples: Exclude<Samples, number>): void => {
    const options = { name, help, labelNames: Object.keys(samples[0]?.[0] ?? { pipeline: "" }), registers: [registry] };
    const metric = name.endsWith("_total") ? new Counter(options) : new Gauge(options);
    for (const [labels, value] of samples) metric.inc(labels, value);
  };
  const node = service.supervisor.node.lease.nodeId;
  add("syncflow_build_info", "Always 1; the labels name the version and the node.", [
    [{ version: PACKAGE_VERSION, node }, 1],
  ]);
  add("syncflow_ready", "1 while the control database and the broker answer.", [[{}, Number(ready)]]);
  const addAll = (prefix: string, series: Series, pipelines: readonly PipelineStatus[]): void => {
    for (const [name, help, samplesOf] of series) {
      const samples = pipelines.flatMap((status) => labelled(status.pipelineId, samplesOf(status)));
      add(`${prefix}${name}`, help, samples);
    }
  };
  const audited = statuses.filter(({ audit }) => audit);
  addAll("syncflow_pipeline_", SERIES, statuses);
  addAll("syncflow_table_", TABLE_SERIES, statuses);
  addAll("syncflow_audit_", AUDIT_SERIES, audited);
  return { text: await registry.metrics(), contentType: registry.contentType };
}

async function readAll({ supervisor }: Service, tableLimit: number): Promise<PipelineStatus[]> {
  return Promise.all((await supervisor.list()).map((pipeline) => read(pipeline, tableLimit)));
}

async function read(pipeline: Pipeline, tableLimit: number): Promise<PipelineStatus> {
  const { store, node, journal, lifecycle } = pipeline;
  const status = await statusWithTables(pipeline);
  let deadLetters = new Map<string, number>();
  const countByTable = async () => (deadLetters = await store.countPendingDeadLettersByTable());
  if (status.deadLetters > 0 && node.database.reachable) await succeedsWithin(READY_MS, countByTable());
  const reported = tablesToReport(status.tables, deadLetters, tableLimit);
  return { ...status, reported, errors: journal.errors, owned: lifecycle.owned };
}

function problems({ error, warnings }: PipelineStatus): Samples {
  const counts = new Map<string, number>(error ? [[error.code, 1]] : []);
  for (const each of warnings) counts.set(each.code, (counts.get(each.code) ?? 0) + (tablesOf(each).length || 1));
  return byCode(counts);
}

function byCode(counts: ReadonlyMap<string, number>): Samples {
  return Array.from(counts, ([code, count]) => [{ code }, count]);
}

/** A table whose value is null gets no series. */
function byTable(valueOf: (table: TableFigures) => number | null): (status: PipelineStatus) => Samples {
  return ({ reported }) =>
    reported.flatMap((each) => {
      const value = valueOf(each);
      return value === null ? [] : [[{ table: each.table }, value] as const];
    });
}

function labelled(pipeline: string, samples: Samples): Exclude<Samples, number> {
  if (typeof samples === "number") return [[{ pipeline }, samples]];
  return samples.map(([labels, value]) => [{ pipeline, ...labels }, value]);
}

function countByLabel(label: string, values: readonly string[], found: readonly string[]): Samples {
  return values.map((value) => [{ [label]: value }, found.filter((each) => each === value).length]);
}
