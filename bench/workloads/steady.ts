import { backlog } from "./backlog.ts";
import { numberedTables } from "./numbered-tables.ts";
import { RECEIPTS, ShelfTraffic } from "./traffic.ts";
import { scaled, type Workload } from "./workload.ts";

const SIZE = { tables: 50, rows: 2000, perSecond: 500 };
const [WARM_UP_SECONDS, SECONDS] = [5, 15];

const shelves = numberedTables(SIZE.tables, SIZE.rows);
const catchUp = backlog({
  ...shelves,
  name: "steady",
  tables: { ...shelves.tables, ...RECEIPTS },
  transactions: 1,
  changesEach: 1,
  statements: ["insert into receipts values (0, now())"],
});

/** Small transactions at a fixed rate over many tables. What counts is the CPU time of copying them, and their delay. */
export const steady: Workload = {
  ...catchUp,
  rounds: 1,
  prepare: (source, copies, scale) =>
    catchUp.prepare(source, copies, 1).then(() => 3 * scaled(SECONDS * SIZE.perSecond, scale)),
  async underTraffic({ source, destination, changes, measure }, signal) {
    // Earlier rounds have left a backlog.
    const receipts = await source.value("select count(*) from receipts");
    await destination.until(`count(*) = ${String(receipts)} from receipts`, signal);
    const traffic = new ShelfTraffic(source, destination, SIZE);
    const transactions = changes / 3;
    return traffic.withArrivals(async () => {
      await traffic.send(scaled(transactions, WARM_UP_SECONDS / SECONDS), signal);
      return measure(() => traffic.send(transactions, signal));
    });
  },
};
