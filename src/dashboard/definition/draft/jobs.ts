import type { PipelineDefinition } from "../../../domain/pipeline.ts";
import { isSame, valueAt, withValue } from "./paths.ts";

export type Job = "migrate" | "report" | "feed";

type Engine = "postgres" | "mysql" | "clickhouse" | "kafka" | "nats" | "webhook";

const ENGINES = new Map<string, Engine>([
  ["postgres", "postgres"],
  ["postgresql", "postgres"],
  ["mysql", "mysql"],
  ["mariadb", "mysql"],
  ["clickhouse", "clickhouse"],
  ["kafka", "kafka"],
  ["nats", "nats"],
  ["http", "webhook"],
  ["https", "webhook"],
]);

const DATABASES: readonly Engine[] = ["postgres", "mysql"];
const TABLES: readonly Engine[] = [...DATABASES, "clickhouse"];
const RECORDS: readonly Engine[] = ["kafka", "nats", "webhook"];

/** Where a field has a meaning. An end that is left out may be any. */
interface Scope {
  readonly jobs: readonly Job[];
  readonly from?: readonly Engine[];
  readonly to?: readonly Engine[];
  readonly unless?: (definition: PipelineDefinition) => boolean;
  readonly defaults?: Partial<Record<Job, unknown>>;
}

const SCOPES = {
  "source.format": { jobs: ["report", "feed"], from: ["kafka"] },
  "source.registry": { jobs: ["report", "feed"], from: ["kafka"] },
  "source.snapshot": { jobs: ["feed"], to: RECORDS },
  "destination.structure": {
    jobs: ["migrate", "report"],
    from: DATABASES,
    to: ["postgres"],
    unless: ({ source, destination }) => destination.merge !== undefined && engineOf(source.url) === "mysql",
    defaults: { migrate: "full", report: "indexes" },
  },
  "destination.names": { jobs: ["migrate"], to: TABLES },
  "destination.schema": { jobs: ["report"], to: TABLES },
  "destination.existing": { jobs: ["migrate", "report"], to: TABLES },
  "destination.merge": { jobs: ["report"], to: TABLES },
  audit: { jobs: ["report"], from: DATABASES, to: TABLES, defaults: { report: { every: "24h" } } },
  "destination.format": { jobs: ["feed"], to: RECORDS },
  "destination.topic": { jobs: ["feed"], to: ["kafka", "nats"] },
  "destination.registry": { jobs: ["feed"], to: ["kafka"] },
  "destination.secret": { jobs: ["feed"], to: ["webhook"] },
  "destination.headers": { jobs: ["feed"], to: ["webhook"] },
} satisfies Record<string, Scope>;

export type Option = keyof typeof SCOPES;

const OPTIONS = Object.keys(SCOPES) as Option[];

export function engineOf(url: string): Engine | undefined {
  return ENGINES.get(url.trim().split(":")[0]!.toLowerCase());
}

export function sendsRecords({ destination }: PipelineDefinition, job?: Job): boolean {
  const engine = engineOf(destination.url);
  return engine ? RECORDS.includes(engine) : job === "feed";
}

/** A field that is set is always shown, so that nothing is saved unseen. */
export function isShown(option: Option, definition: PipelineDefinition, job?: Job): boolean {
  return valueAt(definition, option.split(".")) !== undefined || applies(option, definition, job);
}

/** Takes out the fields that the new job lacks, and gives it its defaults. */
export function withJob(definition: PipelineDefinition, from: Job | undefined, to: Job): PipelineDefinition {
  return OPTIONS.reduce((result, option) => {
    const { jobs, defaults }: Scope = SCOPES[option];
    if (jobs.includes(to) && !defaults?.[to] && !(from && defaults?.[from])) return result;
    return withValue(result, option.split("."), defaultOf(option, definition, to));
  }, definition);
}

/** A default that the user has not changed follows the two ends: ClickHouse, say, takes no indexes. */
export function followEnds(before: PipelineDefinition, after: PipelineDefinition, job: Job): PipelineDefinition {
  return OPTIONS.reduce((result, option) => {
    const path = option.split(".");
    const isUntouched = isSame(valueAt(after, path), defaultOf(option, before, job));
    return isUntouched ? withValue(result, path, defaultOf(option, after, job)) : result;
  }, after);
}

function defaultOf(option: Option, definition: PipelineDefinition, job: Job): unknown {
  const { defaults }: Scope = SCOPES[option];
  return applies(option, definition, job) ? defaults?.[job] : undefined;
}

/** Until a URL is typed, its end is taken to be the usual one. */
function applies(option: Option, definition: PipelineDefinition, job: Job | undefined): boolean {
  const { jobs, from, to, unless }: Scope = SCOPES[option];
  const { source, destination } = definition;
  if (unless?.(definition)) return false;
  const sourceEngine = engineOf(source.url) ?? "postgres";
  const destinationEngine = engineOf(destination.url) ?? (job === "feed" ? "kafka" : "postgres");
  return (
    (!job || jobs.includes(job)) && (from?.includes(sourceEngine) ?? true) && (to?.includes(destinationEngine) ?? true)
  );
}
