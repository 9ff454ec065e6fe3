import pg from "pg";
import { beforeAll, expect, test } from "vitest";
import type { ApiClient } from "../../../support/api-client.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { rowsAfter } from "../../../support/plain-consumer.ts";
import { createPlainRole } from "../../../support/plain-role.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";
import { startReceiver } from "../../../support/webhook.ts";

const BODY = "x".repeat(9000);
const POSTS = `create table posts (id int primary key, n int, body text); alter table posts alter body set storage external;
  insert into posts values (1, 0, '${BODY}')`;
const PLAIN = { destination: { format: "plain" } };

let service: ApiClient;
beforeAll(async () => void (service = await startService()));

async function feed(setup: string, more: Record<string, object> = {}, database = createDatabase()) {
  const [source, receiver] = [await database, await startReceiver()];
  await source.sql(setup);
  const pipeline = await startMirror(service, source, receiver, { ...PLAIN, ...more });
  await pipeline.settle();
  async function recordsOf(work: string | (() => Promise<unknown>)) {
    const from = receiver.accepted.length;
    await (typeof work === "string" ? source.sql(work) : work());
    await pipeline.settle();
    return receiver.accepted.slice(from);
  }
  const edit = (fields: object, meanwhile = "select") =>
    pipeline.backlog(() =>
      source.sql(meanwhile).then(() => pipeline.call("PUT", "", { ...pipeline.definition, ...fields })),
    );
  const identityOf = (table: string) => source.value(`select relreplident from pg_class where relname = '${table}'`);
  return { source, receiver, pipeline, recordsOf, edit, identityOf };
}

const gist = (records) => records.map(({ operation, key, before, after }) => [operation, key, before, after]);
const operations = (records) => records.map(({ operation }) => operation);

async function expectValues(cases: readonly (readonly [string, string, unknown])[], setup = "", database?) {
  const insert = (id: number) => `insert into typed values (${id}, ${cases.map(([, literal]) => literal).join()})`;
  const columns = cases.map(([type], place) => `c${place} ${type}`).join();
  const opened = await feed(`${setup} create table typed (id int primary key, ${columns}); ${insert(1)}`, {}, database);
  await opened.recordsOf(insert(2));
  const rows = opened.receiver.accepted.flatMap(({ after }) => after ?? []);
  expect(rows).toHaveLength(2);
  for (const row of rows)
    expect(cases.map(([type, literal], place) => [type, literal, row[`c${place}`]])).toEqual(cases);
  return opened;
}

test("Postgres's values are the same in a copy and in the log", async () => {
  const { receiver } = await expectValues(
    [
      ["boolean", "true", true],
      ["smallint", "-1", -1],
      ["oid", "4294967295", 4_294_967_295],
      ["bigint", "9007199254740993", "9007199254740993"],
      ["numeric", "1.10", "1.10"],
      ["numeric", "'NaN'", "NaN"],
      ["real", "1e30", 1e30],
      ["float8[]", "'{0.1,NaN,-Infinity,NULL}'", [0.1, "NaN", "-Infinity", null]],
      ["money", "-1234.5", "-1234.50"],
      ["text", String.raw`E'é\t"\\N\n\037'`, 'é\t"\\N\n\u001f'],
      ["text", "null", null],
      ["bytea[]", String.raw`array['\x00ff'::bytea, '']`, ["AP8=", ""]],
      [
        "date[]",
        "'{2024-01-31,0044-03-15 BC,0001-01-01 BC,12345-01-02,-infinity}'",
        ["2024-01-31", "-000043-03-15", "0000-01-01", "+012345-01-02", "-infinity"],
      ],
      ["timestamp(0)", "'2024-01-31 10:00'", "2024-01-31T10:00:00.000000"],
      [
        "timestamptz[]",
        "'{2024-01-31 12:00:00.5+02,0044-03-15 10:00Z BC,infinity}'",
        ["2024-01-31T10:00:00.500000Z", "-000043-03-15T10:00:00.000000Z", "infinity"],
      ],
      ["time", "'10:00:00.5'", "10:00:00.5"],
      ["timetz[]", "'{10:00+02,10:00-05:30}'", ["10:00:00+02:00", "10:00:00-05:30"]],
      [
        "interval[]",
        "'{14 mons 3 days 04:05:10,1 mon -2 days -00:00:00.000001,0,100 hours}'",
        ["P1Y2M3DT4H5M10S", "P1M-2DT-0.000001S", "PT0S", "PT100H"],
      ],
      ["varbit", "'0010'", "0010"],
      ["int4range", "'[1,5]'", "[1,6)"],
      ["mood[]", `'{"so so",NULL}'`, ["so so", null]],
      ["counts", "'{1,2}'", [1, 2]],
      ["counts[]", "array['{1}'::counts, '{}'::counts]", [[1], []]],
      ["bigint[]", "'[0:1][1:1]={{1},{NULL}}'", [["1"], [null]]],
      ["text[]", `array['NULL', '', '{a,"b"}']`, ["NULL", "", '{a,"b"}']],
      ["box[]", "'{(1,1),(0,0);(2,2),(0,0)}'", ["(1,1),(0,0)", "(2,2),(0,0)"]],
      ["json", String.raw`E'{"n":\n 12345678901234567890}'`, { n: "12345678901234567890n" }],
      ["jsonb[]", `array['{"k": [1]}'::jsonb, '"a"']`, [{ k: [1] }, "a"]],
    ],
    "create type mood as enum ('so so'); create domain counts as int[];",
  );
  expect(receiver.accepted[1]).toEqual({
    id: expect.any(String),
    table: "public.typed",
    operation: "snapshot",
    key: { id: 1 },
    before: null,
    after: expect.any(Object),
    position: expect.any(String),
    committedAt: expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$/),
  });
});

