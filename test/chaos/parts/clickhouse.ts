import { startClickHouse } from "../../support/clickhouse.ts";
import { startProxy } from "../../support/proxy.ts";
import type { Endpoint } from "../scene.ts";
import { networkFaults } from "./network.ts";

/** A private ClickHouse behind a proxy, as a destination. */
export async function clickHouseEnd(): Promise<Endpoint> {
  const server = await startClickHouse();
  const { url, sql } = await server.createDatabase();
  const proxy = await startProxy(url);
  return {
    url: proxy.url,
    connect: async () => ({ sql, close: async () => {} }),
    splitsTransactions: true,
    faults: { killed: { inject: () => server.stop().then(() => server.start()) }, ...networkFaults(proxy) },
  };
}
