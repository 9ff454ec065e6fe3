import { debezium } from "../contenders/debezium.ts";
import { fromMariadb } from "../contenders/from-mariadb.ts";
import { syncflowOverKafka } from "../contenders/kafka.ts";
import { syncflowMapped } from "../contenders/mapped.ts";
import { native } from "../contenders/native.ts";
import { decoding, reading } from "../contenders/source-only.ts";
import { syncflow } from "../contenders/syncflow.ts";
import { toMariadb } from "../contenders/to-mariadb.ts";
import { bulkInserts, bulkInserts5m, smallTransactions, updates } from "../workloads/backlogs.ts";
import { firstCopy } from "../workloads/first-copy.ts";
import { copy20m, copy2m, transaction300k, transaction3m, veryWideRows } from "../workloads/large.ts";
import { secondaryIndexes, uuidKeys, wideRows } from "../workloads/shapes.ts";
import { steady } from "../workloads/steady.ts";
import type { Workload } from "../workloads/workload.ts";
import { audit } from "./audit.ts";
import { geometricMean } from "./figures.ts";
import { type Entry, pairs, type Part, type Verdict } from "./part.ts";

const BACKLOGS = [bulkInserts, smallTransactions, updates];
const MAIN = [firstCopy, ...BACKLOGS];
const SHAPES = [wideRows, uuidKeys, secondaryIndexes];
const HEAVY = [veryWideRows, transaction3m, copy20m];
const TENFOLD = [
  [bulkInserts, bulkInserts5m],
  [transaction300k, transaction3m],
  [copy2m, copy20m],
] as const;

const againstNative: Part = {
  name: "native",
  entries: [...pairs(MAIN, syncflow, native), ...pairs([firstCopy], reading), ...pairs(BACKLOGS, decoding)],
  judge(figures) {
    const speeds = MAIN.map((workload) => figures.speed(workload, syncflow, native));
    return [
      ...MAIN.map(({ name }, index) => atLeast(`${name}: rate beside native`, speeds[index]!, 0.9)),
      atLeast("geometric mean of those four", geometricMean(speeds), 1.2),
    ];
  },
};

const againstDebezium: Part = {
  name: "debezium",
  entries: pairs(BACKLOGS, syncflow, debezium),
  judge: (figures) =>
    BACKLOGS.flatMap((workload) => {
      const speed = figures.speed(workload, syncflow, debezium);
      const ours = figures.megabytes(workload, syncflow, "syncflow");
      const theirs = figures.megabytes(workload, debezium, "debezium");
      return [
        {
          work: `${workload.name}: rate beside Debezium's capture`,
          measured: times(speed),
          target: "above 1",
          met: speed > 1,
        },
        {
          work: `${workload.name}: memory beside Debezium`,
          measured: `${times(ours / theirs)} (${ours.toFixed(0)} MB, ${theirs.toFixed(0)} MB)`,
          target: "at most a third",
          met: ours <= theirs / 3,
        },
      ];
    }),
};

const latency: Part = {
  name: "latency",
  entries: pairs([steady], syncflow, native),
  judge(figures) {
    const pair = (figure: "p50" | "p99" | "rate"): number[] =>
      [syncflow, native].map((contender) => figures.median(steady, contender, (run) => run.latency?.[figure]));
    const show = ([ours, theirs]: number[]): string => `${ours!.toFixed(1)} ms (native ${theirs!.toFixed(1)} ms)`;
    const [p99, rate] = [pair("p99"), Math.min(...pair("rate"))];
    const work = `latency at ${Number.isNaN(rate) ? 1000 : rate.toFixed(0)} transactions/s`;
    return [
      { work: `${work}: p50`, measured: show(pair("p50")), target: "none" },
      {
        work: `${work}: p99`,
        measured: show(p99),
        target: "within 50 ms, at 1,000/s",
        met: p99[0]! <= p99[1]! + 50 && rate >= 980,
      },
    ];
  },
};

const memory: Part = {
  name: "memory",
  entries: pairs(HEAVY, syncflow),
  judge: (figures) =>
    HEAVY.map((workload) => {
      const peak = figures.megabytes(workload, syncflow, "syncflow");
      const work = `${workload.name}: peak memory`;
      return { work, measured: `${peak.toFixed(0)} MB`, target: "at most 350 MB", met: peak <= 350 };
    }),
};

const tenfold: Part = {
  name: "tenfold",
  entries: pairs(TENFOLD.flat(), syncflow),
  judge: (figures) =>
    TENFOLD.map(([small, large]) => {
      const growth = figures.seconds(large, syncflow) / figures.seconds(small, syncflow);
      const work = `${large.name}: time beside ${small.name}`;
      return { work, measured: times(growth), target: "at most 11", met: growth <= 11 };
    }),
};

const shapes: Part = {
  name: "shapes",
  entries: pairs(SHAPES, native, syncflow),
  judge: (figures) =>
    SHAPES.map((workload) => ({
      work: `${workload.name}: rate beside native`,
      measured: times(figures.speed(workload, syncflow, native)),
      target: "none",
    })),
};

/** In running order. The quickest and most important parts come first. */
export const PARTS: readonly Part[] = [
  againstNative,
  againstDebezium,
  againstPlain("mapped", [firstCopy, bulkInserts, updates], { "five transforms": syncflowMapped }, 0.5),
  againstPlain("kafka", [bulkInserts], { "over Kafka": syncflowOverKafka }, 0.6),
  againstPlain("mariadb", [bulkInserts], { "from MariaDB": fromMariadb }, 0.5),
  againstPlain("into-mariadb", BACKLOGS, { "into MariaDB": toMariadb }, 0.7),
  latency,
  shapes,
  audit,
  tenfold,
  memory,
];

/** Compares variants of SyncFlow with plain SyncFlow, which is Postgres to Postgres on default settings. */
function againstPlain(
  name: string,
  workloads: readonly Workload[],
  variants: Readonly<Record<string, Entry["contender"]>>,
  least: number,
): Part {
  return {
    name,
    entries: pairs(workloads, syncflow, ...Object.values(variants)),
    judge: (figures) =>
      workloads.flatMap((workload) =>
        Object.entries(variants).map(([label, variant]) =>
          atLeast(`${workload.name}, ${label}: rate beside plain`, figures.speed(workload, variant, syncflow), least),
        ),
      ),
  };
}

function atLeast(work: string, speed: number, least: number): Verdict {
  return { work, measured: times(speed), target: `at least ${least}`, met: speed >= least };
}

function times(ratio: number): string {
  return `${ratio.toFixed(2)} times`;
}
