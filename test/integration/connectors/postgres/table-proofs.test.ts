import { beforeAll, expect, test } from "vitest";
import { createPostgresSource } from "../../../../src/connectors/postgres/source/source.ts";
import { newIdentity } from "../../../contract/queue-suite.ts";
import type { ApiClient } from "../../../support/api-client.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { createManagedDatabase } from "../../../support/least-privilege.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { runScript } from "../../../support/sql-cases.ts";
import { until } from "../../../support/until.ts";

const GIVEN = { source: { publication: "given" } };
const TABLES = `
  create table plain (id int primary key);
  create table orders (id int primary key) partition by range (id);
  create table early partition of orders for values from (0) to (5);
  create table late partition of orders for values from (5) to (10);
  insert into plain select generate_series(1, 9);
  insert into orders select generate_series(1, 9);
`;
const VIA_ROOT = "table plain, orders with (publish_via_partition_root)";

let service: ApiClient;
beforeAll(async () => {
  service = await startService();
});

async function mirror(setUp: string, more: Record<string, object> = {}) {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql(setUp);
  const pipeline = await startMirror(service, source, destination, more);
  await pipeline.expectMirrored();
  return { source, destination, pipeline };
}

test.for<[string, string, string[]]>([
  [
    "tables",
    "table plain, orders",
    [
      `alter publication given drop table plain; delete from plain where id = 1; alter publication given add table plain;
       alter table orders detach partition early; delete from early where id = 1;
       alter table orders attach partition early for values from (0) to (5)`,
      `alter publication given set (publish = 'insert'); delete from plain where id = 2;
       alter publication given set (publish = 'insert, update, delete, truncate')`,
    ],
  ],
  [
    "all tables",
    "all tables",
    ["alter table plain set unlogged; delete from plain where id = 1; alter table plain set logged"],
  ],
  [
    "roots",
    VIA_ROOT,
    [
      "truncate early; insert into orders values (1)",
      "create table brief partition of orders for values from (10) to (20); insert into orders values (10); drop table brief",
    ],
  ],
])("what a user's publication of %s left out is copied, and upkeep is not", async ([, what, breaks]) => {
  const { source, pipeline } = await mirror(`${TABLES} create publication given for ${what}`, GIVEN);
  const { eventCount } = await pipeline.status();
  await source.sql("grant select on plain, early to public; create index on orders (id)");
  await source.sql("vacuum full plain, orders");
  await pipeline.settle();
  expect((await pipeline.status()).eventCount).toBe(eventCount);
  for (const changes of breaks) {
    await pipeline.backlog(() => runScript(source, changes.replaceAll("; ", ";\n")));
    await pipeline.expectMirrored();
  }
});

test("a publication that is narrowed fails the pipeline, which catches up once it is whole", async () => {
  const { source, pipeline } = await mirror(`${TABLES} create publication given for all tables`, GIVEN);
  await source.sql("alter publication given set (publish = 'insert')");
  await source.sql("delete from plain where id = 1");
  expect(await pipeline.failure()).toMatchObject({ code: "source.publication-partial" });
  await source.sql("alter publication given set (publish = 'insert, update, delete, truncate')");
  await pipeline.command("start");
  await pipeline.expectMirrored();
});

test("a table that can no longer be read streams on, and is not copied again afterwards", async () => {
  const [source, destination] = [await createManagedDatabase(), await createDatabase()];
  await source.sql("create table notes (id int primary key); insert into notes values (1), (2)");
  const pipeline = await startMirror(service, source, destination);
  await pipeline.expectMirrored();
  await source.sql("reset role; alter table notes enable row level security, force row level security");
  await pipeline.settle();
  await source.sql("delete from notes where id = 1");
  await pipeline.settle();
  expect(await destination.sql("select id from notes")).toEqual([{ id: 2 }]);
  await pipeline.reaches({ warnings: [{ code: "source.row-security" }] });
  await source.sql(`alter role owner_${source.name} bypassrls`);
  await pipeline.settle();
  await pipeline.reaches({ warnings: [], eventCount: 3 });
});

const HIDE_ROWS = "alter table notes enable row level security, force row level security";

test("a generated column that could not be read when it appeared is checked once it can", async () => {
  const [source, destination] = [await createManagedDatabase(), await createDatabase()];
  await source.sql("create table notes (id int primary key); insert into notes values (1)");
  const pipeline = await startMirror(service, source, destination);
  await pipeline.settle();
  await source.sql(`${HIDE_ROWS}; alter table notes add third numeric(4,1) generated always as (id / 3.0) stored;
    alter table notes alter third type numeric(6,3)`);
  await until("the column", () => destination.value("select count(*)::int from pg_attribute where attname = 'third'"));
  await source.sql("alter table notes disable row level security");
  await pipeline.expectMirrored();
});