test("so are MySQL's", async () => {
  await expectValues(
    [
      ["boolean", "2", 2],
      ["int unsigned", "4294967295", 4_294_967_295],
      ["bigint unsigned", "18446744073709551615", "18446744073709551615"],
      ["double", "1e-30", 1e-30],
      ["year", "2024", 2024],
      ["set('a','b')", "'a,b'", "a,b"],
      ["bit(4)", "b'0101'", "0101"],
      ["time", "'-838:59:59'", "-838:59:59"],
      ["datetime(3)", "'2024-01-31 10:00:00.5'", "2024-01-31T10:00:00.500000"],
      ["point", "point(0, 0)", Buffer.from(`000000000101${"00".repeat(19)}`, "hex").toString("base64")],
    ],
    "",
    createMysqlDatabase("mariadb"),
  );
});

test("a MySQL cascade and a partial row image give whole rows", async () => {
  const { recordsOf } = await feed(
    `create table parents (id int primary key); insert into parents values (1);
     create table children (id int primary key, parent int, note text, n int,
       foreign key (parent) references parents (id) on update cascade on delete cascade);
     insert into children values (7, 1, 'a', 0)`,
    {},
    createMysqlDatabase("mariadb"),
  );
  const child = { id: 7, parent: 2, note: "a", n: 0 };
  expect((await recordsOf("update parents set id = 2")).at(-1)).toMatchObject({ operation: "update", after: child });
  const partial = await recordsOf(
    "set binlog_row_image = minimal; update children set n = 1; set binlog_row_image = full",
  );
  expect(partial.map(({ after }) => after)).toEqual([{ ...child, n: 1 }]);
  expect((await recordsOf("delete from parents")).at(-1)).toMatchObject({ operation: "delete", key: { id: 7 } });
});

test("key changes, tables without a key, truncates and empty tables", async () => {
  const { receiver, recordsOf } = await feed(
    "create table items (id int primary key, n int); create table twins (n int)",
  );
  expect(operations(receiver.accepted)).toEqual(["copy-begin", "copy-end", "copy-begin", "copy-end"]);
  const records = await recordsOf(`insert into items values (1, 0); update items set id = 2; truncate items;
    insert into twins values (1); update twins set n = 2; delete from twins`);
  expect(gist(records)).toEqual([
    ["insert", { id: 1 }, null, { id: 1, n: 0 }],
    ["delete", { id: 1 }, { id: 1 }, null],
    ["insert", { id: 2 }, null, { id: 2, n: 0 }],
    ["truncate", null, null, null],
    ["insert", null, null, { n: 1 }],
    ["update", null, { n: 1 }, { n: 2 }],
    ["delete", null, { n: 2 }, null],
  ]);
  const positions: string[] = receiver.accepted.map(({ position }) => String(position));
  expect(positions).toEqual(positions.toSorted());
  expect(receiver.distinct()).toEqual(receiver.accepted);
});

