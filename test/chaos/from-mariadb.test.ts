import { jetStream } from "./parts/jetstream.ts";
import { mysqlEnd } from "./parts/mysql.ts";
import { postgresEnd } from "./parts/postgres.ts";
import { singleNode } from "./parts/single-node.ts";
import { chaosTest } from "./run.ts";

chaosTest({
  source: () => mysqlEnd("mariadb"),
  destination: postgresEnd,
  transport: jetStream,
  deployment: singleNode,
});
