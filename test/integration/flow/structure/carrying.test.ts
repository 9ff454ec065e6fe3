import { beforeAll, expect, test } from "vitest";
import { openShell } from "../../../support/cli.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, startPostgres } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { structurePair } from "./structure-pair.ts";

let service;
beforeAll(async () => void (service = await startService()));

test("what no log carries arrives by the end of the cutover, which also mends the destination", async () => {
  const { source, destination, pipeline, expectLevel } = await structurePair(service, {
    atSource: `create extension intarray; create table files (id serial primary key, body oid); create index by_body on files (body);
      insert into files (body) values (lo_from_bytea(9001, 'early')), (lo_from_bytea(9002, 'dropped'));
      create unlogged table cache (file int references files, hits int, id serial); insert into cache values (1, 1);
      create materialized view sizes as select count(*) from files; create materialized view never as select 1 as one with no data`,
  });
  await source.sql(`insert into files (body) values (lo_from_bytea(9003, convert_to(repeat('late', 1100000), 'utf8')));
    select lo_put(9001, 0, 'E'), lo_unlink(9002); update cache set hits = 2; refresh materialized view sizes`);
  await pipeline.catchUp();
  await destination.sql("drop index by_body");
  const unlogged = ({ warnings }) => warnings.filter(({ code }) => code === "source.unlogged-table");
  expect(unlogged(await pipeline.status())).toMatchObject([{ fix: expect.stringContaining("A cutover copies") }]);
  expect(unlogged(await pipeline.call("POST", "/cutover"))).toEqual([]);

  const contents = `select (select json_agg(md5(lo_get(oid)) || oid order by oid) from pg_largeobject_metadata) as objects,
    (select json_agg(cache) from cache) as cache, (table sizes) as size, (select last_value from files_id_seq),
    (select is_called from cache_id_seq),
    (select relispopulated from pg_class where relname = 'never'), to_regclass('by_body')`;
  expect(await destination.sql(contents)).toEqual(await source.sql(contents));
  expect(await destination.value("select count(*) > 0 from pg_stats where tablename = 'files'")).toBe(true);
  await pipeline.call("POST", "/capture/start?force=true");
  await expectLevel();
});

test("the comparison gives SQL before the first start, and lists owners and grants", async () => {
  const { source, destination, pipeline, differences } = await structurePair(service, {
    atSource: `${ITEMS} create table notes (body text); create index by_amount on items (amount); grant select on items to public`,
    atDestination: "create table items (id int, amount int default 1, note text); create table own (id int)",
    start: false,
  });
  const report = await pipeline.call("GET", "/structure");
  expect(report.ok).toBe(false);
  // Postgres 14 grants everyone the schema public.
  const items = report.items.filter(({ name }) => name !== "SCHEMA public");
  expect(items.map(({ state, kind, name }) => `${state} ${kind} ${name}`)).toEqual([
    "extra table public.own",
    "different table public.items",
    "missing table public.notes",
    "missing constraint public.items.items_pkey",
    "missing index public.by_amount",
    ...report.items.flatMap(({ kind, name }) => (kind === "owner" ? `not-carried owner ${name}` : [])),
    "not-carried grant TABLE public.items",
  ]);
  expect(report.items).toContainEqual(expect.objectContaining({ kind: "owner", name: `owner_${source.name}` }));

  const shell = await openShell({ embedded: true });
  const run = (...more) => shell.run(["structure", pipeline.id, "--url", service.url, ...more]);
  expect(await run()).toMatchObject({ code: 1, stdout: expect.stringMatching(/missing +index +public.by_amount/) });
  await destination.sql((await run("--sql")).stdout);
  expect(await differences()).toMatchObject([{ name: "public.own" }]);

  // The table without a key gets REPLICA IDENTITY FULL at the source, which is not its owner's.
  await pipeline.command("start");
  await pipeline.catchUp();
  const identity = "select relreplident from pg_class where relname = 'notes'";
  expect([await source.value(identity), await destination.value(identity)]).toEqual(["f", "d"]);
  expect(await differences()).toMatchObject([{ state: "extra", name: "public.own" }]);
});

