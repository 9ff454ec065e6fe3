import { beforeAll, expect, test } from "vitest";
import type { ApiClient } from "../../../support/api-client.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase, type Flavor, FLAVORS } from "../../../support/mysql.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { startReceiver } from "../../../support/webhook.ts";

let service: ApiClient;
beforeAll(async () => {
  service = await startService();
});

async function feed(
  setup: string,
  more: (database: string) => Record<string, object> = () => ({}),
  flavor: Flavor = "mariadb",
) {
  const [source, receiver] = [await createMysqlDatabase(flavor), await startReceiver()];
  await source.sql(setup);
  const pipeline = await startMirror(service, source, receiver, more(source.name));
  await pipeline.settle();
  /** Has the statements read as one backlog. Gives the records but those of copies, as `table op value…`. */
  async function recordsOf(sql: string) {
    receiver.accepted.length = 0;
    await pipeline.backlog(() => source.sql(sql));
    await pipeline.settle();
    return receiver
      .distinct()
      .flatMap(({ op, before, after, source: origin }) =>
        op === "r" ? [] : [origin.table, op, ...Object.values(after ?? before ?? {}).map(String)].join(" "),
      );
  }
  const warnings = async () => (await pipeline.status()).warnings.map(({ code }) => code);
  return { source, receiver, pipeline, recordsOf, warnings };
}

test.for(FLAVORS)("%s: a feed gets each change between migrations, with the columns of its moment", async (flavor) => {
  const { recordsOf, warnings } = await feed(
    "create table t (id int primary key, age varchar(9)); insert into t values (1, '31'), (2, '32')",
    undefined,
    flavor,
  );
  expect(
    await recordsOf(`alter table t modify age int; delete from t where id = 1;
      alter table t add twice int as (2 * age); insert into t (id, age) values (3, 33);
      create table _t_gho (id int primary key, name varchar(9) charset latin1, size enum('s', 'l'));
      rename table t to _t_del, _t_gho to t; insert into t values (4, 'é', 'l'); truncate t`),
  ).toEqual(["t d 1 31", "t c 3 33 66", "t c 4 é l", "t t"]);
  expect(await warnings()).toEqual([]);
});

test("a dropped partition is a warning, and the changes after it are sent", async () => {
  const { recordsOf, warnings } = await feed(`create table t (id int primary key)
    partition by range (id) (partition old values less than (2), partition rest values less than maxvalue);
    insert into t values (1), (2)`);
  expect(await recordsOf("alter table t drop partition old; delete from t")).toEqual(["t d 2"]);
  expect(await warnings()).toEqual(["pipeline.history-gap"]);
});

test("a mask holds for the changes that follow a swap", async () => {
  const { recordsOf, receiver } = await feed("create table t (id int primary key, card text)", (name) => ({
    mappings: [{ table: `${name}.t`, columns: { card: { transforms: [{ type: "mask" }] } } }],
  }));
  expect(
    await recordsOf(`create table _t_gho (n int, id int primary key, card text, copy text as (card));
      rename table t to _t_del, _t_gho to t; insert into t (id, card) values (1, 'secret')`),
  ).toEqual(["t c 1 ******"]);
  expect(JSON.stringify(receiver.accepted.map(({ after }) => after))).not.toContain("secret");
});

test("an append table gets the changes around a migration", async () => {
  const [source, destination] = [await createMysqlDatabase("mariadb"), await createDatabase()];
  await source.sql("create table t (id int primary key, age varchar(9)); insert into t values (1, '31')");
  const pipeline = await startMirror(service, source, destination, {
    mappings: [{ table: `${source.name}.t`, mode: "append" }],
  });
  await pipeline.settle();
  await pipeline.backlog(() => source.sql("alter table t modify age int; insert into t values (2, 32); delete from t"));
  await pipeline.settle();
  expect(await destination.value("select string_agg(_op || id, ' ' order by _position) from t")).toBe(
    "snapshot1 insert2 delete1 delete2",
  );
});

const FAMILY = `
  create table a (id int primary key);
  create table b (id int primary key, a int, note text, foreign key (a) references a (id) on delete cascade);
  create table c (id int primary key, b int, note text, foreign key (b) references b (id) on delete set null on update cascade);
  create table tags (b int, tag text, foreign key (b) references b (id) on delete cascade);
  insert into a values (1), (2); insert into b values (1, 1, 'x'), (2, 2, 'y');
  insert into c values (1, 1, 'p'), (2, 2, 'q'); insert into tags values (1, 't'), (1, 't'), (1, 't')`;

test("a feed gets a record for each row that a cascade reaches, at every level", async () => {
  const { recordsOf, warnings } = await feed(FAMILY);
  await recordsOf(`insert into b values (3, 1, 'z'), (4, 1, 'moved'); update b set a = 2 where id = 4; delete from tags limit 1;
    alter table c add n int default 7; alter table tags add n int default 8`);
  expect(await recordsOf("update b set id = 5 where id = 2")).toContain("c u 2 5 q 7");
  expect((await recordsOf("delete from a where id = 1")).toSorted()).toEqual([
    "a d 1",
    "b d 1 1 null",
    "b d 3 1 null",
    "c u 1 null p 7",
    "tags d 1 t 8",
    "tags d 1 t 8",
  ]);
  expect(await recordsOf("insert into a values (1); delete from a where id = 1")).toEqual(["a c 1", "a d 1"]);
  expect(await warnings()).toEqual([]);
});

test("a replay into a feed does not leave out a cascade's records in silence", async () => {
  const { pipeline, recordsOf } = await feed(FAMILY);
  await recordsOf("delete from a where id = 1");
  const destination = { url: (await startReceiver()).url };
  const replay = (more: object, status = 200) => pipeline.call("POST", "/replay", { destination, ...more }, status);
  expect(await replay({}, 422)).toMatchObject({ code: "destination.replay-rejected" });
  expect(await replay({ tables: ["a"] })).toMatchObject({ events: 3, warnings: [] });
  expect((await replay({ tables: ["b"], skipRejected: true })).warnings).toMatchObject([
    { code: "pipeline.cascade-unseen" },
  ]);
});

test("a cascade over more rows than are held in memory reaches a feed whole", async () => {
  const { recordsOf } = await feed(`create table a (id int primary key);
    create table b (id int primary key, a int, foreign key (a) references a (id) on delete cascade);
    insert into a values (1); insert into b select seq, 1 from seq_1_to_21000`);
  const records = await recordsOf("delete from a; insert into a values (1); delete from a");
  expect([records.length, new Set(records).size]).toEqual([21_003, 21_002]);
});

test("a feed that began without a copy warns of a cascade, until its table is resynced", async () => {
  const { pipeline, recordsOf, warnings } = await feed(FAMILY, () => ({
    source: { snapshot: "never", tables: ["a", "b"] },
  }));
  expect(await recordsOf("delete from a where id = 1")).toEqual(["a d 1"]);
  expect(await warnings()).toEqual(["pipeline.cascade-unseen"]);
  await pipeline.call("POST", "/resync", { tables: ["b"] }, 202);
  await pipeline.settle();
  expect(await recordsOf("delete from a")).toEqual(["a d 2", "b d 2 2 null"]);
  expect(await warnings()).toEqual([]);
});
