import { expect, test } from "vitest";
import { createPostgresSource } from "../../../../src/connectors/postgres/source/source.ts";
import { newIdentity } from "../../../contract/queue-suite.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { holdOpen } from "../../../support/postgres-faults.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, startPostgres } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

// A server of its own, since an open transaction holds up the cuts in all of its databases.
const server = await startPostgres();
const service = await startService();

const mirrorHere = async (options = {}) => postgresPair(service, { source: await createDatabase(server), ...options });
const holds = (database, table: string, rows: number) =>
  until(`${rows} rows in ${table}`, async () => (await database.value(`select count(*)::int from ${table}`)) === rows);
const WAITING_CUT = `select max(slot_name) from pg_replication_slots join pg_stat_activity on pid = active_pid
  where slot_name like 'syncflow_cut%' and wait_event = 'transactionid'`;

test("the stream goes on while a cut's slot waits, and no change is lost or repeated around that cut", async () => {
  const { source, destination, expectSame } = await mirrorHere({ atSource: `${ITEMS} create table log (line int)` });
  const commit = await holdOpen(source, "insert into log values (0)");
  await source.sql("create table later (line int)");
  const slot = await until("a slot that waits", () => source.value(WAITING_CUT));
  await source.sql(addItems(1, 5));
  await holds(destination, "items", 5);
  expect(await source.value(WAITING_CUT)).toBe(slot);

  await commit();
  await until("the new table", async () => {
    await source.sql("insert into later values (1); insert into log values (1)");
    return destination.value("select to_regclass('later')::text");
  });
  await expectSame();
});

test("a table that is locked at the first start waits alone, and keeps a catch-up waiting", async () => {
  const { source, destination, pipeline, expectSame } = await mirrorHere({
    atSource: `create table ledger (id int primary key); insert into ledger values (1); ${ITEMS} ${addItems(1, 3)}`,
    definition: { mappings: [{ table: "public.ledger", where: [{ column: "id", op: "gt", value: 0 }] }] },
    start: false,
  });
  const commit = await holdOpen(source, "lock ledger in share update exclusive mode");
  await pipeline.command("start");
  await holds(destination, "items", 3);
  await pipeline.reaches({ lag: { cause: { code: "source.lock-wait", message: expect.stringContaining("ledger") } } });
  await source.sql(`insert into ledger values (2); ${addItems(4, 4)}`);
  await holds(destination, "items", 4);
  expect((await service.request("POST", `${pipeline.path}/catch-up?timeout=1s`)).status).not.toBe(200);
  await commit();
  await expectSame();
});

async function openSession(setUp: string) {
  const [source, ended] = [await createDatabase(server), new AbortController()];
  cleanUp(() => ended.abort());
  await source.sql(setUp);
  const session = await createPostgresSource(newIdentity(), { url: source.url }).connect(1, ended.signal);
  await session.stream(await session.startOver(), []);
  return { source, session };
}

test("tables and partitions that keep being published while cuts wait are left to a later cut", async () => {
  const { source, session } = await openSession(
    `${ITEMS} create table parted (id int primary key) partition by list (id)`,
  );
  const cutAmidNewTables = async (id: number) => {
    const commit = await holdOpen(source, addItems(id, id));
    await until("a slot that waits", () => session.cut().then(() => source.value(WAITING_CUT)));
    await source.sql(
      `create table t${id} (id int primary key); create table p${id} partition of parted for values in (${id})`,
    );
    await session.catalogChanged();
    await commit();
    for (;;) {
      const cut = await session.cut();
      if (session.streamLimit === undefined) return cut;
    }
  };
  expect(await cutAmidNewTables(1)).toBeNull();
  expect(await cutAmidNewTables(2)).toMatchObject({
    tables: [
      { shape: { name: "items" } },
      { shape: { name: "parted" }, parts: [expect.any(String)] },
      { shape: { name: "t1" } },
    ],
    postponed: [{ name: "t2" }],
  });
  const whole = await until("a cut", () => session.cut());
  expect([whole.tables.length, whole.postponed]).toEqual([4, undefined]);
});

test("a locked or dropped table does not keep its small neighbours from being read together", async () => {
  const { source, session } = await openSession(
    ["a", "b", "c", "d"].map((name) => `create table ${name} (id int primary key)`).join(";"),
  );
  const cut = await until("a cut", () => session.cut());
  await source.sql("drop table c");
  await holdOpen(source, "lock b");
  const copied: string[] = [];
  const reader = { maxRows: 10, take: async () => {}, ended: async ({ shape }) => void copied.push(shape.name) };
  await cut.copySmall(cut.tables, reader, Infinity);
  expect(copied).toEqual(["a", "d"]);
});
