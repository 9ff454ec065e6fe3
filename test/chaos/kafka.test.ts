import { kafka } from "./parts/kafka.ts";
import { postgresEnd } from "./parts/postgres.ts";
import { singleNode } from "./parts/single-node.ts";
import { chaosTest } from "./run.ts";

chaosTest({ source: postgresEnd, destination: postgresEnd, transport: kafka, deployment: singleNode });
