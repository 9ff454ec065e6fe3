import { cleanUp } from "../../test/support/cleanup.ts";
import { startClickHouse } from "../../test/support/clickhouse.ts";
import { startInFolder } from "../postgres-server.ts";
import { processTree } from "../processes.ts";
import { requireEqual } from "../race.ts";
import type { Rig } from "../rig.ts";
import type { Contender, Instance } from "./contender.ts";
import { serve } from "./syncflow.ts";

/** The same checksum over every column of every row, in each engine's SQL. */
const SOURCE_SUM = `select count(*) || ' ' || sum(('x' || left(md5(concat_ws('|', id, depot, trim_scale(weight), stage, tracking,
  address, insured::text, (extract(epoch from scanned_at) * 1e6)::bigint)), 8))::bit(32)::bigint) from parcels`;
const DESTINATION_SUM = `select concat(count(), ' ', sum(reinterpretAsUInt32(reverse(substring(MD5(concat_ws('|', id, depot,
  weight, stage, tracking, address, insured, toUnixTimestamp64Micro(scanned_at))), 1, 4))))) from parcels`;

/** SyncFlow writes a backlog of parcels into a private ClickHouse, in place of the rig's destination. */
export const toClickHouse: Contender = {
  name: "syncflow-to-clickhouse",
  launch: (rig, signal) => startInFolder(() => launch(rig, signal)),
};

/**
 * The same into Postgres. Both are timed from the start until a catch-up returns, since polling would cost ClickHouse
 * several milliseconds a query, and one table there does not show that the others are written.
 */
export const toPostgres: Contender = {
  name: "syncflow-to-postgres",
  async launch(rig, signal) {
    const service = await serve(rig, signal, {});
    return {
      ...service,
      async createReplication(source, destination) {
        const replication = await service.createReplication(source, destination);
        return {
          ...replication,
          drain: () => replication.copy(),
          check: async (origin) =>
            requireEqual("parcels", await origin.fingerprint("parcels"), await destination.fingerprint("parcels")),
        };
      },
    };
  },
};

async function launch(rig: Rig, signal: AbortSignal): Promise<Omit<Instance, "stop">> {
  const server = await startClickHouse();
  const service = await serve(rig, signal, {});
  cleanUp(() => service.stop());
  return {
    parts: () => ({ clickhouse: processTree(server.pid()), ...service.parts() }),
    async createReplication(source, { name }) {
      const { url, lines } = await server.createDatabase();
      const replication = await service.createReplication(source, { name, url });
      return {
        ...replication,
        drain: () => replication.copy(),
        async check(origin) {
          const [wanted, [found]] = await Promise.all([origin.value(SOURCE_SUM), lines(DESTINATION_SUM)]);
          if (wanted !== found) throw new Error(`parcels has the sum ${String(found)}, and not ${String(wanted)}`);
        },
      };
    },
  };
}
