import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "../database.ts";
import type { Latency } from "../measure.ts";
import { backlog } from "./backlog.ts";
import { achievedRate, sendAtRate } from "./traffic.ts";
import { scaled, type Workload } from "./workload.ts";

const PER_SECOND = 1000;
const WARM_UP = 1000;
const POLL_MS = 2;

const catchUp = backlog({
  name: "pings",
  tables: { pings: "id bigint primary key, note text not null" },
  transactions: 1,
  changesEach: 1,
  statements: ["insert into pings values (0, 'first')"],
});

/** One-row transactions at a fixed rate. Each is timed from its sending until a reader of the destination sees it. */
export const pings: Workload = {
  ...catchUp,
  rounds: 1,
  prepare: (source, copies, scale) =>
    catchUp.prepare(source, copies, 1).then(() => WARM_UP + scaled(10 * PER_SECOND, scale)),
  async underTraffic({ source, destination, changes, measure }, signal) {
    // Earlier measurements have added rows to this table.
    const first = Number(await source.value("select max(id) + 1 from pings"));
    await destination.until(`count(*) = ${first} from pings`, signal);
    return measure(() => ping(source, destination, first, changes, signal));
  },
};

async function ping(
  source: Database,
  destination: Database,
  first: number,
  total: number,
  signal: AbortSignal,
): Promise<Latency> {
  const insert = { name: "ping", text: "insert into pings values ($1, 'ping')" };
  const [sent, seen] = await Promise.all([
    sendAtRate(source, PER_SECOND, total, (turn) => ({ ...insert, values: [first + turn] })),
    watch(destination, first, total, signal),
  ]);
  const delays = seen
    .map((at, turn) => at - sent[turn]!)
    .slice(WARM_UP)
    .toSorted();
  const percentile = (share: number): number => delays[Math.ceil(share * delays.length) - 1]!;
  return { p50: percentile(0.5), p99: percentile(0.99), rate: achievedRate(sent) };
}

async function watch(destination: Database, first: number, total: number, signal: AbortSignal): Promise<Float64Array> {
  const seen = new Float64Array(total);
  // Writers commit out of order, so each poll starts at the oldest row that is still missing.
  for (let oldest = 0; oldest < total; await sleep(POLL_MS, undefined, { signal })) {
    const ids = await destination.column(`select id from pings where id >= ${first + oldest}`);
    const now = performance.now();
    for (const id of ids) seen[Number(id) - first] ||= now;
    while (seen[oldest]) oldest++;
  }
  return seen;
}
