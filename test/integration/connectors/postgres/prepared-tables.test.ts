import { beforeAll, describe, expect, test } from "vitest";
import { createPlainRole, plainPair } from "../../../support/plain-role.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { startService } from "../../../support/service.ts";

const CONSTRAINTS = `select conrelid::regclass::text, conname, convalidated, obj_description(oid, 'pg_constraint')
  from pg_constraint where connamespace = 'public'::regnamespace order by 1, 2`;
const PARTITIONS = `select inhrelid::regclass::text, inhparent::regclass::text, pg_get_expr(relpartbound, 0)
  from pg_inherits join pg_class on oid = inhrelid and relkind in ('r', 'p') order by 1`;

let service;
let role: string;
beforeAll(async () => {
  role = await createPlainRole();
  service = await startService();
});

async function expectAlike({ source, destination, expectSame }, query = CONSTRAINTS) {
  const status = await expectSame();
  expect(status.deadLetters).toBe(0);
  expect(status.warnings.filter(({ code }) => code !== "destination.triggers-enforced")).toEqual([]);
  expect(await destination.sql(query)).toEqual(await source.sql(query));
}

describe("checks", () => {
  test("that are NOT VALID let the old rows in, and stay", async () => {
    const tables = `create domain code as text; create type pair as (c code);
      create table users (id int primary key, kind varchar(9), n text, c code, nested pair[]);
      create table admins () inherits (users); alter table admins add primary key (id);
      create table visits (id int primary key) partition by list (id); create table visits_1 partition of visits default;`;
    const rows = `insert into users values (1, 'odd', 'x', '', array[row('')::pair]), (2, 'a', '1', 'c', null);
      insert into admins values (3, 'odd'); insert into visits values (1), (-1);`;
    const checks = (kinds: string) => `alter table users add constraint known check (${kinds}) not valid;
      comment on constraint known on users is 'it''s new'; alter table users add check (n::int > 0) not valid;
      alter domain code add constraint filled check (value <> '') not valid; comment on constraint filled on domain code is 'too';
      alter table visits add check (id > 0) not valid; alter table visits_1 add constraint even check (id % 2 = 0) not valid;`;
    // The destination has the first check as a dump spells it.
    const dumped = "(kind)::text = ANY ((ARRAY['a'::character varying, 'b'::character varying])::text[])";
    await expectAlike(
      await plainPair(service, role, tables + rows + checks("kind in ('a', 'b')"), tables + checks(dumped)),
    );
  });

  test("that read another table are valid again after the copy, or leave a warning", async () => {
    const tables = `create table orders (id int primary key, colour int); create table colours (id int primary key);
      create function is_colour(int) returns bool language sql as 'select $1 in (select id from public.colours)';
      alter table orders add check (is_colour(colour));`;
    const rows = "insert into colours values (1), (2); insert into orders values (1, 1), (2, 2);";
    const pair = await plainPair(service, role, tables + rows, tables);
    await pair.source.sql("insert into colours values (3); insert into orders values (3, 3), (4, 3)");
    await expectAlike(pair);
    expect(await pair.destination.value("select count(*) from syncflow.lifted_checks")).toBe("0");

    const stale = await plainPair(service, role, `${tables} ${rows} delete from colours where id = 2`, tables);
    expect(await stale.expectSame()).toMatchObject({
      deadLetters: 0,
      warnings: [{ code: "destination.check-invalid" }],
    });
    await expect(stale.destination.sql("insert into orders values (9, 9)")).rejects.toThrow("violates check");
  });

  test("make dead letters if they are the destination's own, or meet a transformed value", async () => {
    const table = (limit: number) => `create table t (id int primary key, n int constraint small check (n < ${limit}));
      create table u (id int primary key, mail text check (mail like '%@%'));`;
    const { destination, pipeline } = await postgresPair(service, {
      atSource: `${table(100)} insert into t values (1, 1), (2, 50); insert into u values (1, 'a@b')`,
      atDestination: table(10),
      definition: { mappings: [{ table: "public.u", columns: { mail: { transforms: [{ type: "mask" }] } } }] },
    });
    expect(await pipeline.catchUp()).toMatchObject({ deadLetters: 2 });
    expect(await destination.sql("select id from t union all select id from u")).toEqual([{ id: 1 }]);
  });
});

test("foreign keys of partitions, to partitions and NOT VALID ones reject nothing, and keep their comments", async () => {
  const tables = `create table payments (id int primary key, rental int) partition by range (id);
    create table payments_0 partition of payments for values from (0) to (1000);
    create table refunds (id int primary key, payment int); create table rentals (id int primary key);`;
  const keys = `alter table payments_0 add constraint rented foreign key (rental) references rentals;
    comment on constraint rented on payments_0 is e'two\\n-- "lines"';
    alter table refunds add foreign key (payment) references payments_0 not valid;`;
  const rows = `insert into rentals select generate_series(1, 5); insert into payments select id, id from rentals;
    insert into refunds values (1, 1), (2, 77);`;
  const pair = await plainPair(service, role, tables + rows + keys, tables + keys);
  await expectAlike(pair);
  await pair.source.sql(`with late as (insert into rentals values (6)) insert into payments values (6, 6);
    delete from payments where id = 5; delete from rentals where id = 5; update refunds set id = 3 where id = 2`);
  await expectAlike(pair);
});

describe.for(["primary key", "not null"])("partitions, with an id that is %s,", (key) => {
  const TABLES = `create table visits (id int ${key}) partition by range (id);
    create table visits_0 partition of visits for values from (0) to (100);
    create table visits_1 partition of visits for values from (100) to (200) partition by range (id);
    create table visits_1a partition of visits_1 for values from (100) to (150);
    create table early (id int ${key}); create table later (id int ${key});`;
  const start = () =>
    postgresPair(service, {
      atSource: `${TABLES} insert into visits values (1), (2), (101); insert into early values (-1), (-2); insert into later values (501)`,
      atDestination: TABLES,
    });

  test("are detached with the source's, or by their owner", async () => {
    const pair = await start();
    await pair.source.sql("alter table visits detach partition visits_0; delete from visits_0 where id = 1");
    await expectAlike(pair, PARTITIONS);
    for (const end of [pair.destination, pair.source]) await end.sql("alter table visits detach partition visits_1");
    await pair.source.sql("insert into visits_0 values (3); insert into visits_1 values (102)");
    await expectAlike(pair, PARTITIONS);
  });

  test("are detached while the pipeline is stopped", async () => {
    const pair = await start();
    await pair.pipeline.command("stop");
    await pair.source.sql("alter table visits detach partition visits_0; delete from visits_0 where id = 1");
    await pair.pipeline.command("start");
    await expectAlike(pair, PARTITIONS);
  });

  test("are added and attached with the source's, or by their owner", async () => {
    const pair = await start();
    for (const end of [pair.destination, pair.source])
      await end.sql("alter table visits attach partition later for values from (500) to (600)");
    await expectAlike(pair, PARTITIONS);
    await pair.source.sql(`create table visits_1b partition of visits_1 for values from (150) to (200);
      create table visits_2 partition of visits for values from (200) to (300) partition by hash (id);
      create table visits_2a partition of visits_2 for values with (modulus 1, remainder 0);
      alter table visits attach partition early for values from (-100) to (0);
      insert into visits values (151), (201); delete from visits where id = -1`);
    await expectAlike(pair, PARTITIONS);
  });
});
