import { beforeAll, expect, test } from "vitest";
import { openShell } from "../../../support/cli.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, startPostgres } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

let service;
beforeAll(async () => void (service = await startService()));

// A table's lock takes a transaction id, for which every cut on that server would wait.
let lockable: { url: string };
beforeAll(async () => void (lockable = await startPostgres()));

const ITEMS = `create table items (id int primary key, body text); insert into items select n, md5(n::text) from generate_series(1, 3000) n`;

/** For each table that differs: missing, extra, different. */
function damage({ tables }) {
  const counts = tables.map(({ table, missing, extra, different }) => [
    table.replace("public.", ""),
    [missing, extra, different],
  ]);
  return Object.fromEntries(counts.filter(([, found]) => found.some(Boolean)));
}

async function during<Result>(step: () => Promise<unknown>, work: () => Promise<Result>) {
  let done = false;
  const repeating = (async () => {
    while (!done) await step();
  })();
  return work().finally(() => ((done = true), repeating));
}

test("under traffic, planted damage is named and only its rows are written again", async () => {
  const { source, destination, pipeline } = await postgresPair(service, { atSource: ITEMS });
  let next = 10_000;
  const traffic = () =>
    source.sql(`insert into items values (${++next}, 'new'); delete from items where id = ${next - 5};
      update items set body = md5(body) where id = ${2000 + (next % 1000)}; select pg_sleep(0.002)`);
  const untouched = () => destination.value("select xmin::text from items where id = 1");
  const before = await untouched();

  await during(traffic, async () => {
    expect(await pipeline.call("POST", "/verify")).toMatchObject({ ok: true });
    await destination.sql(
      "delete from items where id = 5; insert into items values (-1, 'x'); update items set body = null where id = 9",
    );
    const { ok, tables } = await pipeline.call("POST", "/verify", { repair: true });
    expect(ok).toBe(false);
    expect(tables).toMatchObject([{ missing: 1, extra: 1, different: 1, repair: { by: "rows", mended: true } }]);
    expect(tables[0].keys.map(({ kind, key }) => `${kind} ${key.id}`).toSorted()).toEqual([
      "different 9",
      "extra -1",
      "missing 5",
    ]);
  });
  await pipeline.expectMirrored();
  expect(await untouched()).toBe(before);
  expect(await pipeline.interruptions()).toEqual([]);
});

test("mappings and modes are followed, and a hidden key is never shown", async () => {
  const tables = ["filtered", "hidden", "soft", "history", "kept"];
  const each = (statement: string) => tables.map((table) => statement.replaceAll("$", table)).join("; ");
  const { source, destination, pipeline } = await postgresPair(service, {
    atSource: each(
      "create table $ (id text primary key, body text); insert into $ select 'secret' || n, 'b' from generate_series(1, 5) n",
    ),
    definition: {
      mappings: [
        {
          table: "public.filtered",
          to: "crm.people",
          where: [{ column: "body", op: "ne", value: "out" }],
          columns: { body: { to: "shout", transforms: [{ type: "uppercase" }] } },
        },
        { table: "public.hidden", columns: { id: { transforms: [{ type: "hash", key: "k" }] } } },
        { table: "public.soft", mode: "soft-delete" },
        { table: "public.history", mode: "append" },
        { table: "public.kept", ignore: ["delete"] },
      ],
    },
  });
  await source.sql("truncate history; insert into history select 'secret' || n, 'c' from generate_series(1, 4) n");
  await source.sql(
    each(
      "delete from $ where id = 'secret1'; update $ set body = 'out' where id = 'secret2'; update $ set id = 'moved' where id = 'secret3'",
    ),
  );
  expect(await pipeline.call("POST", "/verify")).toMatchObject({
    ok: true,
    tables: [3, 4, 3, 4, 4].map((rows) => ({ rows })),
  });

  await destination.sql(`insert into crm.people values ('secret2', 'OUT'); update hidden set body = 'x' where body = 'out';
    update soft set _deleted_at = case when id = 'moved' then now() end where id in ('moved', 'secret1');
    delete from history where _op = 'delete' and id = 'secret1'; delete from kept where id = 'moved'`);
  const report = await pipeline.call("POST", "/verify", { repair: true });
  expect(damage(report)).toEqual({
    filtered: [0, 1, 0],
    hidden: [0, 0, 1],
    soft: [1, 1, 0],
    history: [0, 1, 0],
    kept: [1, 0, 0],
  });
  expect(report.tables.map(({ repair }) => repair.mended && repair.by)).toEqual([
    "rows",
    "copy",
    "rows",
    "rows",
    "rows",
  ]);
  expect(JSON.stringify(report.tables[1])).not.toContain("secret");
  expect(await destination.value("select count(*)::int from soft")).toBe(6);
  expect(await destination.value("select count(*)::int from kept where id = 'secret1'")).toBe(1);
});

test("types that print differently, and generated and extra columns, are no difference", async () => {
  const { destination, pipeline } = await postgresPair(service, {
    atSource: `create table wide (id numeric(6,1) primary key, doc json, at timestamp, ratio real, code text, twice numeric generated always as (id * 2) stored, own int);
      insert into wide (id, doc, at, ratio, code, own) select n, '{"b": 1,  "a":2}', '2026-01-01', 0.1, 'x', 1 from generate_series(1, 4) n;
      create table narrow (id int primary key); insert into narrow values (1)`,
    atDestination: `create table wide (note text default 'ours', id numeric(12,4) primary key, doc jsonb, at timestamptz, ratio float8, code char(4),
        twice numeric(12,3) generated always as (id * 2) stored, own int generated always as (7) stored);
      create table narrow (id bigint primary key)`,
  });
  expect(await pipeline.call("POST", "/verify")).toMatchObject({ ok: true });
  await destination.sql(
    `update wide set doc = '{}' where id = 1; update wide set id = 2.0001 where id = 2; insert into narrow values (1e12)`,
  );
  const report = await pipeline.call("POST", "/verify", { repair: true });
  expect(damage(report)).toEqual({ wide: [1, 1, 1], narrow: [0, 1, 0] });
  expect(report.tables.map(({ repair }) => repair.mended)).toEqual([true, true]);
  expect(await pipeline.interruptions()).toEqual([]);
});

