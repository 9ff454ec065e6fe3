import { setTimeout as sleep } from "node:timers/promises";
import { KafkaClient } from "../../src/connectors/kafka/client.ts";
import { offsetRanges } from "../../src/connectors/kafka/topics.ts";
import { cleanUp } from "../../test/support/cleanup.ts";
import { type KafkaBroker, launchKafka } from "../../test/support/kafka-broker.ts";
import { startInFolder } from "../postgres-server.ts";
import { processTree } from "../processes.ts";
import type { Rig } from "../rig.ts";
import type { Contender, Instance } from "./contender.ts";
import { debeziumInstance } from "./debezium.ts";
import { serve } from "./syncflow.ts";

const POLL_MS = 50;
/** Debezium relies on the broker to make its topics. They get as many partitions as SyncFlow gives its own. */
const BROKER = { jvm: ["-Xmx1g"], settings: { "auto.create.topics.enable": "true", "num.partitions": "3" } };

export const recordsBySyncFlow = intoKafka("syncflow-records", async (rig, signal, { url }) => {
  const service = await serve(rig, signal, {}, [], { topic: "{pipelineId}.{schema}.{table}" });
  return { ...service, createReplication: (source, { name }) => service.createReplication(source, { name, url }) };
});

export const recordsByDebezium = intoKafka("debezium-records", async (rig, signal, { broker }) =>
  debeziumInstance(rig, signal, ["produce", broker]),
);

/** A contender that sends a record for each change to a private broker, in topics that begin with the copy's name. */
function intoKafka(
  name: string,
  start: (rig: Rig, signal: AbortSignal, kafka: KafkaBroker) => Promise<Instance>,
): Contender {
  async function launch(rig: Rig, folder: string, signal: AbortSignal): Promise<Omit<Instance, "stop">> {
    const kafka = await launchKafka(folder, BROKER);
    cleanUp(() => kafka.stop());
    const client = new KafkaClient({ brokers: [kafka.broker], tls: false }, "destination");
    cleanUp(() => client.close());
    const instance = await start(rig, signal, kafka);
    cleanUp(() => instance.stop());
    return {
      parts: () => ({ kafka: processTree(kafka.pid()), ...instance.parts() }),
      async createReplication(source, destination, schema) {
        const replication = await instance.createReplication(source, destination, schema);
        const tables = await source.column("select schemaname || '.' || relname from pg_stat_user_tables");
        const countRecords = async (): Promise<number> => {
          const { topics } = await client.describe(tables.map((table) => `${destination.name}.${String(table)}`));
          const ranges = await Promise.all(topics.map((topic) => client.retrying(() => offsetRanges(client, topic))));
          return ranges.flatMap(({ ends }) => ends).reduce((sum, end) => sum + end, 0);
        };
        let wanted = 0;
        return {
          ...replication,
          async warmUp() {
            wanted = await countRecords();
            await replication.warmUp?.();
          },
          async drain(changes, timeout) {
            // The extra record is the row that marks the end of the backlog.
            wanted += changes + 1;
            await replication.resume();
            while ((await countRecords()) < wanted) await sleep(POLL_MS, undefined, { signal: timeout });
          },
          async check() {
            const found = await countRecords();
            if (found !== wanted) throw new Error(`the topics have ${found} records, and not ${wanted}`);
          },
        };
      },
    };
  }
  return { name, launch: (rig, signal) => startInFolder((folder) => launch(rig, folder, signal)) };
}
