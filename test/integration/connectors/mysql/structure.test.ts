import { beforeAll, expect, test } from "vitest";
import type { ApiClient } from "../../../support/api-client.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { createManagedDatabase } from "../../../support/least-privilege.ts";
import { createMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase, type Flavor, FLAVORS } from "../../../support/mysql.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { expectVerified } from "./source-rig.ts";

let service: ApiClient;
beforeAll(async () => void (service = await startService()));

interface Options {
  flavor?: Flavor;
  superuser?: boolean;
  start?: boolean;
  more?: (database: string) => Record<string, object>;
}

/** By default, into a database whose owner has no special rights. */
async function move(setup: string, { flavor = "mariadb", superuser, start = true, more }: Options = {}) {
  const source = await createMysqlDatabase(flavor);
  const destination = await (superuser ? createDatabase() : createManagedDatabase());
  await source.sql(setup);
  const given = more?.(source.name) ?? {};
  const pipeline = await createMirror(service, source, destination, {
    ...given,
    destination: { structure: "full", names: "snake", ...given.destination },
  });
  cleanUp(pipeline.remove);
  if (start) await pipeline.command("start").then(pipeline.settle);
  return {
    source,
    destination,
    pipeline,
    change: (sql: string) => source.sql(sql).then(pipeline.settle),
    refuses: (sql: string) =>
      expect(destination.sql(sql), sql).rejects.toMatchObject({ code: expect.stringMatching(/^23/) }),
    /** Asserts that all else is level. */
    notCarried: async () => {
      const { items } = await pipeline.call("GET", "/structure");
      expect(items.filter(({ state }) => state !== "not-carried")).toEqual([]);
      return items.map(({ kind, name }) => `${kind} ${name.slice(name.indexOf(".") + 1)}`).toSorted();
    },
    indexes: async () =>
      (
        await destination.sql(
          "select indexdef from pg_indexes where schemaname = 'public' and indexname !~ '_pkey$' order by indexname",
        )
      ).map(({ indexdef }) => indexdef.replace(/CREATE |INDEX |ON public\.|USING btree /g, "")),
  };
}

const SHOP = `
  create table Users (
    UserId bigint unsigned auto_increment primary key, Email varchar(30) not null comment 'it''s theirs', Bio text,
    Tier enum('free', 'paid') not null, Tags set('a', 'b') default 'a,b', Age tinyint unsigned check (Age <> 13),
    Flags bit(3) default 5, Mood varchar(4) default '😀?', Raw varbinary(2) default x'ff00', Since timestamp null default '2020-01-01 00:00:00',
    Token char(36) default (uuid()), Doc json default (json_object()),
    Seen datetime(3) not null default current_timestamp(3) on update current_timestamp(3),
    unique key by_name (Email), key by_bio (Bio(10)), fulltext key words (Bio)) comment 'People';
  create table Orders (
    OrderId int auto_increment primary key, UserId bigint unsigned, Code varchar(20), Price decimal(6, 2) not null default 1.5,
    Twice decimal(7, 2) as (Price * 2) stored, key by_name (UserId, Price desc) comment 'fast', unique key by_code (Code(3)),
    constraint owner foreign key (UserId) references Users (UserId) on delete cascade on update cascade,
    constraint odd check (soundex(Code) <> 'X')) auto_increment = 50;
  create view Rich as select UserId from Orders;
  create trigger Tidy before insert on Orders for each row set new.Code = trim(new.Code);
  create procedure Noop() select 1;
  insert into Users (Email) values ('Ann@Example.org'), ('bo@example.org');
  insert into Orders (UserId, Code) values (1, 'abc1'), (2, 'xyz1')`;