test("functions find what they name without a schema, and odd tables and views arrive", async () => {
  const source = await createDatabase();
  // From Postgres 17 on, the server builds indexes and materialized views without the database's search path.
  const app = (await source.value("select current_setting('server_version_num')::int >= 170000")) ? "app." : "";
  const { destination, pipeline, differences } = await structurePair(service, {
    source,
    atSource: `create schema app; create schema util; create extension ltree schema util;
      alter database ${source.name} set search_path = app, util; set search_path = app, util;
      create function low(t text) returns text language sql immutable as 'select lower(t)';
      create function plain(t text) returns text language plpgsql immutable as 'begin return ${app}low(t); end';
      create table words (path ltree primary key, word text, shown text generated always as (plain(word)) stored);
      create index on words (plain(word)); insert into words values ('a.b', 'A');
      create function total() returns bigint language sql as 'select count(*) from ${app}words';
      create materialized view emptied as select total(); create materialized view filled as table emptied;
      refresh materialized view emptied with no data;
      create table parent (a int primary key, b int); create table child (b int, a int primary key); alter table child inherit parent;
      create unlogged table bare (); insert into bare default values`,
  });
  await source.sql("update app.words set word = 'B'");
  await pipeline.catchUp();
  expect(await differences()).toEqual([]);
  await pipeline.call("POST", "/cutover");
  expect(
    await destination.sql(`select shown, (select total::int from app.filled), (select count(*)::int from app.bare) as bare,
      (select relispopulated from pg_class where relname = 'emptied') from app.words`),
  ).toEqual([{ shown: "b", total: 1, bare: 1, relispopulated: false }]);
});

test("a view that cannot be refreshed holds the cutover up, unless it is forced", async () => {
  const { pipeline } = await structurePair(service, {
    atSource: `${ITEMS} ${addItems(1, 1)} create materialized view shares as select 1 / count(*) as share from items; delete from items`,
  });
  expect(await pipeline.call("POST", "/cutover", undefined, 409)).toMatchObject({ code: "pipeline.structure-differs" });
  expect((await pipeline.call("POST", "/cutover?force=true")).warnings).toContainEqual(
    expect.objectContaining({ message: expect.stringContaining("materialized view public.shares") }),
  );
});

test("a statement that is refused is a warning, and holds the cutover up until it is mended or forced", async () => {
  const { source, destination, pipeline, expectLevel } = await structurePair(service, {
    source: await createDatabase(),
    atSource: `${ITEMS} create function absolute(int) returns int language internal as 'int4abs'`,
  });
  expect((await pipeline.status()).warnings).toMatchObject([{ code: "destination.structure-refused" }]);
  expect(await pipeline.call("POST", "/cutover", undefined, 409)).toMatchObject({ code: "pipeline.structure-differs" });
  const { warnings } = await pipeline.call("POST", "/cutover?force=true");
  expect(warnings.find(({ code }) => code === "destination.left-behind").message).toContain("absolute");
  await pipeline.call("POST", "/capture/start?force=true");
  await source.sql("drop function absolute");
  await expectLevel();
  expect(await destination.value("select to_regproc('absolute')")).toBeNull();
});

test("a table that is left out stays behind, with all that is built on it", async () => {
  const { destination, pipeline, differences } = await structurePair(service, {
    source: await createDatabase(),
    atSource: `create schema vault; create type vault.grade as enum ('a'); create function vault.key() returns text return 'hidden';
      create table vault.secrets (id serial primary key, body oid); insert into vault.secrets (body) values (lo_from_bytea(9001, 'hidden'));
      create table shown (id int primary key, secret int references vault.secrets, grade vault.grade, body oid);
      insert into shown values (1, 1, 'a', lo_from_bytea(9002, 'shown')); create view both_tables as select id from shown join vault.secrets using (id)`,
    definition: { source: { exclude: ["vault.*"] } },
  });
  expect(await differences()).toEqual([]);
  const leftOut = (await pipeline.items("/structure")).filter(({ kind }) => kind !== "owner").map(({ name }) => name);
  expect(leftOut).toEqual(
    expect.arrayContaining(["vault.secrets", "public.both_tables", "public.shown.shown_secret_fkey"]),
  );
  await pipeline.call("POST", "/cutover");
  expect(
    await destination.sql(`select to_regclass('vault.secrets') as table, to_regclass('vault.secrets_id_seq') as sequence, to_regproc('vault.key') as function,
      array(select oid::int from pg_largeobject_metadata) as objects, (select grade from shown)`),
  ).toEqual([{ table: null, sequence: null, function: null, objects: [9002], grade: "a" }]);
});

