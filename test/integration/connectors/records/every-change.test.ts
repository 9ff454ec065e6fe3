import { beforeAll, expect, test } from "vitest";
import { cleanUp } from "../../../support/cleanup.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";
import { startReceiver } from "../../../support/webhook.ts";

let service: Awaited<ReturnType<typeof startService>>;
beforeAll(async () => void (service = await startService()));

async function feed(setUp: string, more: Record<string, object> = {}) {
  const [source, receiver] = await Promise.all([createDatabase(), startReceiver()]);
  await source.sql(setUp);
  const pipeline = await startMirror(service, source, receiver, more);
  await pipeline.settle();
  receiver.accepted.length = 0;
  const events = (table: string) => receiver.distinct().filter((event) => event.source.table === table);
  const seen = (table: string) => events(table).map(({ op, before, after }) => `${op}${(after ?? before)?.id ?? ""}`);
  return {
    source,
    receiver,
    pipeline,
    seen,
    logged: (table: string) => seen(table).filter((change) => !change.startsWith("r")),
    inserted: (table: string) => events(table).flatMap(({ op, after }) => (op === "c" ? [after] : [])),
    gaps: async () =>
      (await pipeline.status()).warnings.flatMap(({ code, table, tables }) =>
        code === "pipeline.history-gap" ? (tables ?? [table]) : [],
      ),
    /** Each statement is a transaction of its own. */
    whileStopped: async (...statements: string[]) => {
      await pipeline.backlog(async () => {
        for (const statement of statements) await source.sql(statement);
      });
      await pipeline.settle();
    },
  };
}

test("a hashed key stays hashed while the log has it under a temporary name", async () => {
  const mappings = [{ table: "public.people", columns: { mail: { transforms: [{ type: "hash", key: "k" }] } } }];
  const { receiver, inserted, whileStopped } = await feed("create table people (mail text primary key, note text)", {
    mappings,
  });
  await whileStopped(
    "alter table people rename mail to spare",
    "alter table people drop note, add note text",
    "insert into people values ('SECRET', 'x')",
    "alter table people rename spare to mail",
  );
  expect(inserted("people")).toEqual([{ mail: expect.stringMatching(/^[0-9a-f]{64}$/), note: "x" }]);
  expect(JSON.stringify(receiver.accepted)).not.toContain("SECRET");
});

const HASH = { transforms: [{ type: "hash", key: "k" }] };

test.for([
  ["a mapping", "", { mappings: [{ table: "public.posts", columns: { author: HASH } }] }],
  ["a foreign key", "references people", { rules: [{ columns: ["mail"], ...HASH }] }],
] as const)("a column that replaces another does not show on the way, if %s hides it", async ([, key, more]) => {
  const { source, pipeline, receiver, logged } = await feed(
    `create table people (mail text primary key); insert into people values ('SECRET');
     create table posts (id int primary key, author text); insert into posts values (1, null)`,
    more,
  );
  await source.sql(`alter table posts add spare text ${key}; update posts set spare = 'SECRET';
    alter table posts drop author; alter table posts rename spare to author`);
  await pipeline.settle();
  expect(logged("posts")).toEqual(["u1"]);
  expect(JSON.stringify(receiver.accepted)).not.toContain("SECRET");
});

test("a foreign key's new child is hidden, though the backlog goes on to rename both sides", async () => {
  const { receiver, inserted, whileStopped } = await feed(
    `create table people (mail text primary key); insert into people values ('SECRET');
     create table posts (id int primary key)`,
    { rules: [{ columns: ["mail"], ...HASH }] },
  );
  await whileStopped(
    "alter table posts add author text references people",
    "insert into posts values (1, 'SECRET')",
    "alter table people rename mail to contact",
    "alter table posts rename to articles",
  );
  expect(inserted("posts")).toEqual([{ id: 1, author: expect.stringMatching(/^[0-9a-f]{64}$/) }]);
  expect(JSON.stringify(receiver.accepted)).not.toContain("SECRET");
});

