// A throwaway Apache Kafka on loopback, until Ctrl-C: node dist/bench/kafka.js [PORT]
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { launchKafka } from "../test/support/kafka-broker.ts";

const folder = await mkdtemp(join(tmpdir(), "syncflow-kafka-"));
try {
  const kafka = await launchKafka(folder, { port: Number(process.argv[2] ?? 9092) });
  process.stdout.write(`Kafka listens on ${kafka.broker}.\n`);
  await Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
  await kafka.stop();
} finally {
  await rm(folder, { recursive: true, force: true, maxRetries: 5 });
}
