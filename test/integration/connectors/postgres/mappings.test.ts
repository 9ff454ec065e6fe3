import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import pg from "pg";
import { beforeAll, describe, expect, test } from "vitest";
import { startMirror } from "../../../support/mirror.ts";
import { startNats } from "../../../support/nats.ts";
import { createDatabase, type TestDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { runScript } from "../../../support/sql-cases.ts";

const DOCS = `
  create table docs (id int primary key, state text, body text, title text);
  alter table docs alter body set storage external;
  insert into docs select n, case when n % 2 = 1 then 'open' else 'shut' end, repeat(n::text, 9000), 't' from generate_series(1, 4) n;
`;
const USERS = `
  create table users (id int primary key, note text, password text);
  insert into users values (1, 'n', 'hunter2');
`;
const HIDES_PASSWORD = { table: "public.users", columns: { password: { drop: true } } };

let service: Awaited<ReturnType<typeof startService>>;
let brokerFolder: string;
beforeAll(async () => {
  const nats = await startNats();
  brokerFolder = nats.dataFolder;
  service = await startService({ SYNCFLOW_NATS_URL: nats.url });
});

const lines = async (database: TestDatabase, query: string) =>
  (await database.sql(query)).map((row) => Object.values(row).join("|"));

async function mapped(setup: string, ...mappings: object[]) {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await runScript(source, setup);
  const pipeline = await startMirror(service, source, destination, { mappings });
  await pipeline.settle();
  return {
    source,
    destination,
    pipeline,
    apply: async (script: string) => {
      await pipeline.backlog(() => runScript(source, script));
      await pipeline.settle();
    },
    edit: async (...edited: object[]) => {
      await pipeline.backlog(() => pipeline.call("PUT", "", { ...pipeline.definition, mappings: edited }));
      await pipeline.settle();
    },
    expectEqual: async (wanted: string, found: string) => {
      expect(await lines(destination, `${found} order by 1`)).toEqual(await lines(source, `${wanted} order by 1`));
      expect(await pipeline.items("/dead-letters")).toEqual([]);
      expect(await pipeline.interruptions()).toEqual([]);
    },
  };
}

describe.for(["default", "full"])("with replica identity %s", (identity) => {
  const setup = `${DOCS} alter table docs replica identity ${identity}`;
  const MOVES = `
    update docs set state = 'open' where id = 2;
    update docs set id = 20 where id = 2;
    update docs set id = 21, title = 'moved twice' where id = 20;
    update docs set state = 'shut' where id = 1;
    update docs set id = 30 where id = 3;
    update docs set title = 'still out' where id = 4;
    update docs set state = 'shut' where id = 30;
    update docs set state = 'open' where id = 30;
  `;

  test.for([
    ["a plain column", { column: "state", op: "eq", value: "open" }, "state = 'open'"],
    ["the key", { column: "id", op: "gte", value: 3 }, "id >= 3"],
    ["a large value", { column: "body", op: "ne", value: "4".repeat(9000) }, "id <> 4"],
  ] as const)("rows enter and leave a filter on %s, with their large values", async ([, condition, where]) => {
    const { apply, expectEqual } = await mapped(setup, { table: "public.docs", where: [condition] });
    await apply(MOVES);
    await expectEqual(
      `select id, state, md5(body), title from docs where ${where}`,
      "select id, state, md5(body), title from docs",
    );
  });

  test("a concat reads a large value that an update left out", async () => {
    const columns = { title: { transforms: [{ type: "concat", columns: ["body"] }] } };
    const { apply, expectEqual } = await mapped(setup, { table: "public.docs", columns });
    await apply(MOVES);
    await expectEqual("select id, md5(title || body) from docs", "select id, md5(title) from docs");
  });
});

test("a filter takes an enum label that is newer than the copy", async () => {
  const { apply, expectEqual } = await mapped(
    "create type size as enum ('s', 'l'); create table t (id int primary key, size size); insert into t values (1, 'l')",
    { table: "public.t", where: [{ column: "size", op: "gt", value: "s" }] },
  );
  await apply(`alter type size add value 'm' before 'l';
    alter type size add value 'xs' before 's';
    insert into t values (2, 'm'), (3, 'xs');
    update t set size = 'xs' where id = 1`);
  await expectEqual("select * from t where size > 's'", "select * from t");
});

test("soft-delete marks rows, and neither a truncate nor a resync erases them", async () => {
  const { apply, destination, pipeline } = await mapped(DOCS, { table: "public.docs", mode: "soft-delete" });
  const state = () => lines(destination, "select id, left(body, 1), _deleted_at is null as live from docs order by id");
  await apply(`delete from docs where id in (1, 2);
    insert into docs values (2, 'open', 'back');
    update docs set id = 30 where id = 3`);
  expect(await state()).toEqual(["1|1|false", "2|b|true", "3|3|false", "4|4|true", "30|3|true"]);
  await apply("truncate docs; insert into docs values (4, 'open', 'new')");
  await destination.sql("insert into docs values (5, 'open', 'stray')");
  await pipeline.call("POST", "/resync", {}, 202);
  await pipeline.settle();
  expect(await state()).toEqual(["1|1|false", "2|b|false", "3|3|false", "4|n|true", "5|s|false", "30|3|false"]);
});

test.for([[[]], [["delete"]]])("append keeps a whole row for each change, ignoring %j", async ([ignore]) => {
  const { apply, destination } = await mapped(`${DOCS} delete from docs where id > 2`, {
    table: "public.docs",
    mode: "append",
    ...(ignore!.length > 0 && { ignore }),
  });
  await apply(`update docs set title = 'u' where id = 1;
    update docs set id = 10 where id = 1;
    delete from docs where id = 2;
    alter table docs add n int;
    insert into docs (id, n) values (5, 5);
    truncate docs`);
  const history = `select _op, id, length(body), title, n from docs order by _position collate "C", _op`;
  expect(await lines(destination, history)).toEqual([
    "snapshot|1|9000|t|",
    "snapshot|2|9000|t|",
    "update|1|9000|u|",
    "delete|1|||",
    "update|10|9000|u|",
    ...(ignore!.length > 0 ? [] : ["delete|2|||"]),
    "insert|5|||5",
    "truncate||||",
  ]);
});

test("ignored deletes and truncates leave rows, whose keys can be used again", async () => {
  const { apply, destination } = await mapped(DOCS, { table: "public.docs", ignore: ["delete", "truncate"] });
  await apply(`delete from docs where id < 3;
    update docs set id = 1 where id = 3;
    truncate docs;
    insert into docs values (4, 'open', 'new')`);
  expect(await lines(destination, "select id, left(body, 1) from docs order by id")).toEqual(["1|3", "2|2", "4|n"]);
});

test("an edited mapping takes effect on the rows that are there", async () => {
  const { edit, destination } = await mapped(`${USERS} insert into users values (2, 'm', 'x')`);
  const rows = (table = "users") => destination.sql(`select * from ${table} order by 1`);
  const columns = { password: { transforms: [{ type: "mask" }] }, note: { to: "remark" } };
  await edit({ table: "public.users", where: [{ column: "id", op: "eq", value: 1 }], columns });
  expect(await rows()).toEqual([{ id: 1, remark: "n", password: "*******" }]);
  await edit({ ...HIDES_PASSWORD, mode: "soft-delete" });
  expect(await lines(destination, "select id, note, password from users order by 1")).toEqual(["1|n|", "2|m|"]);
  await edit({ table: "public.users", to: "crm.people", columns: { id: {} }, unlisted: "drop" });
  expect(await rows("crm.people")).toEqual([{ id: 1 }, { id: 2 }]);
});

test.for([
  ["a column is renamed", "alter table users rename password to secret", "missing-column"],
  [
    "another takes its name",
    "alter table users rename password to secret; alter table users add password text",
    "renamed",
  ],
  [
    "two trade names",
    "alter table users rename password to x; alter table users rename note to password; alter table users rename x to note",
    "renamed",
  ],
  [
    "the log shows no difference",
    "alter table users drop note; alter table users rename password to note; alter table users add password text",
    "renamed",
  ],
  ["the table is renamed", "alter table users rename to u", "renamed"],
])("a mapping fails closed when %s", async ([, change, code]) => {
  const { source, destination, pipeline } = await mapped(USERS, HIDES_PASSWORD);
  await source.sql(`${change}; update ${change!.endsWith("to u") ? "u" : "users"} set id = 2`);
  expect((await pipeline.suspension()).message).toContain(`pipeline.mapping-${code}`);
  expect(JSON.stringify(await destination.sql("select * from users"))).not.toContain("hunter2");
});

test("a column that has its name back lets the pipeline go on", async () => {
  const { source, destination, pipeline } = await mapped(USERS, HIDES_PASSWORD);
  await source.sql("alter table users rename password to secret; update users set id = 2");
  await pipeline.suspension();
  await source.sql("alter table users rename secret to password");
  await pipeline.settle();
  expect(await destination.sql("select * from users")).toEqual([{ id: 2, note: "n" }]);
});

test("a detached partition does not arrive unmasked, and an unlisted column can be refused", async () => {
  const { source, destination, pipeline, edit } = await mapped(
    `create table users (id int primary key, password text) partition by list (id);
     create table old_users partition of users default;
     insert into users values (1, 'hunter2')`,
    HIDES_PASSWORD,
  );
  await source.sql("alter table users detach partition old_users");
  expect((await pipeline.suspension()).message).toContain("pipeline.mapping-detached");
  const columns = { id: {}, password: { drop: true } };
  await edit(HIDES_PASSWORD, { table: "public.old_users", columns, unlisted: "fail" });
  expect(await destination.sql("select * from old_users")).toEqual([{ id: 1 }]);
  await source.sql("alter table old_users add pin text; update old_users set pin = '1234'");
  expect((await pipeline.suspension()).message).toContain("pipeline.mapping-unlisted-column");
});

test("what a mapping hides is nowhere: not in the broker, the log, the control database or the destination", async () => {
  const hash = { transforms: [{ type: "hash", key: "SECRET-key" }] };
  const { apply, destination } = await mapped(
    `create table people (email text primary key, state text, body text, visible text);
     alter table people alter body set storage external, add pin text default 'SECRET-pin', add card text default 'SECRET-card';
     insert into people values ('SECRET-a', 'shut', repeat('SECRET-body', 999), 'VISIBLE'), ('SECRET-b', 'open', '', 'VISIBLE')`,
    {
      table: "public.people",
      where: [{ column: "state", op: "eq", value: "open" }],
      columns: { email: hash, state: {}, visible: {}, body: hash, card: { transforms: [{ type: "mask" }] } },
      unlisted: "drop",
    },
  );
  await apply(`update people set state = 'open';
    alter table people add later text default 'SECRET-later';
    update people set email = 'SECRET-c' where email = 'SECRET-a';
    insert into people values ('SECRET-d', 'shut', '', 'SECRET-filtered');
    delete from people where email = 'SECRET-b'`);
  expect(await lines(destination, "select card, visible from people")).toEqual(["***********|VISIBLE"]);

  const files = (await readdir(brokerFolder, { recursive: true })).filter((file) => file.endsWith(".blk"));
  const stored = await Promise.all(files.map((file) => readFile(join(brokerFolder, file), "latin1").catch(() => "")));
  const everything = [
    ...stored,
    ...service.logged,
    await dump(destination.url),
    await dump(service.env.SYNCFLOW_DATABASE_URL!),
  ].join();
  expect(stored.join()).toContain("VISIBLE");
  expect(everything.match(/SECRET-\w+/g)).toBeNull();
});

/** Every row of every table, SyncFlow's own too. */
async function dump(url: string) {
  const client = new pg.Client(url);
  await client.connect();
  await client.query("set bytea_output = escape");
  const { rows } = await client
    .query(`select query_to_xml(format('select t::text from %I.%I t', schemaname, tablename), false, false, '')
      from pg_tables where schemaname !~ '^(pg_|information_schema)'`)
    .finally(() => client.end());
  return JSON.stringify(rows);
}
