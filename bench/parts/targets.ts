import type { Contender } from "../contenders/contender.ts";
import { debezium } from "../contenders/debezium.ts";
import { fromMariadb } from "../contenders/from-mariadb.ts";
import { syncflowOverKafka } from "../contenders/kafka.ts";
import { syncflowMapped } from "../contenders/mapped.ts";
import { native } from "../contenders/native.ts";
import { recordsByDebezium, recordsBySyncFlow } from "../contenders/records.ts";
import { decoding, reading } from "../contenders/source-only.ts";
import { syncflow } from "../contenders/syncflow.ts";
import { toClickHouse, toPostgres } from "../contenders/to-clickhouse.ts";
import { toMariadb } from "../contenders/to-mariadb.ts";
import { bulkInserts, inserts200k, inserts2m, smallTransactions, updates } from "../workloads/backlogs.ts";
import { bank, documents, tables30, tables300 } from "../workloads/everyday.ts";
import { firstCopy } from "../workloads/first-copy.ts";
import * as large from "../workloads/large.ts";
import { secondaryIndexes, uuidKeys, wideRows } from "../workloads/shapes.ts";
import type { Workload } from "../workloads/workload.ts";
import { audit } from "./audit.ts";
import { geometricMean } from "./figures.ts";
import { farPart, latencyPart, steadyPart } from "./live.ts";
import { migration } from "./migration.ts";
import { atLeast, atMost, type Entry, pairs, type Part, times } from "./part.ts";

const BACKLOGS = [bulkInserts, smallTransactions, updates];
const MAIN = [firstCopy, ...BACKLOGS];
const EVERYDAY = [bank, documents, tables300, large.hugeTransaction];
const SHAPES = [wideRows, uuidKeys, secondaryIndexes];
const HEAVY = [large.veryWideRows, large.transaction3m, large.copy10m];
const TENFOLD = [
  [inserts200k, inserts2m],
  [large.transaction300k, large.transaction3m],
  [large.copy1m, large.copy10m],
  [tables30, tables300],
  [large.partitions20, large.partitions200],
  [large.columns20, large.columns200],
] as const;
/** In megabytes, by process. The broker's is the default of `nats.max-memory`. */
const MOST_MEMORY = [
  ["syncflow", "the service", 300],
  ["broker", "the embedded broker", 512],
] as const;

const memory: Part = {
  name: "memory",
  entries: pairs(HEAVY, syncflow),
  judge: (figures) =>
    HEAVY.flatMap((workload) =>
      MOST_MEMORY.map(([process, label, most]) => {
        const peak = figures.megabytes(workload, syncflow, process);
        return atMost(`${workload.name}: peak memory of ${label}`, peak, most, `${peak.toFixed(0)} MB`);
      }),
    ),
};

const tenfold: Part = {
  name: "tenfold",
  entries: pairs(TENFOLD.flat(), syncflow),
  judge: (figures) =>
    TENFOLD.map(([once, tenTimes]) => {
      const growth = figures.seconds(tenTimes, syncflow) / figures.seconds(once, syncflow);
      return atMost(`${tenTimes.name}: time beside ${once.name}`, growth, 12);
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

/** In running order. The most important parts come first. */
export const PARTS: readonly Part[] = [
  againstNative("native", MAIN, 1.6, [...pairs([firstCopy], reading), ...pairs(BACKLOGS, decoding)]),
  againstNative("everyday", EVERYDAY, 1.5),
  shapes,
  steadyPart,
  latencyPart,
  farPart,
  memory,
  tenfold,
  againstPlain("kafka", [bulkInserts], { "over Kafka": syncflowOverKafka }, 0.6),
  againstPlain("clickhouse", BACKLOGS, { "into ClickHouse": toClickHouse }, 1, toPostgres),
  againstPlain("into-mariadb", BACKLOGS, { "into MariaDB": toMariadb }, 0.7),
  againstPlain("mariadb", [bulkInserts], { "from MariaDB": fromMariadb }, 0.5),
  againstPlain("mapped", [firstCopy, bulkInserts, updates], { "five transforms": syncflowMapped }, 0.5),
  migration,
  againstDebezium("records", "into Kafka", recordsBySyncFlow, recordsByDebezium, 3),
  againstDebezium("debezium", "against capture alone", syncflow, debezium, 1),
  audit,
];

function againstNative(
  name: string,
  workloads: readonly Workload[],
  leastMean: number,
  more: readonly Entry[] = [],
): Part {
  return {
    name,
    entries: [...pairs(workloads, syncflow, native), ...more],
    judge(figures) {
      const speeds = workloads.map((workload) => figures.speed(workload, syncflow, native));
      return [
        ...workloads.map((workload, index) => atLeast(`${workload.name}: rate beside native`, speeds[index]!, 1.1)),
        atLeast("geometric mean of those four", geometricMean(speeds), leastMean),
      ];
    },
  };
}

function againstDebezium(name: string, work: string, ours: Contender, theirs: Contender, least: number): Part {
  return {
    name,
    entries: pairs(BACKLOGS, ours, theirs),
    judge: (figures) =>
      BACKLOGS.flatMap((workload) => {
        const own = figures.megabytes(workload, ours, "syncflow");
        const other = figures.megabytes(workload, theirs, "debezium");
        return [
          atLeast(`${workload.name}, ${work}: rate beside Debezium`, figures.speed(workload, ours, theirs), least),
          {
            work: `${workload.name}, ${work}: memory beside Debezium`,
            measured: `${times(own / other)} (${own.toFixed(0)} MB, ${other.toFixed(0)} MB)`,
            target: "at most a third",
            met: own <= other / 3,
          },
        ];
      }),
  };
}

/** Compares variants of SyncFlow with plain SyncFlow, which is Postgres to Postgres on default settings. */
function againstPlain(
  name: string,
  workloads: readonly Workload[],
  variants: Readonly<Record<string, Entry["contender"]>>,
  least: number,
  plain: Entry["contender"] = syncflow,
): Part {
  return {
    name,
    entries: pairs(workloads, plain, ...Object.values(variants)),
    judge: (figures) =>
      workloads.flatMap((workload) =>
        Object.entries(variants).map(([label, variant]) =>
          atLeast(`${workload.name}, ${label}: rate beside plain`, figures.speed(workload, variant, plain), least),
        ),
      ),
  };
}
