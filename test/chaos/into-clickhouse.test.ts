import { clickHouseEnd } from "./parts/clickhouse.ts";
import { jetStream } from "./parts/jetstream.ts";
import { postgresEnd } from "./parts/postgres.ts";
import { singleNode } from "./parts/single-node.ts";
import { chaosTest } from "./run.ts";

// The other scenes have the faults of the source and the broker.
chaosTest({
  source: async () => ({ ...(await postgresEnd()), faults: {} }),
  destination: clickHouseEnd,
  transport: async () => ({ ...(await jetStream()), faults: {} }),
  deployment: singleNode,
});
