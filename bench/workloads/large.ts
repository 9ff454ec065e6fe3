import { backlog } from "./backlog.ts";
import { insertParcels, PARCELS } from "./parcels.ts";
import { scaled, type Workload } from "./workload.ts";

export const hugeTransaction = oneTransaction("huge-transaction", 1_000_000);
export const transaction300k = { ...oneTransaction("transaction-300k", 300_000), rounds: 1 };
export const transaction3m = { ...oneTransaction("transaction-3m", 3_000_000), rounds: 1 };
export const copy1m = narrowCopy("copy-1m", 1_000_000);
export const copy10m = narrowCopy("copy-10m", 10_000_000);
export const [partitions20, partitions200] = [acrossPartitions(20), acrossPartitions(200)];
export const [columns20, columns200] = [withColumns(20), withColumns(200)];

/** Rows of 1 MB, and every fiftieth of 8 MB, stored without compression. */
export const veryWideRows = backlog({
  name: "very-wide-rows",
  rounds: 1,
  tables: { labels: "id bigint primary key, image text not null" },
  setUp: ["alter table labels alter image set storage external"],
  transactions: 30,
  changesEach: 10,
  statements: [
    `insert into labels select id, repeat(md5(id::text), case when id % 50 = 0 then 262144 else 32768 end)
     from generate_series(turn * size + 1, turn * size + size) id`,
  ],
});

function oneTransaction(name: string, rows: number): Workload {
  return backlog({
    name,
    tables: { parcels: PARCELS },
    transactions: 1,
    changesEach: rows,
    scalesEach: true,
    statements: [insertParcels(1, "size")],
  });
}

/** One statement moves every row to the next partition. Each of those is logged as a delete and an insert. */
function acrossPartitions(count: number): Workload {
  const rowsEach = 1000;
  const partitions = Array.from(
    { length: count },
    (_, bay) => `create table bay_${bay} partition of crates for values in (${bay})`,
  );
  return backlog({
    name: `partitions-${count}`,
    rounds: 1,
    tables: { crates: "id bigint, bay integer, content text, primary key (id, bay)" },
    partitionBy: { crates: "list (bay)" },
    setUp: [
      ...partitions,
      `insert into crates select id, id % ${count}, md5(id::text) from generate_series(1, ${count * rowsEach}) id`,
    ],
    transactions: 1,
    changesEach: count * rowsEach,
    scalesEach: true,
    statements: [`update crates set bay = (bay + 1) % ${count} where id <= size`],
  });
}

/** A transaction inserts 500 rows, and updates as many earlier ones. */
function withColumns(count: number): Workload {
  const gauges = Array.from({ length: count }, (_, index) => `gauge_${index}`);
  return backlog({
    name: `columns-${count}`,
    rounds: 1,
    tables: { readings: `id bigint primary key, ${gauges.map((gauge) => `${gauge} integer`).join(", ")}` },
    transactions: 100,
    changesEach: 1000,
    statements: [
      `insert into readings select id, ${gauges.map((_, index) => `id + ${index}`).join(", ")}
       from generate_series(turn * 500 + 1, turn * 500 + 500) id`,
      "update readings set gauge_0 = turn where id between turn / 2 * 500 + 1 and turn / 2 * 500 + 500",
    ],
  });
}

/** The table is narrow and gets its key last, because filling it takes longer than copying it. */
function narrowCopy(name: string, size: number): Workload {
  return {
    name,
    rounds: 1,
    tables: { scans: "id bigint not null, depot integer not null, stage text not null" },
    async prepare(source, _, scale) {
      const rows = scaled(size, scale);
      await source.run(
        `insert into scans select id, id % 400, 'accepted' from (select generate_series(1, ${rows}) id) ids`,
        "alter table scans add primary key (id)",
        "vacuum analyze scans",
      );
      return rows;
    },
    run: ({ replication }) => replication.copy(),
  };
}
