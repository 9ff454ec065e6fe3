import { insertParcels, PARCELS } from "./parcels.ts";
import { scaled, type Workload } from "./workload.ts";

interface Backlog {
  readonly name: string;
  readonly transactions: number;
  readonly changesEach: number;
  /** One transaction's statements, in which `turn` counts from 0. */
  readonly statements: readonly string[];
}

// Parcels that are there before the backlog.
const STOCK = 100_000;

export const bulkInserts = backlog({
  name: "bulk-inserts",
  transactions: 250,
  changesEach: 2000,
  statements: [insertParcels(`${STOCK} + turn * 2000 + 1`, `${STOCK} + turn * 2000 + 2000`)],
});

export const smallTransactions = backlog({
  name: "small-transactions",
  transactions: 80_000,
  changesEach: 3,
  statements: [
    insertParcels(`${STOCK} + turn + 1`, `${STOCK} + turn + 1`),
    `update parcels set stage = 'sorted', scanned_at = now() where id = 1 + turn * 104729 % ${STOCK}`,
    "update depots set handled = handled + 1 where id = turn % 400",
  ],
});

// Each row changes four times at scale 1, far apart, so that folding a batch saves little.
export const updates = backlog({
  name: "updates",
  transactions: 4000,
  changesEach: 100,
  statements: [
    `update parcels set weight = weight + 0.001, scanned_at = now()
     where id between turn * 100 % ${STOCK} + 1 and turn * 100 % ${STOCK} + 100`,
  ],
});

/** Changes pile up while every copy is held; the time runs from its restart until the last of them is there. */
function backlog({ name, transactions, changesEach, statements }: Backlog): Workload {
  return {
    name,
    tables: {
      parcels: PARCELS,
      depots: "id integer primary key, handled bigint not null",
      finish: "id integer primary key",
    },
    async prepare(source, lanes, scale) {
      await source.run(insertParcels(1, STOCK), "insert into depots select generate_series(0, 399), 0", "analyze");
      for (const { link, destination } of lanes) {
        await link.copy();
        await link.hold();
        await destination.run("vacuum analyze");
      }
      const count = scaled(transactions, scale);
      await source.run(
        // Only the making of the backlog is spared the waits; the last commit flushes it all.
        "set synchronous_commit = off",
        `do $$ declare turn bigint := 0; begin
           while turn < ${count} loop ${statements.join("; ")}; commit; turn := turn + 1; end loop;
         end $$`,
        "reset synchronous_commit",
        "vacuum analyze",
        "insert into finish values (1)",
      );
      return count * changesEach;
    },
    async run({ link, destination }, signal) {
      await link.resume();
      await destination.until("exists (select from finish)", signal);
    },
  };
}
