import { beforeAll, expect, test } from "vitest";
import { openShell } from "../../../support/cli.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { startService } from "../../../support/service.ts";

let service;
beforeAll(async () => void (service = await startService()));

test("sequences of every kind go on from the source's, and never back", async () => {
  const shared = `create table teams (id int generated always as identity primary key);
    create sequence down increment -2; create table debts (id int primary key default nextval('down'));
    create sequence free; create sequence fresh; create sequence ahead`;
  const { source, destination, pipeline } = await postgresPair(service, {
    atSource: `${shared}; create table users (id serial primary key); create table made (id serial primary key)`,
    atDestination: `${shared}; create schema crm; create table crm.people (number bigserial primary key); select setval('ahead', 900)`,
    definition: { mappings: [{ table: "public.users", to: "crm.people", columns: { id: { to: "number" } } }] },
  });
  const inserts = ["teams", "debts", "users", "made"].map((table) => `insert into ${table} default values; `).join("");
  await source.sql(
    `${inserts.repeat(3)} select setval('free', 9007199254740993), nextval('ahead'); alter sequence fresh restart 50`,
  );

  const shell = await openShell({ embedded: true });
  const { code, stdout } = await shell.run(["cutover", pipeline.id, "--url", service.url]);
  expect(code).toBe(0);
  expect(stdout).toMatch(/public.users_id_seq +3 +crm.people_number_seq/);
  expect(stdout).toContain("Sequences set: 6 of 7.");
  expect(stdout).toContain("no sequence for public.made_id_seq");
  expect(await pipeline.status()).toMatchObject({ status: "STOPPED", eventCount: 12 });
  const names = ["teams_id_seq", "down", "crm.people_number_seq", "free", "fresh", "ahead"];
  const next = await destination.value("select array_agg(nextval(name)::text) from unnest($1::text[]) name", [names]);
  expect(next).toEqual(["4", "-7", "4", "9007199254740994", "50", "901"]);
  expect(await pipeline.call("POST", "/cutover", undefined, 409)).toMatchObject({ code: "pipeline.stopped" });
});

test("after a cutover, nothing is written without force, and a write to the old database is a warning", async () => {
  const { source, destination, pipeline, expectSame } = await postgresPair(service);
  const { cutOver } = await pipeline.call("POST", "/cutover");
  expect(Date.parse(cutOver)).toBeGreaterThan(0);
  expect(await pipeline.eventTypes()).toContain("CUT_OVER");
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true, tables: [{ rows: 10 }] });
  expect(await pipeline.status()).toMatchObject({ status: "STOPPED", cutOver, warnings: [] });

  await destination.sql("insert into items values (11, 1)");
  await source.sql("insert into items values (11, 2), (12, 2)");
  await pipeline.reaches({ warnings: [{ code: "source.written-after-cutover", table: "public.items" }] });
  await pipeline.call("PUT", "", await pipeline.call("GET"));
  const writes = [["/capture/start"], ["/resync"], ["/verify", { repair: true }], ["/dead-letters/replay"]];
  for (const [route, body] of writes)
    expect(await pipeline.call("POST", route, body, 409)).toMatchObject({ code: "pipeline.cut-over" });
  expect((await pipeline.call("POST", "/verify", {})).tables).toMatchObject([{ missing: 1, different: 1 }]);
  expect(await destination.value("select array_agg(amount) from items where id > 10")).toEqual([1]);

  await pipeline.call("POST", "/dead-letters/replay?force=true");
  await destination.sql("delete from items where id in (1, 11)");
  const { tables } = await pipeline.call("POST", "/verify?force=true", { repair: true });
  expect(tables).toMatchObject([{ missing: 1, repair: { mended: true } }]);
  expect(await pipeline.status()).toMatchObject({ status: "STOPPED", cutOver, warnings: [] });

  await source.sql("insert into items values (13, 3)");
  const shell = await openShell({ embedded: true });
  expect((await shell.run(["start", pipeline.id, "--force", "--url", service.url])).code).toBe(0);
  expect(await expectSame()).toMatchObject({ cutOver: null, warnings: [] });
  await pipeline.command("stop");
  await pipeline.command("start");
});

test("a cutover is refused, and the pipeline runs on, while the copy may not be whole", async () => {
  const { source, destination, pipeline } = await postgresPair(service, {
    atSource: "create table notes (id serial primary key, body text)",
    atDestination: "create table notes (id serial primary key, body varchar(3))",
    definition: { source: { keyless: "insert-only" } },
  });
  const refusal = async (status = 409) => (await pipeline.call("POST", "/cutover", undefined, status)).code;

  let refused: string | undefined;
  const asking = refusal()
    .then((code) => (refused = code))
    .finally(() => (refused ??= ""));
  while (refused === undefined) await source.sql("insert into notes default values; select pg_sleep(0.02)");
  expect(await asking).toBe("pipeline.source-written");

  await source.sql("begin; insert into notes (body) values ('too long')");
  expect(await refusal()).toBe("pipeline.source-written");
  await source.sql("commit");
  expect(await refusal()).toBe("pipeline.dead-letters-pending");
  await pipeline.call("DELETE", "/dead-letters");

  await source.sql("create unlogged table skipped (id int primary key)");
  expect(await refusal()).toBe("pipeline.captured-in-part");
  await source.sql("drop table skipped; create table inserts_only (id int)");
  expect(await refusal()).toBe("pipeline.captured-in-part");
  await source.sql("alter table inserts_only replica identity full; select setval('notes_id_seq', 100000)");

  await destination.sql("alter sequence notes_id_seq as smallint");
  expect(await refusal(422)).toBe("destination.sequence");
  expect(await pipeline.status()).toMatchObject({ status: "RUNNING" });
});
