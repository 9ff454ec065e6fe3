import { beforeAll, expect, test } from "vitest";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase, FLAVORS } from "../../../support/mysql.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startProxy } from "../../../support/proxy.ts";
import { startService } from "../../../support/service.ts";

let service;
beforeAll(async () => void (service = await startService()));

const each = (count: number, sql: (table: string) => string) =>
  Array.from({ length: count }, (_, number) => sql(`t${number}`)).join(";");
const create = (table: string) => `create table ${table} (id int primary key, state state default 'new')`;
const fill = (table: string) => `insert into ${table} select generate_series(1, 20)`;
const STATE = "create type state as enum ('new');";

test.each([
  ["makes", ""],
  ["finds", STATE + each(300, create)],
])("many small tables that SyncFlow %s are copied and verified in few round trips", async (_, atDestination) => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  const [from, to] = [await startProxy(source.url), await startProxy(destination.url)];
  const { pipeline, expectSame } = await postgresPair(service, {
    source,
    destination,
    atSource: `${STATE} ${each(300, create)}; ${each(300, fill)}`,
    atDestination,
    definition: { source: { url: from.url }, destination: { url: to.url } },
  });
  // The first change after a cut has the tables' enums read again.
  await source.sql("update t0 set state = 'new' where id = 1");
  await pipeline.catchUp();
  const trips = () => from.roundTrips() + to.roundTrips();
  const copying = trips();
  expect(copying).toBeLessThan(600);
  expect(
    await destination.value(
      "select count(*)::int from pg_constraint where conname like 't%\\_pkey' and connamespace = 'public'::regnamespace",
    ),
  ).toBe(300);

  await destination.sql(
    "delete from t7 where id = 1; update t150 set state = null where id = 2; insert into t299 values (0)",
  );
  const { tables } = await pipeline.call("POST", "/verify", {});
  expect(trips() - copying).toBeLessThan(300);
  expect(tables.filter(({ rows }) => rows === 20)).toHaveLength(300);
  expect(tables.filter(({ keys }) => keys.length > 0)).toMatchObject([
    { table: "public.t150", different: 1 },
    { table: "public.t299", extra: 1 },
    { table: "public.t7", missing: 1 },
  ]);
  await pipeline.call("POST", "/verify", { repair: true });
  await expectSame();
});

test("tables that are empty, without a key, partitioned, or larger than they seem are copied among small ones", async () => {
  const { pipeline, expectSame } = await postgresPair(service, {
    atSource: `${STATE} ${each(3, create)}; ${fill("t1")};
      create schema other; create table other.log (line int); ${fill("other.log")};
      create table wide (id int primary key, body text) with (autovacuum_enabled = off);
      alter table wide alter body set storage external;
      insert into wide select n, repeat('x', 1000000) from generate_series(1, 18) n;
      create table parted (id int primary key) partition by list (id);
      ${Array.from({ length: 210 }, (_, id) => `create table parted_${id} partition of parted for values in (${id})`).join(";")};
      insert into parted select generate_series(1, 209);
      create table few (id int primary key) partition by hash (id);
      create table few_0 partition of few for values with (modulus 2, remainder 0);
      create table few_1 partition of few for values with (modulus 2, remainder 1); ${fill("few")}`,
  });
  await expectSame();
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
});

test("verify finds the differences in a table of many partitions, range by range", async () => {
  const partition = (table: string) =>
    `create table ${table} partition of parted for values with (modulus 60, remainder ${table.slice(1)})`;
  const { destination, pipeline } = await postgresPair(service, {
    atSource: `create table parted (id int primary key) partition by hash (id); ${each(60, partition)};
      insert into parted select generate_series(1, 12000)`,
  });
  await destination.sql("delete from parted where id in (5000, 5001, 12000); insert into parted values (0)");
  expect((await pipeline.call("POST", "/verify", {})).tables).toMatchObject([{ rows: 12_000, missing: 3, extra: 1 }]);
});

test.each(FLAVORS)("small tables from %s are copied together, beside larger and unusual ones", async (flavor) => {
  const [source, destination] = [await createMysqlDatabase(flavor), await createDatabase()];
  await source.sql(`${each(12, (table) => `create table ${table} (id int primary key, word varchar(9) charset latin1)`)};
    ${each(11, (table) => `insert into ${table} values (1, 'é'), (2, null)`)};
    create table log (line int); insert into log values (1), (1);
    create table plain (id int primary key) engine = MyISAM; insert into plain values (1);
    insert into t5 (id) values ${Array.from({ length: 1500 }, (_, id) => `(${id + 3})`).join()}`);
  const pipeline = await startMirror(service, source, destination);
  await pipeline.settle();
  expect(await destination.value("select string_agg(word, '') from t10")).toBe("é");
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
});
