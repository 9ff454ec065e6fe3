import { beforeAll, expect, test } from "vitest";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { ITEMS, addItems, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

let service;
beforeAll(async () => void (service = await startService()));

const TABLES = "create table alerts (id int primary key); create table items (id int primary key, note text);";
const SNAPSHOTS =
  "select count(*)::int from pg_stat_activity where datname = current_database() and backend_xmin is not null and state = 'idle in transaction'";

test.each([
  ["Postgres", () => createDatabase(), "generate_series(1, 2000) seq"],
  ["MariaDB", () => createMysqlDatabase("mariadb"), "seq_1_to_2000"],
])("the stream from %s goes on beside a copy that its rate keeps from ending", async (_, create, numbers) => {
  const [source, destination] = [await create(), await createDatabase()];
  await source.sql(`${TABLES} insert into items select seq, repeat('x', 1000) from ${numbers}`);
  await startMirror(service, source, destination, { source: { copyRate: "8KB/s" } });
  const count = (table: string) => destination.value(`select count(*)::int from ${table}`).catch(() => 0);
  await expect.poll(() => count("items")).toBeGreaterThan(0);
  await source.sql("insert into alerts values (1)");
  await expect.poll(() => count("alerts")).toBe(1);
  expect(await count("items")).toBeLessThan(2000);
});

test("a table without a key that holds the stream is named as the cause", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql("create table log as select repeat('x', 1000) as line from generate_series(1, 2000)");
  const pipeline = await startMirror(service, source, destination, { source: { copyRate: "8KB/s" } });
  const message = expect.stringMatching(/public\.log.*copyRate/);
  await pipeline.reaches({ lag: { cause: { code: "pipeline.stream-held", message } } });
  await pipeline.command("stop");
});

test("a verify waits for its rate without a snapshot", async () => {
  const { source, pipeline } = await postgresPair(service, {
    atSource: ITEMS,
    definition: { source: { copyRate: "1KB/s" } },
  });
  await source.sql("insert into items select n, 0, repeat('x', 200000) from generate_series(1, 5) n");
  const job = await service.request("POST", `${pipeline.path}/verify`, {}, { Prefer: "respond-async" });
  const read = () => pipeline.call("GET", `/jobs/${job.body.id}`);
  await expect.poll(async () => (await read()).progress?.count).toBe(1);
  await expect.poll(() => source.value(SNAPSHOTS)).toBe(0);
  expect(await read()).toMatchObject({ state: "running" });
  await pipeline.call("DELETE", `/jobs/${job.body.id}`);
});

test("a copy and a verify in many small parts are exact, with or without a key", async () => {
  const { destination, pipeline, expectSame } = await postgresPair(service, {
    atSource: `${ITEMS} ${addItems(1, 12_000)} create table log as select generate_series(1, 6000) as line`,
    definition: { source: { copyRate: "512KB/s" } },
  });
  await expectSame();
  await destination.sql("delete from items where id = 9000; delete from log where line = 5");
  expect((await pipeline.call("POST", "/verify", {})).tables).toMatchObject([
    { rows: 12_000, missing: 1 },
    { rows: 6000, missing: 1 },
  ]);
});
