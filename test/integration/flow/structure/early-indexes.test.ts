import { beforeAll, expect, test } from "vitest";
import { holdOpen } from "../../../support/postgres-faults.ts";
import { createDatabase, startPostgres } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";
import { structurePair } from "./structure-pair.ts";

let service;
// On the source's server, each of the copy's cuts would wait for the build, and so end it.
let otherServer;
beforeAll(async () => {
  [service, otherServer] = await Promise.all([startService(), startPostgres()]);
});

// Under the rate, `first` is copied some seconds before `second`. `by_label` would be wrong if it came before those rows.
const SOURCE = `
  create table first (id int primary key, code int unique, spot int unique deferrable);
  insert into first select n, n, n from generate_series(1, 50000) n;
  create table second (id int primary key, first int references first, body text);
  insert into second select n, 1, repeat('x', 500) from generate_series(1, 25000) n;
  create function label(n int) returns text immutable language plpgsql
    as 'begin return (select left(body, 1) from public.second where id = n + 24990); end';
  create index by_label on first (label(code)) where id <= 10;
  create index early on first (spot, code); create index gated on first (code, spot)`;
/** The build of `gated` waits while a test holds the lock. */
const GATE = `create schema gate;
  create function gate.wait() returns event_trigger language plpgsql
    as $$begin if current_query() like '%INDEX gated%' then perform pg_advisory_xact_lock_shared(1); end if; end$$;
  create event trigger gate on ddl_command_end execute function gate.wait(); alter event trigger gate enable always`;
const WAITING = "from pg_stat_activity where datname = current_database() and wait_event = 'advisory'";

/** Resolves while `gated` is being built, and `second` copied. */
async function untilGated() {
  const pair = await structurePair(service, {
    atSource: SOURCE,
    atDestination: GATE,
    destination: await createDatabase(otherServer),
    definition: { source: { copyRate: "2MB/s" } },
    start: false,
  });
  const { destination, pipeline } = pair;
  const release = await holdOpen(destination, "select pg_advisory_xact_lock(1)");
  const open = () => release().then(() => destination.sql("drop event trigger gate; drop schema gate cascade"));
  await pipeline.command("start");
  const builder = await until("the build", async () => (await destination.sql(`select pid ${WAITING}`))[0]?.pid);
  expect(await destination.value("select count(*)::int from second")).toBeLessThan(25000);
  return { ...pair, open, builder };
}

const keyIndexes = (destination) =>
  destination.sql(
    "select oid, relname from pg_class where relname in ('first_pkey', 'first_code_key', 'first_spot_key') order by 2",
  );

test("a copied table is indexed while the next is copied, and the work is kept", async () => {
  const { destination, open, builder, expectLevel } = await untilGated();
  const early = await keyIndexes(destination);
  expect(early.map(({ relname }) => relname)).toEqual(["first_code_key", "first_pkey"]);
  await until("the other indexes", () => destination.value("select to_regclass('second_pkey') is not null"));
  expect(await destination.sql(`select pid ${WAITING}`)).toEqual([{ pid: builder }]);
  await open();
  await expectLevel();
  expect((await keyIndexes(destination)).slice(0, 2)).toEqual(early);
  // Only `by_label` is left to answer.
  await destination.sql("set enable_seqscan = off; alter table first drop constraint first_pkey cascade");
  expect(await destination.value("select count(*)::int from first where label(code) = 'x' and id <= 10")).toBe(10);
});

test("the build gives way to a change of its table, and is done later", async () => {
  const { source, destination, open, expectLevel } = await untilGated();
  await source.sql("update first set spot = 5 - spot where id in (2, 3)");
  await until("the change", () => destination.value("select spot = 3 from first where id = 2"));
  await open();
  await expectLevel();
});

test("a key that the source drops meanwhile rejects none of its rows", async () => {
  const { source, pipeline, open, expectLevel } = await untilGated();
  await source.sql(`alter table first drop constraint first_code_key; alter table first rename code to kind;
    insert into first values (0, 7, 0)`);
  await open();
  await expectLevel();
  expect(await pipeline.items("/dead-letters")).toEqual([]);
});

test("a stop in the middle of the build leaves nothing undone", async () => {
  const { destination, pipeline, open, expectLevel } = await untilGated();
  await pipeline.command("stop");
  await until("the build's end", () => destination.value(`select count(*) = 0 ${WAITING}`));
  await open();
  await pipeline.command("start");
  await expectLevel();
});

test("keys that were built early or by the writer are not built again", async () => {
  const { source, destination, open, expectLevel } = await untilGated();
  const early = await keyIndexes(destination);
  await source.sql("update second set body = 'changed' where id = 1");
  const keyOfSecond = () => destination.sql("select indexrelid::int from pg_index where indrelid = 'second'::regclass");
  const writers = await until("the writer's index", async () => (await keyOfSecond())[0]);
  await until("the key", () => destination.value("select to_regclass('second_pkey') is not null"));
  await open();
  await expectLevel();
  expect([await keyOfSecond(), (await keyIndexes(destination)).slice(0, 2)]).toEqual([[writers], early]);
});

test("an early index that is gone by the end of the copy is built again", async () => {
  const { destination, open, expectLevel } = await untilGated();
  await open();
  await until("the build's end", () => destination.value("select to_regclass('gated') is not null"));
  await destination.sql("drop index early, first_code_key");
  await expectLevel();
});
