import { beforeAll, expect, test } from "vitest";
import { openShell } from "../../../support/cli.ts";
import { expectMirrored } from "../../../support/expect-mirrored.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

let service;
beforeAll(async () => void (service = await startService()));

const PRICES =
  "create table prices (id int primary key, price numeric); insert into prices values (1, 1.10), (2, 2.20), (3, null)";
const now = (database) => database.value("select clock_timestamp()::text") as Promise<string>;
const summary = ({ operation, before, after }) => `${operation} ${(after ?? before)?.id ?? ""}`.trim();

test("changes are listed by position, time and table, page by page, also while stopped", async () => {
  const { source, pipeline } = await postgresPair(service, {
    atSource: `${PRICES}; create table other (id int primary key)`,
  });
  const since = await now(source);
  await source.sql("update prices set price = 9.90 where id = 1; insert into other values (7), (8)");
  const until = await now(source);
  await source.sql("delete from prices where id = 2; truncate other");
  await pipeline.catchUp();
  await pipeline.command("stop");

  const page = (query = {}) => pipeline.call("GET", `/changes?${new URLSearchParams(query)}`);
  const { items, oldest, newest, gap } = await page();
  expect(items.map(summary)).toEqual([
    "snapshot 1",
    "snapshot 2",
    "snapshot 3",
    "update 1",
    "insert 7",
    "insert 8",
    "delete 2",
    "truncate",
  ]);
  expect([oldest, newest, gap]).toEqual([items[0].position, items[7].position, false]);
  expect(items[3]).toMatchObject({ table: "public.prices", before: null, after: { id: "1", price: "9.90" } });
  expect([items[2].after, items[6].before]).toEqual([{ id: "3", price: null }, { id: "2" }]);
  for (const [index, { position }] of items.entries())
    expect(await page({ after: position, limit: 2 })).toMatchObject({
      items: items.slice(index + 1, index + 3),
      more: index < 5,
    });
  expect((await page({ since, until })).items).toEqual(items.slice(3, 6));
  expect((await page({ since: items[6].committedAt })).items).toEqual(items.slice(6));
  expect(await page({ table: "public.prices", after: items[3].position })).toMatchObject({
    items: [items[6]],
    next: newest,
  });
  for (const query of ["after=12", "since=2026-01-01", "since=2026-01-02T00:00Z&until=2026-01-01T00:00Z"])
    await pipeline.call("GET", `/changes?${query}`, undefined, 400);
});

test("a replay rebuilds the tables as of a time, through schema changes, and owns none of them afterwards", async () => {
  const { source, destination, pipeline } = await postgresPair(service, {
    atSource: `${PRICES}; create table bag (n int); alter table bag replica identity full; insert into bag values (1), (1); create table empty (id int primary key)`,
  });
  await source.sql("update prices set price = 9.90 where id = 1; delete from bag where ctid = '(0,1)'");
  await source.sql("alter table prices add note text default 'new'; alter table bag rename to sack");
  await pipeline.catchUp();
  const until = await now(source);
  await source.sql("alter table prices drop price; create table later (id int primary key)");
  await pipeline.call("POST", "/resync", {}, 202);
  await pipeline.catchUp();
  await source.sql("delete from prices");
  const { eventCount } = await pipeline.catchUp();

  const [then, latest] = [await createDatabase(), await createDatabase()];
  const request = { destination: { url: then.url }, until };
  expect(await pipeline.call("POST", "/replay", request)).toMatchObject({ events: 7, warnings: [] });
  expect(await then.value("select string_agg(prices::text, ' ' order by id) from prices")).toBe(
    "(1,9.90,new) (2,2.20,new) (3,,new)",
  );
  expect(
    await then.sql("select n, to_regclass('later') as later, (select count(*)::int from empty) from sack"),
  ).toEqual([{ n: 1, later: null, count: 0 }]);
  expect(await then.sql("select from syncflow.table_claims")).toEqual([]);
  expect(await pipeline.call("POST", "/replay", request, 422)).toMatchObject({ code: "destination.table-not-empty" });

  await pipeline.call("POST", "/replay", { destination: { url: latest.url } });
  await expectMirrored(source, latest);
  await expectMirrored(source, destination);
  expect((await pipeline.catchUp()).eventCount).toBe(eventCount);
});

