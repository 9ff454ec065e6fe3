// The parts that measure a pipeline while traffic runs.

import { farTables, ROUND_TRIP_MS, syncflowFar } from "../contenders/far.ts";
import { native } from "../contenders/native.ts";
import { syncflow } from "../contenders/syncflow.ts";
import { pings } from "../workloads/pings.ts";
import { steady } from "../workloads/steady.ts";
import type { Figures } from "./figures.ts";
import { atMost, pairs, type Part, times, type Verdict } from "./part.ts";

/** A source that falls this far short of the rate has not made the load that the target is for. */
const LEAST_SHARE_OF_RATE = 0.98;

export const latencyPart: Part = {
  name: "latency",
  entries: pairs([pings], syncflow, native),
  judge: (figures) => delays(figures, pings, 1000, 50),
};

export const steadyPart: Part = {
  name: "steady",
  entries: pairs([steady], syncflow, native),
  judge(figures) {
    const [ours, theirs] = [figures.cpuSeconds(steady, syncflow), figures.cpuSeconds(steady, native)];
    const measured = `${times(ours / theirs)} (${ours.toFixed(1)} s, ${theirs.toFixed(1)} s)`;
    return [atMost("steady: CPU time beside native", ours / theirs, 2, measured), ...delays(figures, steady, 500, 25)];
  },
};

export const farPart: Part = {
  name: "far",
  entries: [{ workload: farTables, contender: syncflowFar }],
  judge(figures) {
    const p99 = figures.median(farTables, syncflowFar, (run) => run.latency?.p99);
    const work = `far-tables, ${ROUND_TRIP_MS} ms away`;
    return [
      ...(["copy", "verify"] as const).map((job) => {
        const trips = figures.median(farTables, syncflowFar, (run) => run.roundTrips?.[job]);
        return atMost(`${work}: round trips a table to ${job}`, trips, 2, trips.toFixed(1));
      }),
      atMost(`${work}: p99 at 200 transactions/s`, p99, 150, `${p99.toFixed(0)} ms`),
    ];
  },
};

function delays(figures: Figures, workload: { name: string }, wantedRate: number, marginMs: number): Verdict[] {
  const pair = (figure: "p50" | "p99" | "rate"): number[] =>
    [syncflow, native].map((contender) => figures.median(workload, contender, (run) => run.latency?.[figure]));
  const show = ([ours, theirs]: number[]): string => `${ours!.toFixed(1)} ms (native ${theirs!.toFixed(1)} ms)`;
  const [p99, rate] = [pair("p99"), Math.min(...pair("rate"))];
  const work = `${workload.name} at ${Number.isNaN(rate) ? wantedRate : rate.toFixed(0)} transactions/s`;
  return [
    { work: `${work}: p50`, measured: show(pair("p50")), target: "none" },
    {
      work: `${work}: p99`,
      measured: show(p99),
      target: `within ${marginMs} ms, at ${wantedRate}/s`,
      met: p99[0]! <= p99[1]! + marginMs && rate >= LEAST_SHARE_OF_RATE * wantedRate,
    },
  ];
}
