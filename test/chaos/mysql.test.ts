import { jetStream } from "./parts/jetstream.ts";
import { mysqlEnd } from "./parts/mysql.ts";
import { singleNode } from "./parts/single-node.ts";
import { chaosTest } from "./run.ts";

chaosTest({
  source: () => mysqlEnd("mysql-8.0"),
  destination: () => mysqlEnd("mysql"),
  transport: jetStream,
  deployment: singleNode,
});
