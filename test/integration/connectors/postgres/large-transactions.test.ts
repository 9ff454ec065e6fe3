import { readdir, rm } from "node:fs/promises";
import pg from "pg";
import { beforeAll, expect, test } from "vitest";
import { cleanUp, temporaryFolder } from "../../../support/cleanup.ts";
import { OWN_SLOT } from "../../../support/postgres-faults.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, startPostgres, type TestDatabase } from "../../../support/postgres.ts";
import { spawnService, startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

let service, server;
beforeAll(async () => {
  server = await startPostgres();
  service = await startService();
});

const OTHERS = "create table others (id int primary key, note text);";
const addOthers = (first: number, last: number) => `insert into others select generate_series(${first}, ${last});`;
const BACKLOG =
  "select count(pg_logical_emit_message(false, 'filler', repeat('x', 1 << 20))) from generate_series(1, 10)";

/** The source streams every transaction of more than a few hundred rows. */
async function streamingPair(node = service) {
  const source = await createDatabase(server);
  await source.sql(`alter database ${source.name} set logical_decoding_work_mem = '64kB'`);
  return postgresPair(node, { source, atSource: ITEMS + OTHERS });
}

async function transaction({ url }: TestDatabase, text: string) {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  cleanUp(() => client.end());
  await client.query(`begin; ${text}`);
  return (more: string) => client.query(more);
}

const statistic = (source: TestDatabase, expression: string) =>
  source.value(`select ${expression} from pg_stat_replication_slots where slot_name = (select slot_name ${OWN_SLOT})`);

test.each(["live", "backlog"])("interleaved transactions arrive without what was rolled back: %s", async (mode) => {
  const { source, pipeline, expectSame } = await streamingPair();
  if (mode === "backlog") await pipeline.command("stop");
  const first = await transaction(source, `${addItems(1, 2000)} savepoint outer_one; ${addItems(2001, 4000)}`);
  const second = await transaction(source, addOthers(1, 12_000));
  const undone = await transaction(source, addItems(50_001, 52_000));
  await first(`savepoint inner_one; ${addItems(4001, 6000)} release inner_one; rollback to outer_one`);
  await source.sql(addItems(60_001, 60_001));
  await undone("rollback");
  await second("savepoint s; truncate others; alter table others add extra int; " + addOthers(1, 2000));
  await second("rollback to s; update others set note = repeat(md5(id::text), 20000) where id < 3");
  await first(`${addItems(2001, 2010)} delete from items where id <= 5; commit`);
  await second(`alter table others add colour text default 'red'; ${addOthers(12_001, 13_000)} commit`);
  await source.sql(addOthers(13_001, 13_001));
  if (mode === "backlog") await source.sql(BACKLOG).then(() => pipeline.command("start"));

  expect((await expectSame()).eventCount).toBe(2015 + 1 + 13_002 + 1);
  // The server need not stream the transaction that it knows to have been rolled back.
  if (mode === "live") await until("the statistics", () => statistic(source, "stream_txns >= 2"));
});

test("a subtransaction that the server spilled and then streamed is left out once it is rolled back", async () => {
  const { source, pipeline, expectSame } = await streamingPair();
  const open = await transaction(source, `${addItems(1, 1)} savepoint s; ${addItems(2, 20_000)}`);
  await source.sql(addOthers(1, 1));
  await pipeline.catchUp();
  // The next decoder cannot stream what lies before the checkpoint. Its first block is all of the subtransaction.
  await pipeline.command("stop");
  await pipeline.command("start");
  await pipeline.catchUp();
  const next = await transaction(source, addOthers(2, 3000));
  await open(`savepoint t; ${addItems(20_001, 22_000)} rollback to s; ${addItems(2, 2, "0")} commit`);
  await next("commit");
  expect((await expectSame()).eventCount).toBe(2 + 3000);
});

test("a table that was described only in such a subtransaction is followed afterwards", async () => {
  const { source, pipeline, write, expectSame } = await streamingPair();
  await write(addOthers(1, 10));
  const open = await transaction(source, `${addItems(1, 1)} savepoint s; ${addOthers(11, 6000)}`);
  await source.sql(addItems(2, 2));
  await pipeline.catchUp();
  await pipeline.command("stop");
  await pipeline.command("start");
  await pipeline.catchUp();
  // This row has the spilled ones streamed. With 4,096 or fewer, or a further block, the rollback would be reported.
  await open(addOthers(6001, 6001));
  await pipeline.catchUp();
  await open("rollback to s; commit");
  await write(addOthers(11, 11));
  expect((await expectSame()).eventCount).toBe(10 + 2 + 1);
});

test("a table's description in a subtransaction that was rolled back does not replace a newer one", async () => {
  const { source, pipeline, write, expectSame } = await streamingPair();
  const open = await transaction(source, `${addItems(1, 1)} savepoint s; ${addOthers(1, 3000)}`);
  await pipeline.catchUp();
  await open("rollback to s");
  await source.sql("alter table others add colour text; insert into others values (1, 'a', 'red')");
  await open("commit");
  await write("insert into others values (2, 'b', 'blue')");
  expect((await expectSame()).eventCount).toBe(3);
});

test("a transaction that is open through a cut, rounds and the WAL sender's start arrives once", async () => {
  const { source, pipeline, expectSame } = await streamingPair();
  await pipeline.command("stop");
  const open = await transaction(source, addItems(1, 5000));
  await source.sql(`${BACKLOG}; ${BACKLOG}; ${addOthers(1, 10)}`);
  await pipeline.command("start");
  expect((await pipeline.catchUp()).eventCount).toBe(10);
  await source.sql("create table later (id int primary key); insert into later values (1)");
  await open(`${addItems(5001, 6000)} commit`);
  expect((await expectSame()).eventCount).toBe(10 + 6000 + 1);
});

test("a streamed transaction without a captured change is no sign of a restore after the server restarts", async () => {
  const { source, pipeline, write, expectSame } = await streamingPair();
  await write(addItems(1, 1));
  await write(`begin; savepoint s; ${addItems(2, 3000)} rollback to s; select pg_current_xact_id(); commit`);
  await server.stop();
  await server.start();
  await until("the server", () => source.sql(addItems(2, 2)));
  await until("the pipeline", () => pipeline.catchUp());
  await expectSame();
});

test("a spool leaves no file, and a folder that cannot take it is an error that says so", async () => {
  const folder = await temporaryFolder();
  const node = await spawnService({ TMPDIR: folder });
  const { source, pipeline, expectSame } = await streamingPair(node);
  const open = await transaction(source, addItems(1, 20_000));
  await pipeline.catchUp();
  await node.kill();
  expect(await readdir(folder)).toEqual([]);
  await open("commit");
  await node.start();
  await expectSame();

  await rm(folder, { recursive: true });
  await source.sql(addItems(20_001, 40_000));
  await until("the error", async () =>
    JSON.stringify(await pipeline.items("/history")).includes("source.spool-failed"),
  );
  // The next run finds no folder to write to, and so leaves the transaction with the server until its commit.
  await expectSame();
});
