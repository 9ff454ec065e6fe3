import { beforeAll, expect, test } from "vitest";
import { Connection as MysqlConnection } from "../../../../src/connectors/mysql/connection.ts";
import { Connection } from "../../../../src/connectors/postgres/connection.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

let service;
beforeAll(async () => void (service = await startService()));

async function readerOf(engine, { url }, table) {
  const reader = await engine.open({ url, side: "destination", name: "analyst" });
  cleanUp(reader.close);
  await reader.script(`begin; select * from ${table}`);
  return reader;
}

test.for(["postgres", "mariadb"])(
  "in %s, a schema change lets new readers pass a long one, and says so",
  async (engine) => {
    const source = await createDatabase();
    const destination = await (engine === "postgres" ? createDatabase() : createMysqlDatabase(engine));
    await source.sql(ITEMS + addItems(1, 1));
    const pipeline = await startMirror(service, source, destination);
    await pipeline.settle();
    const reader = await readerOf(engine === "postgres" ? Connection : MysqlConnection, destination, "items");
    await source.sql("alter table items add more int; update items set more = 7");
    await until("the named wait", async () => (await pipeline.status()).lag.cause?.code === "destination.lock-wait");
    // Behind DDL that did not give way, this would never end.
    expect(await destination.sql("select id from items")).toHaveLength(1);
    await reader.script("commit");
    await pipeline.settle();
    expect(await destination.sql("select id from items where more = 7")).toHaveLength(1);
  },
);

test("a table that is altered already is not kept locked while another's reader is waited for", async () => {
  const atSource = `${ITEMS} create table orders (id int primary key)`;
  const { source, destination, pipeline, expectSame } = await postgresPair(service, { atSource });
  const reader = await readerOf(Connection, destination, "orders");
  await source.sql("alter table items add more int; alter table orders add more int");
  await pipeline.reaches({ error: { code: "destination.table-in-use" } });
  expect(await destination.sql("select from items")).toEqual([]);
  await reader.script("commit");
  await expectSame();
});

const REBUILD =
  "create table fresh (id int primary key, amount int, note text); insert into fresh values (1, 100), (20, 20);";

const SWAPS = [
  ["drops the old table", "drop table items; alter table fresh rename to items"],
  ["keeps the old table", "alter table items rename to old; alter table fresh rename to items"],
  [
    "trades two names",
    "alter table items rename to x; alter table fresh rename to items; alter table x rename to fresh",
  ],
  [
    "makes the table anew",
    "alter table items rename to old; create table items (like fresh including all); insert into items table fresh",
  ],
  [
    "makes the table anew among other new tables",
    `alter table items rename to old; create table first (id int primary key); create table last (id int primary key);
     create table items (like fresh including all); insert into items table fresh`,
  ],
];

test.for(SWAPS)("a user's view, column, index and grant outlast a swap that %s", async ([, swap]) => {
  const { destination, pipeline, write } = await postgresPair(service, { atSource: ITEMS + addItems(1, 10) + REBUILD });
  await destination.sql(`alter table items add remark text; update items set remark = 'mine' where id = 1;
    create view list as select id, amount, remark from items; create index by_amount on items (amount); grant select on items to public`);
  await write(swap);
  await write("update items set amount = 21 where id = 20");
  expect(await destination.sql("select * from list order by id")).toEqual([
    { id: 1, amount: 100, remark: "mine" },
    { id: 20, amount: 21, remark: null },
  ]);
  const kept = `select has_table_privilege('public', 'items', 'select') and indrelid = 'items'::regclass
    from pg_index where indexrelid = 'by_amount'::regclass`;
  expect(await destination.value(kept)).toBe(true);
  await pipeline.backlog(async () => {});
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
});

const REFILL = "delete from fresh; insert into fresh values (1, 100), (20, 20);";

test.for([
  ...SWAPS.slice(0, 4).map(([what, swap]) => ["mariadb", what, swap]),
  ["mysql", "fills the new table in the same transaction", REFILL + SWAPS[1][1]],
  ["mysql", ...SWAPS[3]],
])("in %s, a user's view, column and index outlast a swap that %s", async ([flavor, , swap]) => {
  const [source, destination] = [await createDatabase(), await createMysqlDatabase(flavor)];
  await source.sql(ITEMS + addItems(1, 10) + REBUILD);
  const pipeline = await startMirror(service, source, destination);
  await pipeline.catchUp();
  await destination.sql(`alter table items add remark varchar(20) not null default 'none', add index by_amount (amount, remark);
    update items set remark = 'mine' where id = 1; create view list as select id, amount, remark from items`);
  await source.sql(swap);
  await source.sql("update items set amount = 21 where id = 20");
  await pipeline.settle();
  expect(await destination.sql("select concat_ws(' ', id, amount, remark) as line from list order by id")).toEqual([
    { line: "1 100 mine" },
    { line: "20 21 none" },
  ]);
  expect(await destination.sql("show index from items where key_name = 'by_amount'")).toHaveLength(2);
  await pipeline.backlog(async () => {});
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
});

test("in MariaDB, an index that the new rows break does not hold up a swap", async () => {
  const [source, destination] = [await createDatabase(), await createMysqlDatabase("mariadb")];
  await source.sql(`${ITEMS + addItems(1, 2) + REBUILD} update fresh set amount = 5`);
  const pipeline = await startMirror(service, source, destination);
  await pipeline.catchUp();
  await destination.sql("alter table items add unique (amount)");
  await source.sql(SWAPS[0][1]);
  await pipeline.settle();
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
});

test("in MariaDB, a column that was just added keeps its value through a change of the key", async () => {
  const [source, destination] = [await createDatabase(), await createMysqlDatabase("mariadb")];
  await source.sql(ITEMS);
  const pipeline = await startMirror(service, source, destination);
  await pipeline.catchUp();
  await source.sql(addItems(1, 2));
  await pipeline.catchUp();
  await destination.sql("alter table items add remark text");
  await destination.sql("update items set remark = 'mine'");
  await source.sql("update items set id = 3 where id = 1");
  await pipeline.catchUp();
  expect(await destination.sql("select remark from items where id = 3")).toEqual([{ remark: "mine" }]);
});
