import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { chunksOf } from "../../../../src/lib/chunks.ts";
import type { ApiClient } from "../../../support/api-client.ts";
import { type ClickHouseServer, startClickHouse } from "../../../support/clickhouse.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { readCases, runScript } from "../../../support/sql-cases.ts";

/** `CLICKHOUSE_CASES` is a pattern for other Postgres cases, such as `.` for all. */
const CHOSEN = new RegExp(
  process.env.CLICKHOUSE_CASES ?? "^(key-added|toast-unchanged|enum-labels-swapped|composite-altered|dotted)",
);

let server: ClickHouseServer;
let service: ApiClient;
beforeAll(async () => void ([server, service] = await Promise.all([startClickHouse(), startService()])));

async function expectEqualAfter(source: { url: string }, change: () => Promise<unknown>) {
  const destination = await server.createDatabase();
  const pipeline = await startMirror(service, source, destination);
  await pipeline.settle();
  await change();
  await pipeline.settle();
  const report = await pipeline.call("POST", "/verify", {});
  expect(report.ok, JSON.stringify(report)).toBe(true);
  // Verify reads the storage tables, so the views are read here.
  const views = await destination.sql(
    "select name from system.tables where database = currentDatabase() and comment like 'SyncFlow %'",
  );
  for (const { name } of views) await destination.lines(`select * from \`${String(name).replace(/[`\\]/g, "\\$&")}\``);
  return { destination, names: views.map(({ name }) => name) };
}

// A case mostly waits for its next commit, so several run side by side.
const CASES = readCases().filter(({ name, since }) => CHOSEN.test(name) && since === 0);
for (const cases of chunksOf(CASES, 5))
  test(`from Postgres: ${cases.map(({ name }) => name).join(", ")}`, async () => {
    const outcomes = await Promise.allSettled(
      cases.map(async ({ setup, changes }) => {
        const source = await createDatabase();
        await runScript(source, setup);
        await expectEqualAfter(source, () => runScript(source, changes));
      }),
    );
    for (const [at, outcome] of outcomes.entries())
      if (outcome.status === "rejected") throw new Error(cases[at]!.name, { cause: outcome.reason });
  });

test.for((process.env.CLICKHOUSE_MYSQL_CASES ?? "cascade-levels").split(" "))("from MariaDB: %s", async (name) => {
  const script = readFileSync(new URL(`../../../cases/mysql/${name}.sql`, import.meta.url), "utf8");
  const [, setup, changes] = script.split(/^-- phase: \w+\n/m);
  const source = await createMysqlDatabase("mariadb");
  await source.sql(setup!);
  const { names } = await expectEqualAfter(source, () => source.sql(changes!));
  expect(names.join()).not.toContain(source.name);
});
