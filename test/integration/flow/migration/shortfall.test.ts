import { beforeAll, expect, test } from "vitest";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

let service;
beforeAll(async () => void (service = await startService()));

const refusalOf = (pipeline) => pipeline.call("POST", "/cutover", undefined, 409);
const leftBehind = ({ warnings }): string =>
  warnings.flatMap(({ code, message }) => (code === "destination.left-behind" ? message : [])).join("\n");

test("prepared tables must have what the source has gained since the start, and nothing older", async () => {
  const shared = `create domain code as text; create table accounts (id int primary key, email text, plan varchar(9), c code);
    create function fee() returns int return 1;`;
  const { source, destination, pipeline } = await postgresPair(service, {
    atSource: `${shared} create index older on accounts (plan); alter table accounts alter c set default 'x'`,
    atDestination: shared,
  });
  const gains = `alter table accounts alter plan set default 'free', alter plan set not null;
    alter domain code add constraint filled check (value <> ''); create view plans as select plan from accounts;
    create or replace function fee() returns int return 2; comment on table accounts is 'who pays';`;
  await source.sql(`${gains} alter table accounts add constraint one_email unique (email), add constraint known check (plan in ('a', 'b'));
    alter table accounts add note text; create table made (id serial primary key, n int default 1); reindex index older`);

  const { code, detail } = await refusalOf(pipeline);
  expect(code).toBe("pipeline.structure-differs");
  expect(/start: (.*)\.$/.exec(detail)![1]!.split(", ").toSorted()).toEqual([
    "check public.accounts.known",
    "check public.code.filled",
    "comment TABLE public.accounts",
    "constraint public.accounts.one_email",
    "default public.accounts.plan",
    "function public.fee()",
    "not null public.accounts.plan",
    "view public.plans",
  ]);
  expect(await pipeline.status()).toMatchObject({ status: "RUNNING" });

  // One has another name, and the other is spelled as a dump has it.
  await destination.sql(`${gains} alter table accounts add unique (email),
    add constraint known check ((plan)::text = any ((array['a'::varchar, 'b'::varchar])::text[]))`);
  const reply = await pipeline.call("POST", "/cutover");
  expect(leftBehind(reply)).toContain("index public.older");
  expect(leftBehind(reply)).toContain("table public.made");
  expect(reply).toMatchObject({ sequences: [{ set: [] }], sequencesSet: 0 });
});

test("prepared tables must have the data that the log does not carry, unless the cutover is forced", async () => {
  const shared = "create table files (id int primary key, body oid); create unlogged table cache (n int);";
  const { destination, pipeline } = await postgresPair(service, {
    atSource: `${shared} insert into files values (1, lo_from_bytea(70001, 'a')); insert into cache values (1)`,
    atDestination: `${shared} select lo_from_bytea(70001, 'b')`,
  });
  expect((await refusalOf(pipeline)).detail).toMatch(/large objects, such as 70001, unlogged table public.cache/);
  await destination.sql("select lo_put(70001, 0, 'a')");
  expect((await refusalOf(pipeline)).detail).not.toContain("large objects");
  expect(leftBehind(await pipeline.call("POST", "/cutover?force=true"))).toContain("unlogged table public.cache");

  await destination.sql("insert into cache values (1)");
  await pipeline.call("POST", "/capture/start?force=true");
  expect(leftBehind(await pipeline.call("POST", "/cutover"))).toBe("");
});

test("tables that SyncFlow made get a warning", async () => {
  const { source, pipeline } = await postgresPair(service);
  await source.sql("create index by_amount on items (amount); select lo_create(0); grant select on items to public");
  expect(leftBehind(await pipeline.call("POST", "/cutover"))).toMatch(/by_amount.*\n.*large objects.*\n.*grant/);
});

test("from MySQL, what prepared tables lacked at the start is told from what the source has gained", async () => {
  const [source, destination] = [await createMysqlDatabase("mariadb"), await createDatabase()];
  await source.sql("create table notes (id int primary key, older int default 1, later int)");
  await destination.sql("create table notes (id int primary key, older int, later int)");
  const pipeline = await startMirror(service, source, destination);
  await pipeline.catchUp();
  await source.sql(
    "alter table notes alter later set default 2; create table made (id int primary key, n int default 3)",
  );
  expect((await refusalOf(pipeline)).detail).toMatch(/since the start: default public.notes.later\.$/);
  await destination.sql("alter table notes alter later set default 2");
  expect(leftBehind(await pipeline.call("POST", "/cutover"))).toContain("default public.notes.older");
});