const MIGRATIONS = {
  relabelled: ["alter type relabelled_plan rename value 'free' to 'basic'", "(4, 'basic', 'x')"],
  replaced: ["alter table replaced drop name, add name varchar(200)", "(4, 'pro', 'x')"],
  retyped: ["alter table retyped alter name type int using 0", "(4, 'pro', 7)"],
  rekeyed: ["alter table rekeyed drop constraint rekeyed_pkey, add primary key (name, id)", "(4, 'pro', 'x')"],
  extended: ["alter table extended add twice int generated always as (id * 2) stored", "(4, 'pro', 'x')"],
  widened: ["alter table widened add draft int, add extra int", "(4, 'pro', 'x', 5, 6)"],
};
const TABLES = Object.keys(MIGRATIONS);
const SET_UP = TABLES.map(
  (table) => `
    create type ${table}_plan as enum ('free', 'pro');
    create table ${table} (id int primary key, plan ${table}_plan, name varchar(100));
    insert into ${table} select generate_series(1, 3), 'pro', '1'`,
).join(";");
const BACKLOG = [
  ...Object.entries(MIGRATIONS).flatMap(([table, [migration, row]]) => [
    `insert into ${table} values (5, 'free', '2'); delete from ${table} where id = 1`,
    migration,
    `insert into ${table} values ${row}; delete from ${table} where id = 4`,
  ]),
  "alter table widened drop draft",
  "alter table retyped alter name type bigint",
];

test("a feed gets the changes around migrations that copy a table again, with the columns of their time", async () => {
  const { whileStopped, logged, inserted, gaps } = await feed(SET_UP);
  await whileStopped(...BACKLOG);

  for (const table of TABLES) expect(logged(table), table).toEqual(["c5", "d1", "c4", "d4"]);
  expect(inserted("relabelled").map(({ plan }) => plan)).toEqual(["free", "basic"]);
  expect(inserted("retyped").map(({ name }) => name)).toEqual(["2", 7]);
  expect(inserted("widened")[1]).toEqual({ id: 4, plan: "pro", name: "x", draft: 5, extra: 6 });
  expect(await gaps()).toEqual([]);
});

test("so does an append table", async () => {
  const [source, destination] = await Promise.all([createDatabase(), createDatabase()]);
  await source.sql(SET_UP);
  const mappings = TABLES.map((table) => ({ table: `public.${table}`, mode: "append" }));
  const pipeline = await startMirror(service, source, destination, { mappings });
  await pipeline.settle();
  await pipeline.backlog(async () => {
    for (const statement of BACKLOG) await source.sql(statement);
  });
  await pipeline.settle();

  for (const table of TABLES) {
    const history = await destination.value(`
      select string_agg(_op || id, ' ' order by _position) from ${table} where _op <> 'snapshot'`);
    expect(history, table).toBe("insert5 delete1 insert4 delete4");
  }

  await source.sql("insert into extended values (6), (7); delete from extended where id = 6");
  await pipeline.settle();
  const later = await destination.sql("select _op, id, twice from extended where id > 5 order by _position");
  const logsGenerated = await source.value("select current_setting('server_version_num')::int >= 180000");
  expect(later.map((row) => Object.values(row).join(" ").trim())).toEqual(
    logsGenerated ? ["insert 6 12", "insert 7 14", "delete 6"] : ["insert 6", "insert 7", "delete 6", "snapshot 7 14"],
  );
});

const MASKED = { table: "public.people", columns: { ssn: { transforms: [{ type: "mask" }] } } };
const PEOPLE = "create table people (id int primary key, ssn text); insert into people values (1, 'secret')";

test("a masked column stays hidden under a name that it had only for a while", async () => {
  const { whileStopped, logged, receiver, gaps } = await feed(PEOPLE, { mappings: [MASKED] });
  await whileStopped(
    "alter table people rename ssn to old; insert into people values (2, 'secret')",
    "alter table people add ssn text; insert into people values (3, 'secret', 'secret')",
    "alter table people drop old; delete from people where id = 1",
  );

  expect(logged("people")).toEqual(["c2", "c3", "d1"]);
  expect(JSON.stringify(receiver.accepted)).not.toContain("secret");
  expect(await gaps()).toEqual(["public.people"]);
});

