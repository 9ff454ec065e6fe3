import { warn } from "../../src/cli/terminal/print.ts";
import { cleanUp, cleanupScope } from "../../test/support/cleanup.ts";
import { connectMysql, startMysql } from "../../test/support/mysql-servers.ts";
import { measure, type Result } from "../measure.ts";
import type { StandaloneContender } from "../parts/part.ts";
import { requireEqual } from "../race.ts";
import { requireIndexes, shelfSizes } from "../workloads/whole-database.ts";
import type { Mover } from "./movers.ts";

/** The numbered tables of the workload whole-database, in MariaDB. */
export const wholeMariadb = { name: "whole-mariadb" };

const shelf = (rows: number, index: number): string => `
  create table shelf_${index} (id bigint primary key, aisle int, label varchar(40), price decimal(9, 2),
    stocked_at datetime(6), key by_aisle_${index} (aisle));
  insert into shelf_${index} select seq, seq % 89, md5(seq), seq / 20, now(6) from seq_1_to_${rows}`;

/** The same checksum over every column of every row, in each engine's SQL. */
const digest = (time: string): string => `left(md5(concat_ws('|', id, aisle, label, price, ${time})), 8)`;
const SOURCE_HASH = `cast(conv(${digest("date_format(stocked_at, '%Y%m%d%H%i%s%f')")}, 16, 10) as unsigned)`;
const DESTINATION_HASH = `('x' || ${digest("to_char(stocked_at, 'YYYYMMDDHH24MISSUS')")})::bit(32)::bigint`;
const sumOf = (hash: string, table: string): string =>
  `select concat(count(*), ' rows, sum ', sum(${hash})) as sum from ${table}`;

/** Has the mover take a private MariaDB's database into the rig's Postgres. */
export function movingMariadb(mover: Mover): StandaloneContender {
  return {
    name: mover.name,
    async race(rig, { scale, rounds }, signal) {
      const result: Result = { workload: wholeMariadb.name, contender: mover.name, runs: [] };
      const stop = cleanupScope();
      try {
        const instance = await mover.launch(rig, signal);
        cleanUp(() => instance.stop());
        const server = await startMysql("mariadb", { "innodb-buffer-pool-size": "512M" });
        const source = await connectMysql(server.url);
        const sizes = shelfSizes(scale);
        await source.query(`create database origin; use origin; ${sizes.map(shelf).join(";")}`);
        const sums = new Map<string, string>();
        for (const table of sizes.map((_, index) => `shelf_${index}`)) {
          const [rows] = await source.query(sumOf(SOURCE_HASH, table));
          sums.set(table, (rows as { sum: string }[])[0]!.sum);
        }
        await source.end();

        for (let round = 1; round <= rounds; round++) {
          const destination = await rig.destination.createDatabase("moved_from_mariadb");
          try {
            const replication = await instance.createReplication({ url: `${server.url}/origin` }, destination, []);
            const servers = { ...rig, source: { ...rig.source, pid: server.pid() } };
            const run = await measure(servers, instance, () => replication.copy());
            await requireIndexes(destination, 2 * sizes.length);
            for (const [table, sum] of sums)
              requireEqual(table, sum, await destination.value(sumOf(DESTINATION_HASH, table)));
            await replication.remove();
            result.runs.push({ changes: sizes.reduce((sum, rows) => sum + rows), ...run });
            warn(`${result.workload}, round ${round}: ${result.contender} ${run.seconds.toFixed(2)} s`);
          } finally {
            await rig.destination.dropDatabase(destination);
          }
        }
        return result;
      } finally {
        await stop();
      }
    },
  };
}