test.for(FLAVORS)("an application can use what comes from %s", async (flavor) => {
  const { destination, pipeline, change, refuses, notCarried, indexes } = await move(SHOP, { flavor });
  await change(`update Users set Bio = 'new', Seen = Seen where UserId = 1;
    insert into Orders (OrderId) values (90); delete from Orders where OrderId = 90`);
  await expectVerified(pipeline);
  expect(await notCarried()).toEqual([
    'check "Orders".odd',
    'fulltext index "Users".words',
    'procedure "Noop"',
    'trigger "Tidy"',
    'view "Rich"',
  ]);
  expect((await pipeline.call("GET", "/structure")).script).toMatch(/^-- CREATE .*trigger `?Tidy`? before insert/im);
  expect(await indexes()).toEqual([
    "by_bio users USING hash (bio)",
    "UNIQUE by_code orders (lower(substr((code)::text, 1, 3)))",
    "UNIQUE by_code_lookup orders (code)",
    "orders_by_name orders (user_id, price DESC)",
    "UNIQUE users_by_name users (email)",
  ]);
  await pipeline.call("POST", "/cutover");

  expect(
    await destination.sql(`insert into users (email) values ('cy@example.org')
      returning user_id::int, tier, tags, flags, mood, raw::text, since = '2020-01-01Z' as since, length(token), doc, seen is not null as seen`),
  ).toEqual([
    {
      user_id: 3,
      tier: "free",
      tags: "a,b",
      flags: "101",
      mood: "😀?",
      raw: "\\xff00",
      since: true,
      length: 36,
      doc: {},
      seen: true,
    },
  ]);
  expect(await destination.sql("insert into orders default values returning order_id, twice::text")).toEqual([
    { order_id: 91, twice: "3.00" },
  ]);
  expect(
    await destination.value("select email::text from users where email = 'ANN@example.org' and email like 'ann%'"),
  ).toBe("Ann@Example.org");
  expect(
    await destination.value("select obj_description('users'::regclass) || col_description('users'::regclass, 2)"),
  ).toBe("Peopleit's theirs");
  for (const set of [
    "email = 'BO@example.org'",
    "email = null",
    "email = repeat('x', 31)",
    "tier = 'gold'",
    "tags = 'a,c'",
    "age = 256",
    "age = 13",
  ])
    await refuses(`update users set ${set} where user_id = 1`);
  await refuses("insert into orders (user_id) values (9)");
  await refuses("insert into orders (code) values ('ABC2')");

  await destination.sql("update users set seen = '2001-01-01'");
  const year = (set: string) =>
    destination.value(`update users set ${set} where user_id = 1 returning extract(year from seen)::int`);
  expect(await year("email = email")).toBe(2001);
  expect(await year("email = upper(email)")).toBeGreaterThan(2001);
  await destination.sql("delete from users where user_id = 1");
  expect(await destination.value("select count(*)::int from orders")).toBe(2);
});

const EXPRESSIONS = {
  "varchar(99)": [
    "concat(s, ' é', i, n, d)",
    "concat_ws('-', s, i)",
    "trim(upper(substring(s, 2, 2)))",
    "replace(left(s, 3), 'a', 'b')",
    "case s when 'abc' then 'same' when 'x' then null else reverse(s) end",
    "json_unquote(json_extract(j, '$.a.b'))",
    "nullif(s, 'ABC')",
  ],
  "decimal(20, 3)": [
    "i * i + n",
    "n / nullif(i, 0)",
    "-i div 2 + i % 3",
    "round(n, 1) + floor(n)",
    "greatest(i, n)",
    "abs(ifnull(i, -1))",
  ],
  int: [
    "s in ('abc', 'é') xor i between 1 and 9",
    "s like 'A%' and not s regexp '^[a-c]+\\\\.?$'",
    "i <=> null or (n > 0) is true",
    "length(s) + char_length(s)",
    "datediff(d, '2020-01-01') + year(d)",
    "if(d < '2021-01-01', n, 0)",
  ],
  date: ["d + interval 1 month"],
};

test.for(FLAVORS)("each translated expression gives the value that %s gives", async (flavor) => {
  const columns = Object.entries(EXPRESSIONS).flatMap(([type, list]) => list.map((each) => `${type} as (${each})`));
  const { destination, pipeline, notCarried } = await move(
    `create table t (id int primary key, s varchar(9), i int, n decimal(5, 2), d date, j json,
       ${columns.map((each, place) => `g${place} ${each} stored`).join()},
       unknown varchar(9) as (soundex(s)), accents int as (s = 'e'));
     insert into t (id, s, i, n, d, j) values (1, 'ABC', 7, 2.55, '2020-01-31', '{"a": {"b": "x"}}'), (2, 'abc ', -70000, -0.5, '2024-02-29', '{"a": {"b": null}}'),
       (3, 'é', 0, 0, '2021-01-01', '{"a": 1}'), (4, null, null, null, null, null)`,
    { flavor, superuser: true },
  );
  expect(await notCarried()).toEqual(["generated column t.accents", "generated column t.unknown"]);
  await destination.sql("update t set id = id");
  await expectVerified(pipeline);
});