test.each([
  ["mappings", [{ table: "public.items", columns: { note: { drop: true } } }]],
  ["rules", [{ columns: ["note"], drop: true }]],
])("%s are refused, since the structure holds only for the source's names and values", async (option, value) => {
  const { pipeline } = await postgresPair(service, {
    definition: { destination: { structure: "full" }, [option]: value },
    start: false,
  });
  const { findings } = await pipeline.call("POST", "/capture/start", undefined, 422);
  expect(findings.filter(({ level }) => level === "error")).toMatchObject([{ code: "pipeline.structure-unsupported" }]);
});

test("a newer server that prints an object differently has it all the same, and nothing is built twice", async () => {
  const { source, destination, pipeline, differences } = await structurePair(service, {
    destination: await createDatabase(await startPostgres({ newest: true })),
    atSource: `create table tickets (id serial primary key, state varchar(9) not null check (state in ('open', 'done')));
      create index open_tickets on tickets (id) where state in ('open', 'new'); create view all_tickets as select id from tickets`,
  });
  const objects =
    "select array(select oid from pg_constraint where conname = 'tickets_state_check'), 'open_tickets'::regclass::oid";
  const before = await destination.sql(objects);
  await pipeline.backlog(() =>
    source.sql("alter table tickets add title text not null default ''; insert into tickets (state) values ('open')"),
  );
  await pipeline.expectMirrored();
  expect(await differences()).toEqual([]);
  expect(await destination.sql(objects)).toEqual(before);
});

test("forced row security arrives, and hides no row from an ordinary owner's writes, keys, views or verify", async () => {
  const force = (table) => `alter table ${table} enable row level security, force row level security;
    create policy few on ${table} using (id = 1);`;
  const { source, destination, pipeline, differences } = await structurePair(service, {
    source: await createDatabase(),
    atSource: `${ITEMS} ${addItems(1, 5)} create table marks (id int primary key, item int references items on delete cascade, other int);
      insert into marks values (1, 1, 1), (2, 2, 3); create unlogged table cache (id int); insert into cache values (1), (2);
      create materialized view total as select count(*)::int from items; ${["items", "marks", "cache"].map(force).join("")}`,
  });
  await source.sql(`update items set amount = 9; delete from items where id = 1;
    alter table marks add foreign key (other) references items, add made float8 default random(), alter item type bigint;
    refresh materialized view total`);
  await pipeline.settle();
  await pipeline.call("POST", "/resync", { tables: ["public.marks"] }, 202);
  await pipeline.settle();
  expect(await differences()).toEqual([]);
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
  const codes = (await pipeline.status()).warnings.map(({ code }) => code);
  expect(codes.filter((code) => code.startsWith("destination."))).toEqual(["destination.row-security"]);
  expect(await pipeline.call("POST", "/cutover?reverse=true", undefined, 422)).toMatchObject({
    fix: expect.stringContaining("BYPASSRLS"),
  });
  await pipeline.call("POST", "/cutover");
  expect(await destination.value("select count(*)::int from items")).toBe(0);
  await destination.sql("reset role");
  expect(await destination.sql("select (table total) as total, count(*)::int as cached from cache")).toEqual([
    { total: 4, cached: 2 },
  ]);
});

test("a prepared table whose policies hide rows is refused by the check", async () => {
  const { pipeline } = await structurePair(service, {
    atDestination: `${ITEMS} alter table items enable row level security, force row level security`,
    start: false,
  });
  expect(await pipeline.call("POST", "/capture/start", undefined, 422)).toMatchObject({
    code: "destination.privilege",
    fix: expect.stringContaining("BYPASSRLS"),
  });
});