test("a table without a key, one that is gone and one with very many differences are copied again", async () => {
  const { destination, pipeline } = await postgresPair(service, {
    atSource: `create table bag (doc json); alter table bag replica identity full; insert into bag values ('1'), ('1'), ('1'), (null);
      ${ITEMS}; create table many as select n as id, 0 as value from generate_series(1, 30000) n; alter table many add primary key (id)`,
  });
  await destination.sql("update bag set doc = null where ctid = '(0,1)'; drop table items; update many set value = 1");
  const report = await pipeline.call("POST", "/verify", { repair: true });
  expect(damage(report)).toEqual({ bag: [1, 1, 0], items: [3000, 0, 0], many: [0, 0, 30_000] });
  expect(report.tables).toMatchObject(
    [2, 100, 100].map((length) => ({ keys: { length }, repair: { by: "copy", mended: true } })),
  );
  await pipeline.expectMirrored();
});

test("a row that is a dead letter is named with it, and a repair does not claim to have mended it", async () => {
  const { source, pipeline } = await postgresPair(service, {
    atSource: "create table notes (id int primary key, body text); insert into notes values (1, 'ok')",
    atDestination: "create table notes (id int primary key, body varchar(3))",
  });
  await source.sql("insert into notes values (2, 'too long'), (3, 'fit')");
  expect((await pipeline.call("POST", "/verify", { repair: true })).tables).toMatchObject([
    {
      rows: 3,
      missing: 1,
      different: 0,
      deadLetters: 1,
      keys: [{ key: { id: "2" }, deadLetter: 2 }],
      repair: {
        mended: false,
        left: 1,
        problem: { code: "pipeline.repair-failed" },
        rejection: { deadLetter: 2, error: { message: expect.stringContaining("cannot hold the value") } },
      },
    },
  ]);
});

test.for([
  "truncate items; insert into items values (1, 'x', 'sad')",
  "alter table items alter id type bigint using id + 1",
  "alter table items add extra int default 3",
  "alter type mood rename value 'sad' to 'blue'",
  "drop table items",
])("no false alarm when this happens after the cut: %s", async (change) => {
  const { source, destination, pipeline } = await postgresPair(service, {
    destination: await createDatabase(lockable),
    atSource: `create type mood as enum ('sad'); create table first (id int primary key); ${ITEMS}; alter table items add mood mood default 'sad'`,
  });
  // The comparison waits at the first table until the change has been made.
  await destination.sql("begin; lock first");
  const started = await service.request("POST", `${pipeline.path}/verify`, {}, { prefer: "respond-async" });
  await until("verify to wait", () =>
    destination.value("select true from pg_locks where not granted and relation = 'first'::regclass"),
  );
  await source.sql(change);
  await destination.sql("commit");
  const job = await until("the job's end", async () => {
    const reply = await service.call("GET", started.headers.get("location")!);
    return reply.state !== "running" && reply;
  });
  expect(job).toMatchObject({ state: "done", result: { ok: true } });
});

test("a job can be cancelled, the command exits with 1 on differences, and refusals name their cause", async () => {
  const { source, destination, pipeline } = await postgresPair(service, {
    atSource: ITEMS,
    destination: await createDatabase(lockable),
  });
  await destination.sql("begin; lock items");
  const job = await service.request("POST", `${pipeline.path}/verify`, {}, { prefer: "respond-async" });
  await until("progress", async () => (await pipeline.items("/jobs"))[0].progress.count === 3000);
  expect(await pipeline.call("DELETE", `/jobs/${job.body.id}`)).toMatchObject({ state: "cancelled" });
  await until(
    "the cut to be closed",
    async () =>
      !(await source.value(
        "select true from pg_stat_activity where datname = current_database() and state = 'idle in transaction'",
      )),
  );
  await destination.sql("delete from items where id = 7; commit");

  const shell = await openShell({ embedded: true });
  const verify = (...words: string[]) => shell.run(["verify", pipeline.id, "--url", service.url, ...words]);
  expect(await verify("--repair")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/missing +\{"id":"7"\}[^]*Every table is now repaired/),
  });
  expect(await verify()).toMatchObject({ code: 0, stdout: expect.stringContaining("No differences in 3,000 rows") });
  expect(await verify("--tables", "public.itmes")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("itmes matches no table"),
  });
  await pipeline.command("pause");
  expect(await pipeline.call("POST", "/verify", {}, 409)).toMatchObject({ code: "pipeline.paused", fix: "Resume it." });
});

test("rows whose repairs depend on each other are all mended", async () => {
  const { destination, pipeline } = await postgresPair(service, {
    atSource:
      "create table pets (id int primary key, owner int); create table owners (id int primary key); insert into pets values (1, 1); insert into owners values (1)",
  });
  await destination.sql(`delete from pets; delete from owners;
    create function has_owner(int) returns boolean return exists (select from public.owners where id = $1);
    alter table pets add check (has_owner(owner))`);
  await pipeline.call("POST", "/verify", { repair: true });
  await pipeline.expectMirrored();
});
