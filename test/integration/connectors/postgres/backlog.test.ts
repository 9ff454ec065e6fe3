import { beforeAll, expect, test } from "vitest";
import { holdOpen, OWN_SLOT } from "../../../support/postgres-faults.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, startPostgres } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

// A server of its own, since what its neighbours write would count as a backlog.
let service, server;
beforeAll(async () => {
  server = await startPostgres();
  service = await startService();
});

const VISITS = "create table visits (page text); alter table visits replica identity full;";
const filler = (megabytes: number) =>
  `select count(pg_logical_emit_message(false, 'filler', repeat('x', 1 << 20))) from generate_series(1, ${megabytes})`;

async function stoppedMirror() {
  const pair = await postgresPair(service, { source: await createDatabase(server), atSource: ITEMS + VISITS });
  await pair.pipeline.command("stop");
  return pair;
}

test("a backlog of several rounds arrives once, and the stream goes on from its end", async () => {
  const { source, pipeline, write, expectSame } = await stoppedMirror();
  await source.sql(addItems(1, 1000) + "insert into visits values ('first')");
  // This transaction is open across the end of the first round, and through all of the second.
  await source.sql(`insert into visits values ('spans'); ${filler(100)}; update items set amount = 0 where id < 500`);
  await source.sql("alter table items add colour text default 'red'; delete from items where id > 900");
  await source.sql("insert into visits values ('last')");
  await pipeline.command("start");
  expect((await expectSame()).eventCount).toBe(1000 + 499 + 100 + 3);

  const sentByWalSender = "select total_bytes < 50000 from pg_stat_replication_slots";
  expect(await source.value(`${sentByWalSender} where slot_name = (select slot_name ${OWN_SLOT})`)).toBe(true);

  await write("insert into visits values ('live')");
  await expectSame();
  await until("the log to be let go", () =>
    source.value(`select pg_current_wal_lsn() - confirmed_flush_lsn < 1e6 ${OWN_SLOT}`),
  );
  expect(await source.sql("select from pg_replication_slots where temporary")).toEqual([]);
});

test("a transaction that is open through several rounds arrives once", async () => {
  const { source, pipeline, expectSame } = await stoppedMirror();
  await source.sql("insert into visits values ('first')");
  await source.sql(`${addItems(1, 1000)} ${filler(200)}; insert into visits values ('spans')`);
  await pipeline.command("start");
  expect((await expectSame()).eventCount).toBe(1000 + 2);
});

test("a large transaction is read in a round of its own, and the slot then moves past it", async () => {
  const { source, pipeline, expectSame } = await stoppedMirror();
  await source.sql(`alter database ${source.name} set logical_decoding_work_mem = '1MB'`);
  await source.sql("insert into items select n, n, repeat('x', 500) from generate_series(1, 40000) n");
  // A checkpoint gives the slot a place to restart from.
  await source.sql("checkpoint");
  await source.sql("insert into visits values ('last')");
  await pipeline.command("start");
  expect((await expectSame()).eventCount).toBe(40_000 + 1);
  await until("the slot to pass the transaction", () =>
    source.value(`select pg_current_wal_lsn() - restart_lsn < 5e6 ${OWN_SLOT}`),
  );
});

test("the next round is decoded while one is read", async () => {
  const { source, destination, pipeline, expectSame } = await postgresPair(service, {
    source: await createDatabase(server),
    definition: { settings: { queueCapacity: 100, batchSize: 100 } },
  });
  await pipeline.command("stop");
  for (const text of [addItems(11, 1000), filler(20), addItems(1001, 1100)]) await source.sql(text);
  const unlock = await holdOpen(destination, "lock items in share mode");
  await pipeline.command("start");
  await until("a second slot at the backlog's end", () =>
    source.value(`select count(*) = 2 and max(confirmed_flush_lsn) - min(confirmed_flush_lsn) > 8e6
                  from pg_replication_slots where temporary`),
  );
  await unlock();
  await expectSame();
  expect(await source.sql("select from pg_replication_slots where temporary")).toEqual([]);
});

test("a stop right after a backlog leaves the slot at the checkpoint", async () => {
  const { source, destination, pipeline } = await stoppedMirror();
  await source.sql(`${filler(40)}; insert into visits values ('last')`);
  await pipeline.command("start");
  await until("the backlog", () => destination.value("select count(*) = 1 from visits"));
  await pipeline.command("stop");
  const { offset } = JSON.parse(await destination.value("select checkpoint::text from syncflow.checkpoints"));
  expect(await source.value(`select confirmed_flush_lsn::text ${OWN_SLOT}`)).toBe(JSON.parse(offset).lsn);
});

test("a round that the server refuses is left to the WAL sender", async () => {
  const { source, pipeline, expectSame } = await stoppedMirror();
  await source.sql(`alter database ${source.name} set temp_file_limit = 0`);
  // Small in the log, and larger than a round's memory as text.
  await source.sql("insert into items select n, n, repeat('x', 1 << 20) from generate_series(1, 140) n");
  await source.sql(`${filler(10)}; update items set note = 'short'`);
  await pipeline.command("start");
  await expectSame();
  expect(await pipeline.interruptions()).toEqual([]);
});

test("a slot that someone advances during a round fails the pipeline instead of losing changes", async () => {
  const { source, destination, pipeline, failsWith } = await postgresPair(service, {
    source: await createDatabase(server),
    definition: { settings: { queueCapacity: 100, batchSize: 100 } },
  });
  await pipeline.command("stop");
  await source.sql(`${addItems(11, 2000)} ${filler(10)}`);
  const unlock = await holdOpen(destination, "lock items in share mode");
  await pipeline.command("start");
  await pipeline.reaches({ backpressure: "throttled" });

  await source.sql(addItems(2001, 2001));
  await source.sql(`select pg_replication_slot_advance(slot_name, pg_current_wal_flush_lsn()) ${OWN_SLOT}`);
  await unlock();
  expect((await service.request("POST", `${pipeline.path}/catch-up`)).status).toBe(409);
  await failsWith("source.slot-ahead");
});