test("a session still lists a followed table that can no longer be read", async () => {
  const database = await createManagedDatabase();
  await database.sql("create table notes (id int primary key)");
  const source = createPostgresSource(newIdentity(), { url: database.url });
  const scope = new AbortController();
  cleanUp(() => Promise.resolve(scope.abort()).then(() => source.remove()));
  const session = await source.connect(1, scope.signal);
  await session.stream(await session.startOver(), await session.tables());
  await database.sql(HIDE_ROWS);
  expect(await session.tables()).toMatchObject([{ shape: { name: "notes" } }]);
});

test("a table is copied and verified although its index calls a function that needs the search path", async () => {
  const functions = `
    create function inner_key(text) returns text immutable language sql as 'select lower($1)';
    create function outer_key(text) returns text immutable language sql as 'select public.inner_key($1)';`;
  // The function loses its schema only afterwards, since Postgres 17 and later would refuse to build the index.
  const index = `create index on people (outer_key(name));
    create or replace function outer_key(text) returns text immutable language sql as 'select inner_key($1)';`;
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql(`${functions} create table people (id int primary key, name text); ${index}
    insert into people values (1, 'A')`);
  const pipeline = await startMirror(service, source, destination);
  await pipeline.settle();
  expect(await destination.sql("select name from people")).toEqual([{ name: "A" }]);
  await destination.sql(functions + index);
  expect((await service.request("POST", `${pipeline.path}/verify`, {})).body).toMatchObject({ ok: true });
});

test("a generated column keeps the values that its input's collation gave it", async () => {
  const { source, pipeline } = await mirror(`
    create table words (id int primary key, word text collate "en-x-icu", early bool generated always as (word < 'B') stored);
    insert into words values (1, 'a')`);
  await source.sql("insert into words values (2, 'a')");
  await pipeline.expectMirrored();
});

test("a generated column that the destination's locale would change is refused, until a mapping makes it plain", async () => {
  const source = await createDatabase(undefined, "template template0 locale 'C.UTF-8'");
  const destination = await createDatabase();
  await source.sql(`
    create table sums (id int primary key, word text, longer text generated always as (word || length(word)::text) stored);
    create table words (id int primary key, word text, folded text generated always as (lower(word)) stored);
    insert into words values (1, 'ÄRGER')`);
  const refused = await createMirror(service, source, destination, {});
  const { findings } = await refused.call("POST", "/check");
  await refused.remove();
  expect(findings).toMatchObject([{ level: "error", code: "destination.locale-differs", table: "public.words" }]);
  const mappings = [{ table: "public.words", columns: { folded: {} } }];
  await (await startMirror(service, source, destination, { mappings })).expectMirrored();
});

test("two pipelines whose types have the same names do not change each other's values", async () => {
  const destination = await createDatabase();
  const start = async (schema: string, amount: string) => {
    const source = await createDatabase();
    await source.sql(`
      create type stage as enum ('new'); create type size as (w int, h int); create domain amount as ${amount};
      create table orders (id int primary key, stage stage, size size, total amount);
      insert into orders values (1, 'new', '(1,2)', 1.2345)`);
    const pipeline = await startMirror(service, source, destination, { destination: { schema } });
    await pipeline.settle();
    return { source, pipeline, schema };
  };
  const [north, south] = [await start("north", "numeric(9,2)"), await start("south", "numeric(9,4)")];
  await north.source.sql("alter type stage rename value 'new' to 'open'; alter type size drop attribute h");
  await north.pipeline.settle();
  await south.source.sql("insert into orders values (2, 'new', '(3,4)', 2.3456)");
  await south.pipeline.settle();
  const rows = (table: string) => `select row(stage, size, total)::text from ${table} order by id`;
  for (const { source, schema } of [north, south])
    expect(await destination.sql(rows(`${schema}.orders`))).toEqual(await source.sql(rows("orders")));
});

test("a dropped table's last rows arrive, though they have a new enum label", async () => {
  const { source, destination, pipeline } = await mirror(`
    create type mood as enum ('a'); create table scratch (id int primary key, mood mood)`);
  const changes = [
    "alter type mood add value 'b'",
    "insert into scratch values (1, 'b'), (2, 'a')",
    "drop table scratch",
  ];
  await pipeline.backlog(() => runScript(source, changes.join(";\n")));
  await pipeline.settle();
  expect(await destination.sql("select mood from scratch order by id")).toEqual([{ mood: "b" }, { mood: "a" }]);
});

test("a history warns of the changes that it lacks from while its table was out of SyncFlow's publication", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql("create table notes (id int primary key); insert into notes values (1), (2)");
  const mappings = [{ table: "public.notes", mode: "append" }];
  const pipeline = await startMirror(service, source, destination, { mappings });
  await pipeline.settle();
  const publication = String(await source.value("select pubname from pg_publication_tables"));
  await source.sql(`alter publication ${publication} drop table notes; delete from notes where id = 1`);
  await pipeline.reaches({ warnings: [{ code: "pipeline.history-gap", table: "public.notes" }] });
});
