import { backlog } from "./backlog.ts";
import { insertParcels, PARCELS } from "./parcels.ts";
import type { Workload } from "./workload.ts";

const INITIAL_ROWS = 100_000;
const DEPOTS = {
  tables: { parcels: PARCELS, depots: "id integer primary key, handled bigint not null" },
  setUp: [insertParcels(1, INITIAL_ROWS), "insert into depots select generate_series(0, 399), 0"],
};

export const bulkInserts = inserts("bulk-inserts", 250);
export const inserts200k = { ...inserts("inserts-200k", 100), rounds: 1 };
export const inserts2m = { ...inserts("inserts-2m", 1000), rounds: 1 };

export const smallTransactions = backlog({
  ...DEPOTS,
  name: "small-transactions",
  transactions: 80_000,
  changesEach: 3,
  statements: [
    insertParcels(`${INITIAL_ROWS} + turn + 1`, `${INITIAL_ROWS} + turn + 1`),
    `update parcels set stage = 'sorted', scanned_at = now() where id = 1 + turn * 104729 % ${INITIAL_ROWS}`,
    "update depots set handled = handled + 1 where id = turn % 400",
  ],
});

// Each row changes four times at scale 1, far apart, so that folding a batch saves little.
export const updates = backlog({
  ...DEPOTS,
  name: "updates",
  transactions: 4000,
  changesEach: 100,
  statements: [
    `update parcels set weight = weight + 0.001, scanned_at = now()
     where id between turn * 100 % ${INITIAL_ROWS} + 1 and turn * 100 % ${INITIAL_ROWS} + 100`,
  ],
});

function inserts(name: string, transactions: number): Workload {
  return backlog({
    ...DEPOTS,
    name,
    transactions,
    changesEach: 2000,
    statements: [insertParcels(`${INITIAL_ROWS} + turn * 2000 + 1`, `${INITIAL_ROWS} + turn * 2000 + 2000`)],
  });
}
