import { farTables, ROUND_TRIP_MS, syncflowFar } from "../contenders/far.ts";
import { native } from "../contenders/native.ts";
import { recordsByDebezium, recordsBySyncFlow } from "../contenders/records.ts";
import { syncflow } from "../contenders/syncflow.ts";
import { Figures, geometricMean } from "../parts/figures.ts";
import { steady } from "../workloads/steady.ts";
import { newestBuild, type PartRecord } from "./record.ts";

/** The figures of one part, and the workloads that it ran. */
type Claim = (figures: Figures, workloads: readonly { name: string }[]) => string;

/** The README's figures, by the parts that each sentence comes from. */
const CLAIMS: readonly (readonly [parts: readonly string[], claim: Claim])[] = [
  [["native", "everyday", "shapes"], besideNative],
  [["steady"], underSteadyTraffic],
  [["far"], farAway],
  [["records"], besideDebezium],
  [["memory"], peakMemory],
];

/** A list with a line for each claim that was measured. One that rests on an earlier build says so. */
export function headline(records: readonly PartRecord[]): string {
  const newest = newestBuild(records);
  const lines = CLAIMS.flatMap(([parts, claim]) => {
    const own = records.filter(({ part }) => parts.includes(part));
    const results = own.flatMap((record) => record.results);
    const workloads = [...new Set(results.map(({ workload }) => workload))].map((name) => ({ name }));
    const text = own.length > 0 ? claim(new Figures(results), workloads) : "NaN";
    if (text.includes("NaN")) return [];
    const earlier = [...new Set(own.map(({ build }) => build))].filter((build) => build !== newest);
    const share = own.some(({ build }) => build === newest) ? "Partly measured" : "Measured";
    return `- ${text}${earlier.length > 0 ? ` ${share} on an earlier build: ${earlier.join(", ")}.` : ""}`;
  });
  return `${lines.join("\n")}\n\nThe build was ${newest}.`;
}

function besideNative(figures: Figures, workloads: readonly { name: string }[]): string {
  const speeds = workloads
    .map((workload) => ({ ...workload, speed: figures.speed(workload, syncflow, native) }))
    .toSorted((a, b) => a.speed - b.speed);
  const show = ({ name, speed }: (typeof speeds)[number]): string => `${speed.toFixed(2)} on \`${name}\``;
  const mean = geometricMean(speeds.map(({ speed }) => speed)).toFixed(2);
  const range = `from ${show(speeds[0]!)}, the worst, to ${show(speeds.at(-1)!)}`;
  return `Over ${speeds.length} copies and backlogs, it has ${mean} times the rate of Postgres's own replication (geometric mean): ${range}.`;
}

function underSteadyTraffic(figures: Figures): string {
  const cpu = (figures.cpuSeconds(steady, syncflow) / figures.cpuSeconds(steady, native)).toFixed(1);
  const [ours, theirs] = [syncflow, native].map((contender) =>
    figures.median(steady, contender, (run) => run.latency?.p99).toFixed(0),
  );
  return `At 500 transactions a second over 50 tables, it takes ${cpu} times Postgres's CPU time, and 99% arrive within ${ours} ms (Postgres: ${theirs} ms).`;
}

function farAway(figures: Figures): string {
  const trips = figures.median(farTables, syncflowFar, (run) => run.roundTrips?.copy).toFixed(1);
  const p99 = figures.median(farTables, syncflowFar, (run) => run.latency?.p99).toFixed(0);
  return `With both databases ${ROUND_TRIP_MS} ms away, a small table's copy costs ${trips} round trips, and 99% of changes arrive within ${p99} ms.`;
}

function besideDebezium(figures: Figures, workloads: readonly { name: string }[]): string {
  const range = (ratioOf: (workload: { name: string }) => number, digits: number): string => {
    const ratios = workloads.map(ratioOf);
    return `${Math.min(...ratios).toFixed(digits)} to ${Math.max(...ratios).toFixed(digits)}`;
  };
  const rate = range((workload) => figures.speed(workload, recordsBySyncFlow, recordsByDebezium), 1);
  const memory = range(
    (workload) =>
      figures.megabytes(workload, recordsBySyncFlow, "syncflow") /
      figures.megabytes(workload, recordsByDebezium, "debezium"),
    2,
  );
  return `It sends records to Kafka at ${rate} times Debezium's rate, in ${memory} times its memory.`;
}

function peakMemory(figures: Figures, workloads: readonly { name: string }[]): string {
  const peak = (part: string): string =>
    Math.max(...workloads.map((workload) => figures.megabytes(workload, syncflow, part))).toFixed(0);
  return `Under the heaviest workloads, memory peaks at ${peak("syncflow")} MB for the service, and ${peak("broker")} MB for its embedded broker.`;
}