test("a row that leaves the filter is deleted, and an edited filter or a dropped partition brings a copy", async () => {
  const mappings = (least: number) => [{ table: "public.t", where: [{ column: "n", op: "gte", value: least }] }];
  const { receiver, recordsOf, edit } = await feed(
    `create table t (id int primary key, n int) partition by list (id); create table t3 partition of t for values in (3);
     create table t0 partition of t default; insert into t select n, n from generate_series(1, 4) n`,
    { mappings: mappings(1) },
  );
  const ids = () =>
    rowsAfter(receiver.accepted, "public.t")
      .map(({ id }) => id)
      .toSorted((a, b) => Number(a) - Number(b));
  expect(gist(await recordsOf("update t set n = 0 where id = 1"))).toEqual([["delete", { id: 1 }, { id: 1 }, null]]);
  await recordsOf(() => edit({ mappings: mappings(3) }));
  expect(ids()).toEqual([3, 4]);
  await recordsOf("drop table t3");
  expect(ids()).toEqual([4]);
  // The rows of one partition are no copy of the table.
  const attached = await recordsOf(`create table t5 (id int primary key, n int); insert into t5 values (5, 5);
    alter table t attach partition t5 for values in (5)`);
  expect(operations(attached)).toEqual(["snapshot"]);
});

test("a new default or name brings a copy, and a column of NULLs does not", async () => {
  const { receiver, recordsOf } = await feed("create table t (id int primary key); insert into t values (1)");
  expect(await recordsOf("alter table t add empty int")).toEqual([]);
  await recordsOf("alter table t add n int default 5");
  expect(rowsAfter(receiver.accepted, "public.t")).toEqual([{ id: 1, empty: null, n: 5 }]);
  await recordsOf("alter table t rename to u");
  expect(rowsAfter(receiver.accepted, "public.u")).toEqual([{ id: 1, empty: null, n: 5 }]);
});

test("tables that can hold large values get FULL, also later ones, until the last plain feed is deleted", async () => {
  const { source, pipeline, recordsOf, identityOf } = await feed(`${POSTS}; create table small (id int primary key);
    create table parted (id int primary key, body text) partition by list (id); create table part partition of parted default`);
  const identities = async () => [
    await identityOf("posts"),
    await identityOf("part"),
    await identityOf("small"),
    await identityOf("later"),
  ];
  expect(await identities()).toEqual(["f", "f", "d", undefined]);
  expect(await recordsOf("update posts set n = 1")).toMatchObject([
    { operation: "update", before: { n: 0 }, after: { body: BODY } },
  ]);

  const later = await recordsOf(`alter table small add body text; create table later (id int primary key, body text);
    alter table posts replica identity default; update posts set n = 2`);
  expect(later.filter(({ table }) => table !== "public.later")).toMatchObject([
    { operation: "snapshot", after: { n: 2, body: BODY } },
  ]);
  await until("FULL", async () => (await identities()).join("") === "ffff");

  const [plain, other] = [
    await startMirror(service, source, await startReceiver(), PLAIN),
    await startMirror(service, source, await startReceiver()),
  ];
  await Promise.all([plain.settle(), other.settle()]);
  await pipeline.remove();
  expect(await identities()).toEqual(["f", "f", "f", "f"]);
  await plain.remove();
  expect(await identities()).toEqual(["d", "d", "d", "d"]);
});

test("after an edit to plain, a backlog that lacks large values is read again, and nothing is copied", async () => {
  const { receiver, recordsOf, edit } = await feed(POSTS, { destination: {} });
  const destination = { url: receiver.url, format: "plain" };
  expect(gist(await recordsOf(() => edit({ destination }, "update posts set n = 1; update posts set id = 2")))).toEqual(
    [
      ["delete", { id: 1 }, { id: 1 }, null],
      ["snapshot", { id: 2 }, null, { id: 2, n: 1, body: BODY }],
    ],
  );
});

test("where FULL would lose the key, rows are read again", async () => {
  const { recordsOf, identityOf } = await feed(`${POSTS}; alter table posts drop constraint posts_pkey;
    create unique index by_id on posts (id); alter table posts replica identity using index by_id`);
  expect(gist(await recordsOf("update posts set n = 1"))).toEqual([
    ["snapshot", { id: 1 }, null, { id: 1, n: 1, body: BODY }],
  ]);
  expect(await identityOf("posts")).toBe("i");
});

test("FULL waits for its lock under a warning, and rows are whole meanwhile", async () => {
  const { source, pipeline, recordsOf, identityOf } = await feed(POSTS);
  const reader = new pg.Client(source.url);
  await reader.connect();
  cleanUp(() => reader.end());
  await pipeline.backlog(async () => {
    await source.sql("alter table posts replica identity default");
    await reader.query("begin; lock posts in access share mode");
  });
  expect(await recordsOf("update posts set n = 1")).toMatchObject([{ after: { n: 1, body: BODY } }]);
  await pipeline.reaches({ warnings: [{ code: "source.whole-rows-waiting", table: "public.posts" }] });
  await reader.query("commit");
  await pipeline.reaches({ warnings: [] });
  expect(await identityOf("posts")).toBe("f");
});