test("no row that MySQL holds is rejected, and the rules return once the rows are mended", async () => {
  const { destination, pipeline, change, refuses, notCarried } =
    await move(`set sql_mode = '', foreign_key_checks = 0, check_constraint_checks = 0;
    create table names (name varchar(9) primary key, alias varchar(9) unique) collate utf8mb3_general_ci;
    create table kids (id int primary key, name varchar(20), born date not null, died date not null default '0000-00-00',
      size int check (size > 0), kind enum('a'), note varchar(3000) collate latin1_bin, key (note),
      constraint family foreign key (name) references names (name)) collate utf8mb3_general_ci;
    insert into names values ('k', 'k'); insert into kids (id, name, born, died) values (1, 'K', '2020-01-01', '2021-01-01')`);
  expect(await notCarried()).toEqual(["default kids.died"]);

  // The Kelvin sign is another letter to this collation, and a k to Postgres.
  await change(`insert into names values ('\u212a', '\u212a'); update kids set name = 'k';
    insert into kids (id, name, born, size, kind, note) select 2, 'orphan', '0000-00-00', -1, 'invalid', group_concat(to_base64(unhex(md5(seq))) separator '') from seq_1_to_124`);
  await expectVerified(pipeline);
  const isKelvinK = await destination.value("select lower('\u212a') = 'k'");
  expect(await notCarried()).toEqual(
    [
      "check kids.kind",
      "check kids.size_check",
      "default kids.died",
      "foreign key kids.family",
      "index kids.note",
      "not null kids.born",
      "not null kids.died",
      ...(isKelvinK ? ["column type names.name", "index names.alias"] : []),
    ].toSorted(),
  );
  await refuses("insert into kids (id, name) values (3, 'other')");

  await change(
    "delete from kids where id = 2; delete from names where name = '\u212a'; alter table kids comment 'mended'",
  );
  expect(await notCarried()).toEqual(["default kids.died"]);
});

test("a zero date as the default becomes the earliest date, or NULL where a row holds one", async () => {
  const zero = "not null default '0000-00-00'";
  const { source, destination, pipeline, change, refuses, notCarried } = await move(`set sql_mode = '';
    create table t (id int primary key, d date ${zero}, at datetime ${zero}, ts timestamp ${zero}, held date ${zero}, later date ${zero});
    insert into t values (1, '2020-01-01', now(), now(), default, '2020-01-01')`);
  await change("update t set later = default");
  const defaults = ["at", "d", "held", "later", "ts"].map((name) => `default t.${name}`);
  expect(await notCarried()).toEqual([...defaults, "not null t.held", "not null t.later"]);
  await refuses("insert into t (id, d) values (2, null)");

  await source.sql("alter table t modify held date, modify later date");
  const { reverse } = await pipeline.call("POST", "/cutover?reverse=true");
  cleanUp(() => service.request("DELETE", `/api/pipelines/${reverse}?force=true`));
  await destination.sql("insert into t (id) values (2)");
  expect(await service.pipeline(reverse).catchUp()).toMatchObject({ deadLetters: 0 });
  expect(await source.value("select concat_ws('|', d, at, unix_timestamp(ts), held, later) from t where id = 2")).toBe(
    "0001-01-01|0001-01-01 00:00:00|1",
  );
});

test("a NOT NULL that zero dates have cost is listed with its mend, and inserts work before and after that", async () => {
  const { destination, pipeline, refuses } = await move(`set sql_mode = '';
    create table t (id int primary key, held datetime not null default 0, bare date not null, partly date not null default '2020-00-00');
    insert into t values (1, 0, 0, '2020-01-01')`);
  const items = (await pipeline.items("/structure")).filter(({ kind }) => kind === "not null");
  expect(items).toHaveLength(2);
  const { warnings } = await pipeline.call("POST", "/cutover");
  const { message, fix } = warnings.find((warning) => warning.message.includes("allow NULL"));
  for (const { name, sql } of items) {
    expect(message).toContain(name);
    expect(fix).toContain(sql.split("\n").at(-1));
  }
  await destination.sql("insert into t (id, bare) values (2, '2021-01-01')");
  await destination.sql(fix.slice(fix.indexOf("\n")));
  await destination.sql("insert into t (id, bare) values (3, '2021-01-01')");
  await refuses("update t set held = null");
  await refuses("update t set bare = null");
});