test("the backlog goes through an edited mapping", async () => {
  const { source, pipeline, logged, receiver, gaps } = await feed(PEOPLE);
  await pipeline.backlog(async () => {
    await source.sql("insert into people values (2, 'secret'); delete from people");
    const edited = await service.request("PUT", pipeline.path, { ...pipeline.definition, mappings: [MASKED] });
    expect(edited.status).toBe(200);
  });
  await pipeline.settle();

  expect(logged("people")).toEqual(["c2", "d1", "d2"]);
  expect(JSON.stringify(receiver.accepted)).not.toContain("secret");
  expect(await gaps()).toEqual([]);
});

const partition = (n: number) =>
  `create table visits_${n} partition of visits for values from (${n}00) to (${n + 1}00)`;
const VISITS = `
  create table visits (id int primary key, page text) partition by range (id); ${partition(0)}; ${partition(1)};
  ${partition(2)}; insert into visits values (1), (101), (201)`;
const passThrough = (id: number) => `insert into visits values (${id}, 'home'); delete from visits where id = ${id}`;

test("a new partition is in the feed from its first row, even if it is gone again", async () => {
  const { whileStopped, logged, inserted, seen, gaps } = await feed(VISITS);
  await whileStopped(
    `${partition(3)}; ${passThrough(301)}`,
    "create table visits_4 (page text, id int not null)",
    "alter table visits attach partition visits_4 for values from (400) to (500)",
    passThrough(401),
    `${partition(5)}; ${passThrough(501)}`,
    "drop table visits_5",
    "truncate visits",
  );

  expect(logged("visits")).toEqual(["c301", "d301", "c401", "d401", "c501", "d501", "t"]);
  expect(inserted("visits")).toEqual([301, 401, 501].map((id) => ({ id, page: "home" })));
  expect(seen("visits_3")).toEqual([]);
  expect(await gaps()).toEqual([]);
});

test("a feed that listed only the partitions gains their root without a new copy", async () => {
  const { source, whileStopped, seen, gaps } = await feed(VISITS);
  const publication = await source.value("select min(pubname::text) from pg_publication");
  await whileStopped(`alter publication ${String(publication)} drop table only visits`, passThrough(2));
  await whileStopped(partition(3), passThrough(301));

  expect(seen("visits")).toEqual(["c2", "d2", "c301", "d301"]);
  expect(await gaps()).toEqual([]);
});

test("a dropped or truncated partition is a warning, and the other rows are not sent again", async () => {
  const { whileStopped, seen, gaps } = await feed(VISITS);
  for (const [removal, id] of [
    ["drop table visits_0", 202],
    ["truncate visits_1", 203],
  ]) {
    await whileStopped(removal, `insert into visits values (${id})`);
    expect(await gaps()).toEqual(["public.visits"]);
  }
  expect(seen("visits")).toEqual(["c202", "c203"]);
});

test("a partition without a replica identity does not block the application's writes for long", async () => {
  const { source, pipeline } = await feed(VISITS);
  await pipeline.command("stop");
  await source.sql(`${partition(3)}; alter table visits_3 replica identity nothing; insert into visits values (301)`);
  await until("a delete to work", async () => {
    // A stopped pipeline looks at its source sooner while its status is being read.
    await pipeline.status();
    return source.sql("delete from visits_3");
  });
});

test("without a copy, the status is STARTING until the pipeline has its place in the log", async () => {
  const [source, receiver] = await Promise.all([createDatabase(), startReceiver()]);
  await source.sql(PEOPLE);
  const pipeline = await createMirror(service, source, receiver, { source: { snapshot: "never" } });
  cleanUp(pipeline.remove);
  await source.sql("begin; select txid_current()");
  await pipeline.command("start");
  expect(await pipeline.status()).toMatchObject({ status: "STARTING" });
  await source.sql("commit");
  await pipeline.reaches({ status: "RUNNING" });
  await source.sql("insert into people values (2)");
  await pipeline.settle();
  expect(receiver.accepted).toMatchObject([{ op: "c", after: { id: 2 } }]);
});
