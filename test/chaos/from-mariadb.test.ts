import { jetStream } from "./parts/jetstream.ts";
import { mysqlSourceEnd } from "./parts/mysql-source.ts";
import { postgresEnd } from "./parts/postgres.ts";
import { singleNode } from "./parts/single-node.ts";
import { chaosTest } from "./run.ts";

chaosTest({
  source: () => mysqlSourceEnd("mariadb"),
  destination: postgresEnd,
  transport: jetStream,
  deployment: singleNode,
});
