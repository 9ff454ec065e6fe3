import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import type { Database } from "../database.ts";
import type { Latency } from "../measure.ts";

const WRITERS = 8;

/** Sends `total` queries at a fixed rate, from several connections. Resolves to the time at which each was sent. */
export async function sendAtRate(
  source: Database,
  perSecond: number,
  total: number,
  queryOf: (turn: number) => pg.QueryConfig,
): Promise<Float64Array> {
  const pool = new pg.Pool({ connectionString: source.url, max: WRITERS }).on("error", () => {});
  const sent = new Float64Array(total);
  const began = performance.now();
  let next = 0;
  async function writer(): Promise<void> {
    for (let turn; (turn = next++) < total;) {
      const early = began + (turn * 1000) / perSecond - performance.now();
      if (early > 0) await sleep(early);
      sent[turn] = performance.now();
      await pool.query(queryOf(turn));
    }
  }
  await Promise.all(Array.from({ length: WRITERS }, writer)).finally(() => pool.end());
  return sent;
}

/** In transactions a second. */
export function achievedRate(sent: Float64Array): number {
  return (1000 * (sent.length - 1)) / (sent.at(-1)! - sent[0]!);
}

export const RECEIPTS = { receipts: "id bigint primary key, sent_at timestamptz not null" };
/** Above the ids that the numbered tables begin with. */
const FIRST_ID = 1_000_000;

/**
 * Transactions that each update one of the numbered tables, insert into another, and leave a receipt. The destination
 * notes when each receipt arrives, so no reader has to poll it, which would count as its CPU time.
 */
export class ShelfTraffic {
  constructor(
    private readonly source: Database,
    private readonly destination: Database,
    private readonly size: { readonly tables: number; readonly rows: number; readonly perSecond: number },
  ) {}

  /** `work` may call `send`. Afterwards the destination's tables are like the source's again. */
  async withArrivals<Result>(work: () => Promise<Result>): Promise<Result> {
    await this.destination.run("alter table receipts add arrived_at timestamptz default clock_timestamp()");
    const result = await work();
    await this.destination.run("alter table receipts drop arrived_at");
    return result;
  }

  /** Resolves once all have arrived. */
  async send(transactions: number, signal: AbortSignal): Promise<Latency> {
    const { tables, rows, perSecond } = this.size;
    const first = Number(await this.source.value(`select greatest(max(id) + 1, ${FIRST_ID}) from receipts`));
    const anyOf = (count: number): number => Math.floor(Math.random() * count);
    const sent = await sendAtRate(this.source, perSecond, transactions, (turn) => ({
      text: `update shelf_${anyOf(tables)} set price = price + 1 where id = ${1 + anyOf(rows)};
        insert into shelf_${anyOf(tables)} values (${first + turn}, 0, 'added', 1, now());
        insert into receipts values (${first + turn}, clock_timestamp())`,
    }));
    const theirs = `from receipts where id >= ${first}`;
    await this.destination.until(`count(*) = ${transactions} ${theirs}`, signal);
    // A subscription records the source's commit time as its own, so for it the time of the insert counts.
    const delay = "1000 * extract(epoch from greatest(arrived_at, pg_xact_commit_timestamp(xmin)) - sent_at)";
    const query = `select percentile_cont(array[0.5, 0.99]) within group (order by ${delay}) ${theirs}`;
    const [p50, p99] = (await this.destination.value(query)) as [number, number];
    return { p50, p99, rate: achievedRate(sent) };
  }
}