test("a cutover finds an orphan that a replica's write has let in", async () => {
  const { destination, pipeline, change, notCarried } = await move(
    `create table a (id int primary key);
     create table b (id int primary key, x int, y int, constraint broken foreign key (x) references a (id), constraint whole foreign key (y) references a (id))`,
    { superuser: true },
  );
  await change("set foreign_key_checks = 0; insert into b values (1, 7, null)");
  await pipeline.call("POST", "/cutover");
  expect(await notCarried()).toEqual(["foreign key b.broken"]);
  expect(
    await destination.sql(
      "select conname, convalidated from pg_constraint where contype = 'f' and conrelid = 'b'::regclass order by 1",
    ),
  ).toEqual([
    { conname: "broken", convalidated: false },
    { conname: "whole", convalidated: true },
  ]);
});

test("Postgres's cascades do not act on streamed rows", async () => {
  const { pipeline, destination, change } =
    await move(`create table a (id int primary key); insert into a values (1), (2), (3), (4);
    create table b (id int primary key, a int, foreign key (a) references a (id) on delete cascade on update cascade);
    create table c (a int, foreign key (a) references a (id) on delete set null on update set null);
    insert into b select id, id from a; insert into c select id from a`);
  await change(`delete from a where id = 1; update a set id = 20 where id = 2; insert into a values (5); insert into b values (5, 5);
    set foreign_key_checks = 0; delete from a where id = 3; truncate a`);
  await expectVerified(pipeline);
  await pipeline.remove();
  expect(await destination.sql("select tgname from pg_trigger where not tgisinternal")).toEqual([]);
});

test("the structure follows the source's changes, and leaves the owner's own additions", async () => {
  const { destination, pipeline, change, refuses, notCarried, indexes } = await move(`
    create table p (id int auto_increment primary key, code varchar(5) not null, kind enum('a') default 'a', n varchar(5) default '1', unique key k (code));
    create table c (id int primary key, p int, q int default 1, key k (q), constraint up foreign key (p) references p (id), constraint small check (q < 9));
    insert into p (code) values ('x'); insert into c values (1, 1, 1)`);
  await destination.sql("create index mine on c (p, q)");
  const index = await destination.value("select 'c_k'::regclass::oid");
  await change(`alter table p drop key k, modify code varchar(9), modify kind enum('a', 'b'), modify n int unsigned not null default 2;
    alter table c drop foreign key up, drop constraint small; alter table c drop key up, rename column q to r; alter table c alter r drop default;
    alter table p modify id bigint unsigned auto_increment; rename table c to d;
    insert into p (code, kind) values ('X', 'b'), (null, 'b'), ('123456789', 'a'); insert into d values (2, 77, 99);
    create table e (id int primary key, p bigint unsigned not null, foreign key (p) references p (id))`);
  await expectVerified(pipeline);
  expect(await notCarried()).toEqual([]);
  expect(await indexes()).toEqual(["e_p e (p)", "k d (r)", "mine d (p, r)"]);
  expect(await destination.value("select 'k'::regclass::oid")).toBe(index);
  expect(await destination.sql("insert into d (id) values (3) returning r")).toEqual([{ r: null }]);
  expect(await destination.sql("insert into p default values returning id::int, n::int, kind")).toEqual([
    { id: 5, n: 2, kind: null },
  ]);
  await refuses("insert into e values (1, 99)");
});

test("without citext, unique keys still ignore case, however long they are", async () => {
  const { destination, pipeline, refuses, notCarried } = await move(
    `create table t (code varchar(5) primary key, body text unique); insert into t values ('a', repeat('b', 9000))`,
    { start: false },
  );
  await destination.sql(`create schema syncflow; reset role;
    revoke create on database ${destination.name} from owner_${destination.name}`);
  await pipeline.command("start").then(pipeline.settle);
  expect(await notCarried()).toEqual(["column type t.body", "column type t.code"]);
  await refuses("insert into t values ('A', 'other')");
  await refuses("insert into t values ('c', repeat('B', 9000))");
});

test("tables that swap their names, or get another key, keep their rules", async () => {
  const columns = `id bigint unsigned auto_increment primary key, n int not null, at timestamp default now() on update now(), key by_n (n)`;
  const { pipeline, change, refuses, notCarried } = await move(`create table a (${columns}, check (n < 5));
    create table b (${columns}); create table c (id int primary key, a bigint unsigned, k int not null, foreign key (a) references a (id));
    insert into a (n) values (1); insert into b (id, n) values (7, 7); insert into c values (1, 1, 1)`);
  await change(`rename table a to a_old, b to a; insert into a (n) values (9);
    alter table c drop primary key, modify id int null, add primary key (k); insert into c values (null, 1, 2)`);
  await expectVerified(pipeline);
  expect(await notCarried()).toEqual([]);
  await refuses("update a_old set n = 5");
  await refuses("update c set a = 7");
});

