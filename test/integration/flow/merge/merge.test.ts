import { beforeAll, describe, expect, test } from "vitest";
import { cleanUp } from "../../../support/cleanup.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

let service: Awaited<ReturnType<typeof startService>>;
beforeAll(async () => void (service = await startService()));

const orders = (schema: string, columns = "id int primary key, total int") =>
  `create table ${schema}.orders (${columns}); insert into ${schema}.orders (id, total) values (1, 10), (2, 20);`;
const tenants = (names: string[], make = orders) =>
  names.map((name) => `create schema ${name}; ${make(name)}`).join("");

describe.each(["postgres", "mariadb"] as const)("merging into %s", (engine) => {
  async function merged() {
    const database = engine === "postgres" ? await createDatabase() : await createMysqlDatabase(engine);
    const schema = engine === "postgres" ? "public" : database.name;
    const rows = async (query: string) =>
      (await database.sql(query)).map((row) => Object.values<string | number | null>(row).join("|"));
    const into = (value: string, more = {}) => ({ schema, merge: { column: "tenant", value }, ...more });
    async function tenant(value: string, sql: string, more = {}, destination = {}) {
      const source = await createDatabase();
      await source.sql(sql);
      const pipeline = await createMirror(service, source, database, {
        ...more,
        destination: into(value, destination),
      });
      cleanUp(pipeline.remove);
      return { ...pipeline, sql: source.sql };
    }
    async function started(...args: Parameters<typeof tenant>) {
      const pipeline = await tenant(...args);
      await pipeline.command("start");
      await pipeline.settle();
      return pipeline;
    }
    const columns = () =>
      rows(`select column_name from information_schema.columns
        where table_schema = '${schema}' and table_name = 'orders' order by ordinal_position`);
    return { database, rows, columns, into, tenant, started };
  }

  async function expectEqual(...pipelines) {
    for (const pipeline of pipelines) await pipeline.settle();
    for (const pipeline of pipelines) expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
  }
  const refusal = async (pipeline) => JSON.stringify(await pipeline.command("start", 422));

  test("rows, truncates, sweeps and repairs stay within their tenant", async () => {
    const { database, rows, started, tenant } = await merged();
    const tables = `${orders("public")} create table log (line text); insert into log values ('a'), ('a');`;
    const odd = "u's\\\t$&";
    const [eu, us] = await Promise.all([started("eu", tables), started(odd, tables)]);
    await eu.sql("truncate orders, log; insert into orders values (1, 11)");
    await us.sql("update orders set id = 3 where id = 2; delete from log where ctid = '(0,1)'");
    await expectEqual(eu, us);
    await database.sql("insert into orders values ('eu', 9, 9), ('other', 9, 9)");
    await eu.call("POST", "/resync", {}, 202);
    await eu.settle();
    await database.sql("update orders set total = 0 where id = 1");
    expect(await us.call("POST", "/verify", { repair: true })).toMatchObject({ ok: false });
    await expectEqual(us);
    const all = "select * from orders order by 1, 2";
    expect(await rows(all)).toEqual(["eu|1|0", "other|9|9", `${odd}|1|10`, `${odd}|3|20`]);
    expect(await rows("select * from log")).toEqual([`${odd}|a`]);

    expect(await refusal(await tenant("eu", tables))).toContain("destination.table-claimed");
    expect(await refusal(await tenant("other", tables))).toContain("destination.table-not-empty");
    const keeping = await started("other", tables, {}, { existing: "keep" });
    await keeping.call("POST", "/resync", {}, 202);
    await expectEqual(keeping);
    expect(await rows("select id from orders where tenant = 'other' order by 1")).toEqual(["1", "2", "9"]);

    // Whichever of the two made the tables, they stay merged.
    await Promise.all([eu.remove(), us.remove()]);
    const plain = await tenant("", tables, {}, { merge: undefined, existing: "replace" });
    expect(await refusal(plain)).toContain("destination.table-claimed");
    expect(await rows(all)).toHaveLength(6);
  });

  test("the table has the union of the columns, in the widest types", async () => {
    const { rows, columns, started } = await merged();
    const make = (schema: string) => `create type ${schema}.mood as enum ('calm');
      ${orders(schema, `id int primary key, total int, a text default 'a', b text default 'b', mood ${schema}.mood default 'calm'`)}`;
    const pipeline = await started("{schema}", tenants(["acme", "birch"], make));
    await pipeline.sql(`alter table acme.orders alter total type bigint, add note text default 'new';
      alter type acme.mood rename value 'calm' to 'still'; insert into acme.orders values (3, 5000000000)`);
    await pipeline.settle();
    await pipeline.sql(`alter table birch.orders rename a to x; alter table birch.orders rename b to a;
      alter table birch.orders rename x to b; alter table birch.orders rename total to amount`);
    await expectEqual(pipeline);
    expect(await rows("select tenant, total, amount, a, b, mood, note from orders where id = 1 order by 1")).toEqual([
      "acme|10||a|b|still|new",
      "birch||10|b|a|calm|",
    ]);
    await pipeline.sql("alter table acme.orders rename total to amount; alter table acme.orders drop a, drop note");
    await expectEqual(pipeline);
    expect(await columns()).toEqual(["tenant", "id", "a", "b", "mood", "amount"]);
    expect(await rows("select tenant, a from orders where id = 1 order by 1")).toEqual(["acme|", "birch|b"]);
  });

  test("a wider type keeps the others' values, and a column that one tenant has alone takes any type", async () => {
    const { rows, started } = await merged();
    const pipeline = await started(
      "{schema}",
      `create schema acme; create schema birch;
      ${orders(
        "acme",
        `id int primary key, total int, code char(4) default 'a', rate numeric(4,1) default 1.5, own int default 1,
        twice int generated always as (total * 2) stored, large text`,
      )}
      alter table acme.orders alter large set storage external; update acme.orders set large = repeat('x', 9000)`,
    );
    await pipeline.sql(
      orders(
        "birch",
        `id bigint primary key, total text, code text default 'long one',
      rate numeric(9,3) default 1.125, twice int default 7`,
      ),
    );
    await expectEqual(pipeline);
    await pipeline.sql("alter table acme.orders alter own drop default, alter own type boolean using own > 0");
    await pipeline.settle();
    await pipeline.sql("update acme.orders set id = 3, total = 4 where id = 2");
    await expectEqual(pipeline);
    expect(
      await rows("select tenant, total, code, rate, twice, length(large) from orders where id > 1 order by 1"),
    ).toEqual(["acme|4|a   |1.500|8|9000", "birch|20|long one|1.125|7|"]);
  });

  test("a prepared table needs the tenant's column, and is then shared", async () => {
    const { database, rows, tenant } = await merged();
    await database.sql("create table orders (id int, total int)");
    const pipeline = await tenant("{schema}", tenants(["acme", "birch"]), {}, { existing: "replace" });
    expect(await refusal(pipeline)).toContain("destination.column-missing");
    await database.sql(`alter table orders add tenant varchar(20), add primary key (tenant, id);
      insert into orders values (8, 8, 'acme'), (9, 9, 'ACME')`);
    await pipeline.command("start");
    await expectEqual(pipeline);
    expect(await rows("select tenant, id from orders where id > 2")).toEqual(["ACME|9"]);
  });

  test("pipelines that race for a value, or alter the table at once, end up right", async () => {
    const { rows, tenant, started } = await merged();
    const rivals = [await tenant("eu", orders("public")), await tenant("eu", orders("public"))];
    await Promise.all(rivals.map(({ path }) => service.request("POST", `${path}/capture/start`)));
    const replies = await Promise.all(
      rivals.map(({ path }) => service.request("POST", `${path}/catch-up?timeout=45s`)),
    );
    const winners = rivals.filter((_, place) => replies[place].status === 200);
    expect(winners).toHaveLength(1);
    const both = [winners[0], await started("us", orders("public"))];
    await Promise.all(
      both.map(async ({ sql }, place) => {
        for (const step of [1, 2, 3])
          await sql(
            `update orders set total = total + 1; alter table orders add c${step} ${place ? "bigint" : "int"} default ${place}`,
          );
      }),
    );
    await expectEqual(...both);
    expect(await rows("select tenant, total, c1, c3 from orders where id = 1 order by 1")).toEqual([
      "eu|13|0|0",
      "us|13|1|1",
    ]);
  });

  test("renames, swaps and drops move only their tenant's rows", async () => {
    const { rows, started } = await merged();
    const pipeline = await started("{schema}", tenants(["acme", "birch", "cedar", "dune"]));
    await pipeline.sql(
      "create table acme.fresh (id int primary key, total int); insert into acme.fresh values (7, 70)",
    );
    await pipeline.settle();
    await pipeline.sql(`alter table acme.orders rename to x; alter table acme.fresh rename to orders;
      alter table acme.x rename to fresh; alter schema birch rename to beech; drop schema dune cascade;
      drop table cedar.orders; create table cedar.orders (id int primary key); insert into cedar.orders values (5)`);
    await expectEqual(pipeline);
    expect(await rows("select * from orders order by 1, 2")).toEqual([
      "acme|7|70",
      "beech|1|10",
      "beech|2|20",
      "cedar|5|",
      "dune|1|10",
      "dune|2|20",
    ]);
    expect(await rows("select * from fresh order by 1, 2")).toEqual(["acme|1|10", "acme|2|20"]);
  });

  test("a tenant that does not fit is refused, or suspended alone", async () => {
    const { rows, started, tenant } = await merged();
    const pipeline = await started("{schema}", tenants(["acme", "birch"]));
    const otherKey = orders("public", "id int, total int primary key");
    expect(await refusal(await tenant("eu", otherKey))).toContain("destination.merge-conflict");
    const named = orders("public", "id int primary key, total int, tenant text");
    expect(await refusal(await tenant("eu", named))).toContain("pipeline.mapping-name-clash");
    expect(await refusal(await tenant("acme", orders("public")))).toContain("destination.table-claimed");

    await pipeline.sql(
      "alter table acme.orders alter total type boolean using total > 10; delete from birch.orders where id = 2",
    );
    expect(await pipeline.suspension()).toMatchObject({
      table: "acme.orders",
      message: expect.stringContaining("merge-conflict"),
    });
    await expect
      .poll(() => rows("select * from orders order by 1, 2"))
      .toEqual(["acme|1|10", "acme|2|20", "birch|1|10"]);
  });

  test.each(["soft-delete", "append"])("the mode %s keeps each tenant's history apart", async (mode) => {
    const { rows, started } = await merged();
    const mappings = ["acme", "birch"].map((schema) => ({ table: `${schema}.orders`, mode }));
    const pipeline = await started("{schema}", tenants(["acme", "birch"]), { mappings });
    await pipeline.sql(
      "update birch.orders set id = 3 where id = 2; truncate acme.orders; insert into acme.orders values (1, 5)",
    );
    await expectEqual(pipeline);
    const gone = mode === "append" ? "_op in ('truncate', 'delete')" : "_deleted_at is not null";
    expect(await rows(`select tenant, id from orders where ${gone} order by 1`)).toEqual([
      mode === "append" ? "acme|" : "acme|2",
      "birch|2",
    ]);
  });

  test("an edit may hide a column or change the value, but not the column", async () => {
    const { rows, started } = await merged();
    const [eu] = [await started("eu", orders("public")), await started("us", orders("public"))];
    const edited = (merge?: object) => ({
      ...eu.definition,
      destination: { ...eu.definition.destination, merge },
      mappings: [{ table: "public.orders", columns: { total: { drop: true } } }],
    });
    await eu.backlog(() => eu.call("PUT", "", edited({ column: "tenant", value: "emea" })));
    await expectEqual(eu);
    expect(await rows("select * from orders order by 1, 2")).toEqual(["emea|1|", "emea|2|", "us|1|10", "us|2|20"]);
    await eu.command("stop");
    for (const merge of [undefined, { column: "region", value: "emea" }]) {
      await eu.call("PUT", "", edited(merge));
      expect(await refusal(eu)).toMatch(/merge-edited|merge-conflict/);
    }
  });

  test("the others copy again when one tenant makes a dropped table or column again", async () => {
    const { database, rows, started } = await merged();
    const [eu, us] = await Promise.all([started("eu", orders("public")), started("{schema}", tenants(["a", "b"]))]);
    const totals = () => rows("select tenant, sum(total) from orders group by 1 order by 1");
    await database.sql("drop table orders");
    await eu.call("POST", "/resync", {}, 202);
    await eu.settle();
    // Nobody asks the other pipeline for anything.
    await expect.poll(totals, { timeout: 30_000 }).toEqual(["a|30", "b|30", "eu|30"]);

    await eu.backlog(async () => {
      await database.sql("alter table orders drop total");
      await us.call("POST", "/resync", { tables: ["a.orders"] }, 202);
      await us.settle();
    });
    await Promise.all([eu.settle(), us.settle()]);
    expect(await totals()).toEqual(["a|30", "b|30", "eu|30"]);

    await database.sql("update orders set total = 0");
    await eu.backlog(async () => {});
    await Promise.all([eu.settle(), us.settle()]);
    expect(await totals(), "nothing is copied once more").toEqual(["a|0", "b|0", "eu|0"]);
  });

  test("once every tenant has a new key, a drop and one resync bring all back", async () => {
    const { database, rows, started } = await merged();
    const both = await Promise.all([started("eu", orders("public")), started("us", orders("public"))]);
    for (const { sql } of both) await sql("alter table orders drop constraint orders_pkey, add primary key (total)");
    await Promise.all(both.map((pipeline) => pipeline.suspension()));
    await database.sql("drop table orders");
    await both[0].call("POST", "/resync", {}, 202);
    await expectEqual(...both);
    expect(await rows("select count(*) from orders")).toEqual(["4"]);
  });

  test("a real keeps its value when another tenant widens it", async () => {
    const { rows, started } = await merged();
    const rated = (type: string) => orders("public", `id int primary key, total int, rate ${type} default 0.1`);
    await expectEqual(await started("eu", rated("real")), await started("us", rated("double precision")));
    expect(await rows("select distinct rate from orders")).toEqual(["0.1"]);
  });

  test("rules hide one tenant's values, also after a rename, and the audit sees only that tenant", async () => {
    const { database, rows, started } = await merged();
    const people = orders("public", "id int primary key, total int, email text default 'ab', a text default 'cd'");
    const rules = [
      { columns: ["*email*"], transforms: [{ type: "mask" }] },
      { columns: ["ssn"], drop: true },
    ];
    const audit = { every: "1s", repair: true };
    const [eu, us] = await Promise.all([started("eu", people, { rules, audit }), started("us", people)]);
    await eu.sql("alter table orders rename a to ssn; alter table orders add email2 text default 'efg'");
    await eu.settle();
    await eu.sql("alter table orders rename email to contact");
    await expectEqual(eu, us);
    expect(await rows("select tenant, email, contact, a, email2 from orders where id = 1 order by 1")).toEqual([
      "eu||**||***",
      "us|ab||cd|",
    ]);
    await database.sql("update orders set total = 0");
    const totals = () => rows("select tenant, sum(total) from orders group by 1 order by 1");
    await expect.poll(totals, { timeout: 30_000 }).toEqual(["eu|30", "us|0"]);
  });

  test("verify reports a column that was retyped by hand", async () => {
    const { database, into } = await merged();
    const source = await createMysqlDatabase("mariadb");
    await source.sql("create table orders (id int primary key, total decimal(9, 2)); insert into orders values (1, 1)");
    const pipeline = await startMirror(service, source, database, { destination: into("eu") });
    await expectEqual(pipeline);
    await database.sql(
      `alter table orders ${engine === "postgres" ? "alter total type" : "modify total"} decimal(5, 2)`,
    );
    expect(JSON.stringify(await pipeline.call("POST", "/verify", {}))).toContain("destination.column-retyped");
  });

  test("a dead letter is replayed into its tenant's rows", async () => {
    const { database, rows, started } = await merged();
    const pipeline = await started("{schema}", tenants(["acme", "birch"]));
    await database.sql("alter table orders add constraint small check (total < 100)");
    await pipeline.sql("update birch.orders set total = 500 where id = 1");
    await pipeline.catchUp();
    const [letter] = await pipeline.items("/dead-letters?status=pending");
    await database.sql("alter table orders drop constraint small");
    await pipeline.call("POST", `/dead-letters/${letter.id}/replay`);
    expect(await rows("select * from orders where id = 1 order by 1")).toEqual(["acme|1|10", "birch|1|500"]);
  });

  test("kept changes are replayed into merged tables", async () => {
    const [{ started }, other] = [await merged(), await merged()];
    const pipeline = await started("{schema}", tenants(["acme", "birch"]));
    await pipeline.sql("truncate acme.orders; delete from birch.orders where id = 1");
    await pipeline.settle();
    await pipeline.call("POST", "/replay", { destination: { url: other.database.url, ...other.into("{schema}") } });
    expect(await other.rows("select * from orders")).toEqual(["birch|2|20"]);
  });

  test("a cascade from MySQL stays within its tenant", async () => {
    const { database, rows, into } = await merged();
    const start = async (value: string) => {
      const source = await createMysqlDatabase("mariadb");
      await source.sql(`create table orders (id int primary key, state enum('${value}') default '${value}');
        create table items (id int primary key, of_order int, foreign key (of_order) references orders (id) on delete cascade);
        insert into orders (id) values (1); insert into items values (1, 1)`);
      const pipeline = await startMirror(service, source, database, { destination: into(value) });
      await pipeline.settle();
      return { ...pipeline, sql: source.sql };
    };
    const [eu, us] = [await start("eu"), await start("us")];
    await eu.sql(
      "delete from orders; rename table items to parts; insert into orders (id) values (2); insert into parts values (2, 2)",
    );
    await expectEqual(eu, us);
    expect(await rows("select * from items")).toEqual(["us|1|1"]);
    expect(await rows("select * from parts")).toEqual(["eu|2|2"]);
  });
});
