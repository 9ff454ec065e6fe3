import { beforeAll, expect, test, vi } from "vitest";
import { Journal } from "../../../../src/connectors/clickhouse/journal.ts";
import { connectionClosed } from "../../../../src/connectors/common/sql/error-policy.ts";
import type { ApiClient } from "../../../support/api-client.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { type ClickHouseServer, startClickHouse } from "../../../support/clickhouse.ts";
import { createMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

let server: ClickHouseServer;
let service: ApiClient;
beforeAll(async () => void ([server, service] = await Promise.all([startClickHouse(), startService()])));

const orders = (columns = "id int primary key, total int") =>
  `create table @.orders (${columns}); insert into @.orders (id, total) values (1, 10), (2, 20);`;
/** In `sql`, @ stands for the schema. */
const tenants = (names: string[], sql = orders()) =>
  names.map((name) => `create schema ${name}; ${sql.replaceAll("@", name)};`).join("");

async function merged() {
  const database = await server.createDatabase();
  const rows = async (query: string) =>
    (await database.lines(query)).map((line) => line.replaceAll("\\N", "").replaceAll("\t", "|"));
  const storage = async () =>
    (await rows("select name from system.tables where database = currentDatabase() and name like '%rows_orders%'"))[0];
  async function create(sql: string, more = {}, destination = {}) {
    const source = await createDatabase();
    await source.sql(sql);
    const into = { schema: "public", merge: { column: "tenant", value: "{schema}" }, ...destination };
    const pipeline = await createMirror(service, source, database, { ...more, destination: into });
    cleanUp(pipeline.remove);
    async function expectEqual() {
      await pipeline.settle();
      const report = await pipeline.call("POST", "/verify", {});
      expect(report.ok, JSON.stringify(report)).toBe(true);
    }
    return { ...pipeline, sql: source.sql, expectEqual };
  }
  async function start(...args: Parameters<typeof create>) {
    const pipeline = await create(...args);
    await pipeline.command("start");
    await pipeline.settle();
    return pipeline;
  }
  return { rows, storage, create, start };
}

test("changes, truncates, sweeps, repairs and renames stay within their tenant", async () => {
  const { rows, storage, start } = await merged();
  const odd = `"b's\\"`;
  const log = "create table @.log (line text); insert into @.log values ('x'), ('x')";
  const pipeline = await start(tenants(["a", odd, "c", "d"], orders() + log));
  await pipeline.sql(`truncate a.orders, a.log; insert into a.orders values (1, 11);
    update ${odd}.orders set id = 3 where id = 2; delete from ${odd}.log where ctid = '(0,1)';
    alter schema c rename to e; drop schema d cascade`);
  await pipeline.expectEqual();
  expect(await rows("select tenant, count() from log group by 1 order by 1")).toEqual(["b\\'s\\\\|1", "d|2", "e|2"]);

  // Two tenants get a row that their source lacks, and only one of them is copied again.
  const [id] = await rows(`select name from system.columns where table = '${await storage()}' and position = 2`);
  await rows(`insert into ${await storage()} select * replace (9 as ${id}) 
    from (select * from ${await storage()} final where ${id} = 1 and not syncflow_deleted)`);
  await pipeline.call("POST", "/resync", { tables: ["a.orders"] }, 202);
  await pipeline.settle();
  expect(await rows("select tenant from orders where id = 9 order by 1")).toEqual(["b\\'s\\\\", "d", "e"]);
  expect(await pipeline.call("POST", "/verify", { repair: true })).toMatchObject({ ok: false });
  await pipeline.expectEqual();
  expect(await rows("select left(tenant, 1), id, total from orders order by 1, 2")).toEqual(
    "a|1|11 b|1|10 b|3|20 d|1|10 d|2|20 d|9|10 e|1|10 e|2|20".split(" "),
  );
});

test("the table has the union of the columns, also when a commit fails after its DDL", async () => {
  const { rows, start } = await merged();
  const columns = "id int primary key, total int, x text default 'x', y text default 'y', tags int[] default '{1}'";
  const pipeline = await start(tenants(["a", "b"], orders(columns)));
  const { write } = Object.getOwnPropertyDescriptors(Journal.prototype);
  const failing = vi.spyOn(Journal.prototype, "write");
  cleanUp(() => failing.mockRestore());
  let hasFailed = false;
  failing.mockImplementation(async function (this: Journal, entries, redo) {
    if (hasFailed || !redo?.length) return write.value!.call(this, entries, redo);
    hasFailed = true;
    throw connectionClosed("destination");
  });
  await pipeline.sql(`alter table a.orders alter total type numeric(12,2), add note text default 'new';
    insert into a.orders values (3, 0.5); alter table b.orders rename x to z; alter table b.orders rename y to x;
    alter table b.orders rename total to amount; alter table b.orders drop tags; update b.orders set id = 3 where id = 2;
    ${tenants(["c"], orders("id text primary key, total bigint"))}`);
  await pipeline.expectEqual();
  expect(hasFailed).toBe(true);
  expect(await rows("select tenant, total, amount, x, y, z, tags, note from orders where id = '1' order by 1")).toEqual(
    ["a|10||x|y||[1]|new", "b||10|y||x||", "c|10||||||"],
  );
  await pipeline.sql("alter table a.orders drop y, drop note, drop x");
  await pipeline.expectEqual();
  expect((await rows("select * from orders where tenant = 'b' and id = '3' format TSKV"))[0]).toBe(
    "tenant=b|id=3|total=|x=y|tags=|amount=20|z=x",
  );
});

test("each tenant's history stays apart, and one that does not fit waits alone", async () => {
  const { rows, start } = await merged();
  const mappings = ["a", "b"].flatMap((schema) => [
    { table: `${schema}.marked`, mode: "soft-delete" },
    { table: `${schema}.history`, mode: "append" },
  ]);
  const tables = ["orders", "marked", "history"].map((name) => orders().replaceAll("orders", name)).join("");
  const pipeline = await start(tenants(["a", "b"], tables), { mappings });
  await pipeline.sql(
    "delete from b.marked where id = 1; delete from b.history where id = 1; truncate a.marked, a.history",
  );
  await pipeline.expectEqual();
  expect(await rows("select tenant, id from marked where _deleted_at is null")).toEqual(["b|2"]);
  await pipeline.sql("alter table a.orders alter total type boolean using true; delete from b.orders where id = 2");
  expect(await pipeline.suspension()).toMatchObject({ table: "a.orders" });
  await expect.poll(() => rows("select * from orders order by 1, 2")).toEqual(["a|1|10", "a|2|20", "b|1|10"]);
});

test("what an edit hides of one tenant leaves no old version, and no key", async () => {
  const { rows, storage, start } = await merged();
  const table =
    "create table @.orders (id text primary key, note text); insert into @.orders values ('@-key', '@-note')";
  const pipeline = await start(tenants(["a", "b", "c"], table));
  const rules = [
    { tables: ["a.*"], columns: ["note"], drop: true },
    { tables: ["b.*"], columns: ["id"], transforms: [{ type: "hash", key: "the-hash-key" }] },
  ];
  await pipeline.backlog(() => pipeline.call("PUT", "", { ...pipeline.definition, rules }));
  await pipeline.expectEqual();
  const stored = (await rows(`select * from ${await storage()}`)).join();
  expect([...new Set(stored.match(/\w-(key|note)/g))].toSorted()).toEqual(["a-key", "b-note", "c-key", "c-note"]);
});

test("every tenant is copied again once the table has lost rows, or was dropped", async () => {
  const { rows, storage, start } = await merged();
  const pipeline = await start(tenants(["a", "b"]));
  const totals = () => rows("select tenant, sum(total) from orders group by 1 order by 1");
  await pipeline.backlog(async () => {});
  await pipeline.settle();
  await pipeline.backlog(async () => rows(`truncate table ${await storage()}`));
  await pipeline.call("POST", "/resync", { tables: ["a.orders"] }, 202);
  await pipeline.settle();
  await pipeline.settle();
  expect(await totals()).toEqual(["a|30", "b|30"]);
  await rows("drop view orders");
  await pipeline.call("POST", "/resync", { tables: ["b.orders"] }, 202);
  await pipeline.settle();
  await pipeline.settle();
  expect(await totals()).toEqual(["a|30", "b|30"]);
});

test("a second pipeline is refused until the first is deleted, and then keeps that one's tenants", async () => {
  const { rows, create, start } = await merged();
  const first = await start(`${tenants(["a", "b"], orders("id int primary key, total bigint"))}
    update b.orders set total = 5000000000 where id = 1; insert into a.orders values (9, 9)`);
  const second = await create(tenants(["a", "c"]), {}, { existing: "keep" });
  const plain = await create(orders().replaceAll("@", "public"), {}, { merge: undefined });
  expect(JSON.stringify(await second.command("start", 422))).toMatch(/table-claimed.*only one pipeline.*UNION ALL/);
  expect(JSON.stringify(await plain.command("start", 422))).toContain("destination.table-claimed");
  await first.remove();
  await second.command("start");
  await second.settle();
  // The table is wider than this pipeline's tenants, and must stay so when a column takes a type that loses values.
  await second.sql("alter table c.orders add own int default 1");
  await second.settle();
  await second.sql("alter table c.orders alter own drop default, alter own type boolean using true");
  await second.call("POST", "/resync", {}, 202);
  await second.expectEqual();
  expect(await rows("select tenant, sum(total) from orders group by 1 order by 1")).toEqual([
    "a|39",
    "b|5000000020",
    "c|30",
  ]);
});