test("a frozen cutover lists none of its own triggers, and the way back takes the application's rows", async () => {
  const { source, destination, pipeline, notCarried } = await move(
    "create table Users (UserId int unsigned auto_increment primary key, Email varchar(30) not null unique, At timestamp default now() on update now())",
  );
  const { reverse } = await pipeline.call("POST", "/cutover?freeze=true&reverse=true");
  cleanUp(() => service.request("DELETE", `/api/pipelines/${reverse}?force=true`));
  expect(await notCarried()).toEqual([]);
  await destination.sql("insert into users (email) values ('Ann@example.org')");
  await service.pipeline(reverse).catchUp();
  expect(await source.sql("select UserId, Email from Users")).toEqual([{ UserId: 1, Email: "Ann@example.org" }]);
});

test("a table that waits stops no other, and values that two rows swap leave a unique index in place", async () => {
  const { source, destination, pipeline, change, notCarried } = await move(`create table a (DueOn int primary key);
    create table b (id varchar(5) primary key, n int unique, a int, foreign key (a) references a (DueOn));
    insert into a values (1); insert into b values ('x', 1, 1), ('y', 2, 1)`);
  const index = await destination.value("select 'n'::regclass::oid");
  await change(`begin; update b set n = 0 where id = 'x'; update b set n = 1 where id = 'y';
    update b set n = 2, id = 'X' where id = 'x'; commit; set foreign_key_checks = 0; truncate a; insert into a values (1)`);
  await source.sql("alter table a add due_on int");
  await pipeline.suspension();
  await change("alter table a drop due_on");
  await expectVerified(pipeline);
  expect(await notCarried()).toEqual([]);
  expect(await destination.value("select 'n'::regclass::oid")).toBe(index);
});

test("the script makes the same structure before the first start", async () => {
  const { destination, pipeline, notCarried } = await move(SHOP, { start: false });
  const { ok, script } = await pipeline.call("GET", "/structure");
  expect(ok).toBe(false);
  await destination.sql(script);
  expect(await notCarried()).toHaveLength(5);
  await pipeline.command("start").then(pipeline.settle);
  await expectVerified(pipeline);
  expect(await notCarried()).toHaveLength(5);
});

test("`indexes` builds plain indexes, none on a hidden column, and nothing else", async () => {
  const { destination, indexes, notCarried } = await move(SHOP, {
    more: (name) => ({
      destination: { structure: "indexes" },
      mappings: [{ table: `${name}."Users"`, columns: { Bio: { transforms: [{ type: "mask" }] } } }],
    }),
  });
  expect(await indexes()).toEqual([
    "by_code orders (code)",
    "orders_by_name orders (user_id, price DESC)",
    "users_by_name users (email)",
  ]);
  expect(await notCarried()).toEqual(['fulltext index "Users".words', 'index "Users".by_bio']);
  expect(
    await destination.sql(
      "select from pg_constraint where contype in ('c', 'f') and connamespace = 'public'::regnamespace",
    ),
  ).toEqual([]);
});

test("a user who cannot see triggers, events or routines is told so, and functional indexes are carried", async () => {
  const { source, pipeline, indexes, refuses } = await move(
    `create table t (id int primary key, s varchar(9), unique key folded ((lower(s))), key next ((id + 1) desc)); insert into t values (1, 'a');
     create trigger unseen before insert on t for each row set new.id = new.id; create view v as select id from t`,
    { flavor: "mysql", start: false },
  );
  await source.sql(`create user ${source.name} identified by 'reader'; grant select on ${source.name}.* to ${source.name};
    grant replication slave, replication client, reload, process on *.* to ${source.name}`);
  const url = Object.assign(new URL(source.url), { username: source.name, password: "reader" }).href;
  await pipeline.call("PUT", "", { ...pipeline.definition, source: { url } });
  await pipeline.command("start").then(pipeline.settle);
  const { items } = await pipeline.call("GET", "/structure");
  expect(items.map(({ kind, sql }) => [kind, /GRANT \w+|SHOW CREATE VIEW/.exec(sql)?.[0]])).toEqual([
    ["view", "SHOW CREATE VIEW"],
    ["trigger", "GRANT TRIGGER"],
    ["event", "GRANT EVENT"],
    ["routine", "GRANT EXECUTE"],
  ]);
  expect(await indexes()).toContain("next t ((((id)::bigint + 1)) DESC)");
  await refuses("insert into t values (2, 'A')");
});