test("each change has its generated values, as they were then", async () => {
  const { source, pipeline, recordsOf } = await feed(
    `create function shout(text) returns text immutable language sql as 'select upper($1)';
     create table lines (id int primary key, n int, note varchar(9),
       twice numeric(9, 1) generated always as (2 * n) stored, big boolean generated always as (n > 1) stored,
       loud text generated always as (shout(note)) stored);
     create table twins (n int, twice int generated always as (2 * n) stored)`,
    { mappings: [{ table: "public.lines", where: [{ column: "twice", op: "lt", value: 9000 }] }] },
  );
  const records =
    await recordsOf(String.raw`insert into lines values (1, 1, E'a\tb'); update lines set n = 2, note = null;
    update lines set n = 5000; insert into twins values (1); update twins set n = null; delete from twins`);
  expect(records.map(({ operation, before, after }) => [operation, after ?? before])).toEqual([
    ["insert", { id: 1, n: 1, note: "a\tb", twice: "2.0", big: false, loud: "A\tB" }],
    ["update", { id: 1, n: 2, note: null, twice: "4.0", big: true, loud: null }],
    ["delete", { id: 1, n: 2, note: null, twice: "4.0", big: true, loud: null }],
    ["insert", { n: 1, twice: 2 }],
    ["update", { n: null, twice: null }],
    ["delete", { n: null, twice: null }],
  ]);
  const backlog = await recordsOf(() =>
    pipeline.backlog(() =>
      source.sql(`insert into lines select n, n from generate_series(2, 4001) n;
        alter table lines rename note to remark; update lines set remark = 'x' where id = 2`),
    ),
  );
  expect(backlog.slice(0, 4001).map(({ operation, after }) => [operation, after.twice, after.loud])).toEqual([
    ...Array.from({ length: 4000 }, (_, index) => ["insert", `${2 * index + 4}.0`, null]),
    ["update", "4.0", "X"],
  ]);
});

test("a lesser role's function is not run, so its rows are read again", async () => {
  const role = await createPlainRole();
  const column = "twice int generated always as (doubled(n)) stored";
  const { receiver, recordsOf } = await feed(`create function doubled(int) returns int immutable return 2 * $1;
    alter function doubled owner to ${role};
    create table lines (n int primary key, ${column}); create table twins (n int, ${column}); insert into twins values (1), (2)`);
  await recordsOf("insert into lines values (1); delete from twins where n = 1");
  expect(["lines", "twins"].flatMap((table) => rowsAfter(receiver.accepted, `public.${table}`))).toEqual([
    { n: 1, twice: 2 },
    { n: 2, twice: 4 },
  ]);
});

test("a role that may not set FULL is refused with the statement", async () => {
  const role = await createPlainRole();
  const source = await createDatabase();
  await source.sql(`${POSTS}; grant select on posts to ${role}; create publication theirs for table posts`);
  const url = Object.assign(new URL(source.url), { username: role, password: "plain" }).href;
  const pipeline = await createMirror(service, { url }, await startReceiver(), {
    ...PLAIN,
    source: { publication: "theirs" },
  });
  cleanUp(pipeline.remove);
  const { body } = await service.request("POST", "/api/plan", pipeline.definition);
  expect(body.findings).toContainEqual(
    expect.objectContaining({
      level: "error",
      code: "source.no-replica-identity",
      fix: 'ALTER TABLE "public"."posts" REPLICA IDENTITY FULL;',
    }),
  );
});

test("a dead letter and a replay are plain too, and a rejected mark fails the pipeline", async () => {
  const { source, receiver, pipeline } = await feed(POSTS);
  receiver.answer = () => 422;
  await source.sql("update posts set n = 1");
  await pipeline.catchUp();
  receiver.answer = () => 204;
  const [{ id }] = await pipeline.items("/dead-letters");
  await pipeline.call("POST", `/dead-letters/${id}/replay`);
  expect(receiver.accepted.at(-1)).toEqual(receiver.offered.at(-2)!.events[0]);

  const replayed = await startReceiver();
  await pipeline.call("POST", "/replay", { destination: { url: replayed.url, format: "plain" } });
  expect(operations(replayed.accepted)).toEqual(["copy-begin", "snapshot", "copy-end", "update"]);
  expect(gist(replayed.accepted)).toEqual(gist(receiver.accepted));

  receiver.answer = () => 422;
  await service.request("POST", `${pipeline.path}/resync`, {});
  expect(await pipeline.failure()).toMatchObject({ code: "destination.copy-mark-rejected" });
});