test("a range that starts later makes its tables, and a rejected change is never passed over in silence", async () => {
  const { source, pipeline } = await postgresPair(service, { atSource: PRICES });
  await source.sql("update prices set price = 500 where id = 1");
  await pipeline.catchUp();
  const [, second] = await pipeline.items("/changes");
  const other = await createDatabase();
  const request = { destination: { url: other.url }, after: second.position };
  expect(await pipeline.call("POST", "/replay", request)).toMatchObject({ events: 2 });
  expect(await other.sql("select * from prices order by id")).toEqual([
    { id: 1, price: "500" },
    { id: 3, price: null },
  ]);
  expect(
    await other.value("select count(*)::int from pg_constraint where conrelid = 'prices'::regclass and contype = 'p'"),
  ).toBe(1);

  await other.sql("truncate prices; alter table prices add check (price < 100)");
  expect(await pipeline.call("POST", "/replay", request, 422)).toMatchObject({ code: "destination.replay-rejected" });
  expect(await other.sql("select id from prices")).toEqual([{ id: 3 }]);
  const again = { ...request, destination: { url: other.url, existing: "keep" }, skipRejected: true };
  const skipping = await pipeline.call("POST", "/replay", again);
  expect(skipping).toMatchObject({ events: 1, rejected: 1, warnings: [{ table: "public.prices" }] });
});

test("a replay with a start goes into tables with rows only where the last one ended", async () => {
  const { source, pipeline, write } = await postgresPair(service, { atSource: PRICES });
  const other = await createDatabase();
  const replay = (range, status?) =>
    pipeline.call("POST", "/replay", { destination: { url: other.url }, ...range }, status);
  await replay({});
  const since = await now(source);
  await write("update prices set price = 7 where id = 1");
  await write("delete from prices where id = 2");
  const positions = (await pipeline.items("/changes")).map(({ position }) => position);
  for (const after of [positions[1], positions[3]])
    expect(await replay({ after }, 422)).toMatchObject({ code: "destination.table-not-empty" });
  const { position } = await replay({ since });
  await write("insert into prices values (4, 4)");
  await replay({ after: position });
  await expectMirrored(source, other);
});

test("a replay refuses the pipeline's own tables, and may go beside them", async () => {
  const { source, destination, pipeline } = await postgresPair(service, { atSource: PRICES });
  const refusal = async ({ url }) =>
    (await pipeline.call("POST", "/replay", { destination: { url, existing: "replace" } }, 422)).code;
  expect(await refusal(source)).toBe("destination.replay-into-source");
  expect(await refusal(destination)).toBe("destination.replay-into-live");
  expect(await source.value("select to_regnamespace('syncflow')")).toBeNull();
  await pipeline.call("POST", "/replay", { destination: { url: destination.url, schema: "rescue" } });
  expect(await destination.value("select count(*)::int from rescue.prices")).toBe(3);
  await destination.sql("insert into rescue.prices values (4)");
  await pipeline.call("POST", "/replay", {
    destination: { url: destination.url, schema: "rescue", existing: "replace" },
  });
  expect(await destination.value("select count(*)::int from rescue.prices")).toBe(3);
  await source.sql("delete from prices where id = 1");
  await pipeline.expectMirrored();
  expect(await pipeline.interruptions()).toEqual([]);
});

test("tail prints JSON lines and follows, and replay reports what it wrote", async () => {
  const { source, pipeline } = await postgresPair(service, { atSource: PRICES });
  const shell = await openShell({ embedded: true });
  shell.env["SYNCFLOW_URL"] = service.url;
  const printed = ({ stdout }) =>
    stdout
      .trim()
      .split("\n")
      .map((line) => summary(JSON.parse(line)));
  const following = shell.start(["tail", pipeline.id, "-f", "--since", "1h", "--limit", "4"]);
  await following.prints(/"id":"3"/);
  await source.sql("delete from prices where id = 2");
  const all = ["snapshot 1", "snapshot 2", "snapshot 3", "delete 2"];
  expect(printed(await following.ended)).toEqual(all);
  expect(printed(await shell.run(["tail", pipeline.id]))).toEqual(all);

  const other = await createDatabase();
  expect(await shell.run(["replay", pipeline.id, other.url])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Replayed 4 changes"),
  });
  await expectMirrored(source, other);
});

test("a replay follows an enum that grows, and a table that is dropped and made again", async () => {
  const { source, pipeline } = await postgresPair(service, {
    atSource: `${PRICES}; create type mood as enum ('sad'); create table days (mood mood primary key); insert into days values ('sad')`,
  });
  await source.sql("alter type mood add value 'glad'");
  await source.sql(
    "insert into days values ('glad'); drop table prices; create table prices (code text primary key); insert into prices values ('a')",
  );
  await pipeline.catchUp();
  const rebuilt = await createDatabase();
  await pipeline.call("POST", "/replay", { destination: { url: rebuilt.url } });
  await expectMirrored(source, rebuilt);
});
