import { messageOf } from "../../src/domain/errors.ts";
import { clickHouseLibrary } from "./clickhouse.ts";
import { converterClassPath, debeziumClassPath } from "./debezium-engine.ts";
import { kafkaClassPath } from "./kafka-broker.ts";
import { postgresPrograms } from "./local-servers.ts";
import {
  addToPath,
  findChromium,
  findMysql,
  findNewestPostgres,
  KCAT,
  OPENSSL,
  PGBOUNCER,
  PROMTOOL,
  say,
  TINYPROXY,
} from "./programs.ts";
import { registryArchive } from "./schema-registry.ts";

const STEPS = {
  Postgres: postgresPrograms,
  OpenSSL: () => addToPath(OPENSSL),
  kcat: () => addToPath(KCAT),
  PgBouncer: () => addToPath(PGBOUNCER),
  Tinyproxy: () => addToPath(TINYPROXY),
  promtool: () => addToPath(PROMTOOL),
  Kafka: kafkaClassPath,
  Debezium: debeziumClassPath,
  "the Avro converter": converterClassPath,
  "the schema registry": registryArchive,
  ClickHouse: clickHouseLibrary,
  Chromium: findChromium,
  MariaDB: () => findMysql("mariadb"),
  MySQL: () => findMysql("mysql"),
  "MySQL 8.0": () => findMysql("mysql-8.0"),
  "the newest Postgres": findNewestPostgres,
};

/**
 * Fetches every missing program before the first test starts, so that no test times out on a download. A program that
 * cannot be fetched fails only the tests that use it.
 */
export async function fetchEverything(): Promise<void> {
  for (const [name, step] of Object.entries(STEPS)) {
    await step().catch((error: unknown) => say(`The tests that use ${name} will fail: ${messageOf(error)}`));
  }
}
