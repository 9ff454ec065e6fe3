import { beforeAll, describe, expect, test } from "vitest";
import type { ApiClient } from "../../../support/api-client.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, type TestDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

let service: ApiClient;
beforeAll(async () => void (service = await startService()));

const table = (name: string) =>
  `create table ${name} (id int primary key, v varchar(9)); insert into ${name} values (1, '${name}');`;
const codes = ({ warnings }) => warnings.map(({ code }) => code);

/** The rows of each table, as "1a 2b". */
async function contents(database: TestDatabase) {
  const found: Record<string, string> = {};
  for (const { name } of await database.sql("select tablename as name from pg_tables where schemaname = 'public'"))
    found[name] = await database.value(`select string_agg(id || v, ' ' order by id) from ${name}`);
  return found;
}

describe.for(["postgres", "mariadb"] as const)("from %s", (engine) => {
  async function mirror(setup: string, more: (schema: string) => Record<string, object>) {
    const source = await (engine === "postgres" ? createDatabase() : createMysqlDatabase(engine));
    const destination = await createDatabase();
    await source.sql(setup);
    const pipeline = await startMirror(
      service,
      source,
      destination,
      more(engine === "postgres" ? "public" : source.name),
    );
    await pipeline.settle();
    return {
      source,
      destination,
      pipeline,
      write: (sql: string) => source.sql(sql).then(pipeline.settle),
      whileStopped: (sql: string) => pipeline.backlog(() => source.sql(sql)).then(pipeline.settle),
    };
  }

  test("listed and excluded tables stay so under new names, running or stopped", async () => {
    const { destination, pipeline, write, whileStopped } = await mirror(table("orders") + table("t_card"), () => ({
      source: { tables: ["orders", "t_*"], exclude: ["t_card"] },
    }));
    await write("alter table orders rename to sales; insert into sales values (2, 'b')");
    expect(await contents(destination)).toEqual({ sales: "1orders 2b" });
    await whileStopped(`alter table t_card rename to t_pay; alter table sales rename to deals;
      insert into t_pay values (2, 'secret'); insert into deals values (3, 'c')`);
    await whileStopped("insert into t_pay values (3, 'secret'); insert into deals values (4, 'd')");
    expect(await contents(destination)).toEqual({ deals: "1orders 2b 3c 4d" });
    expect(codes(await pipeline.status())).toContain("source.renamed-table-left-out");
  });

  test("a table that takes a mapped table's name replaces it, and the old one does not escape the mask", async () => {
    const { destination, write, whileStopped } = await mirror(table("users") + table("tmp_users"), (schema) => ({
      source: { exclude: ["tmp_*"] },
      mappings: [{ table: `${schema}.users`, columns: { v: { transforms: [{ type: "mask" }] } } }],
    }));
    await whileStopped("alter table users rename to users_old; alter table tmp_users rename to users");
    await write("insert into users values (2, 'ab'); insert into users_old values (3, 'secret')");
    expect(await contents(destination)).toEqual({ users: "1********* 2**" });
  });

  test("an edit that leaves a table out holds for the backlog", async () => {
    const { source, destination, pipeline } = await mirror(table("a") + table("b"), () => ({}));
    await pipeline.backlog(async () => {
      await source.sql("truncate b; insert into b values (2, 'secret'); insert into a values (2, 'b')");
      await pipeline.call("PUT", "", { ...pipeline.definition, source: { url: source.url, exclude: ["b"] } });
    });
    await pipeline.settle();
    expect(await contents(destination)).toEqual({ a: "1a 2b", b: "1b" });
  });

  test("the source may drop a column that is left out, but not while it adds another", async () => {
    const { source, destination, pipeline, whileStopped } = await mirror(
      `${table("a")} alter table a add x int, add y int`,
      (schema) => ({ mappings: [{ table: `${schema}.a`, columns: { x: { drop: true }, y: { drop: true } } }] }),
    );
    await whileStopped("alter table a drop x; insert into a values (2, 'b', 0)");
    await whileStopped("insert into a values (3, 'c', 0)");
    expect(await contents(destination)).toEqual({ a: "1a 2b 3c" });
    await source.sql("alter table a add z int, drop y");
    expect((await pipeline.suspension()).message).toContain("pipeline.mapping-missing-column");
  });
});

test("a rebuild's working tables and an excluded table's detached partition are not captured", async () => {
  const { destination, write } = await postgresPair(service, {
    atSource: `${table("a")} create table logs (id int primary key, v text) partition by list (id);
      create table part partition of logs default; insert into logs values (1, 'secret')`,
    definition: { source: { exclude: ["logs"] } },
  });
  await write(
    "create schema repack; create table repack.table_16400 as table a; alter table logs detach partition part",
  );
  expect(await contents(destination)).toEqual({ a: "1a" });
  expect(await destination.value("select to_regnamespace('repack')")).toBeNull();
});

test("the status tells of heirs that are left out, and no longer of a pattern that has found its table", async () => {
  const { pipeline, write } = await postgresPair(service, { atSource: "", definition: { source: { tables: ["a"] } } });
  expect(codes(await pipeline.status())).toEqual(["source.no-tables"]);
  expect(codes(await write(`${table("a")} create table heir () inherits (a)`))).toEqual(["source.heirs-left-out"]);
});

describe("in Postgres, whose log shows no renames", () => {
  test("a table that is created under an excluded name and renamed unseen stays out, unless it is swapped in", async () => {
    const { source, destination, pipeline } = await postgresPair(service, {
      atSource: `${table("users")} ${table("tmp_old")} alter table tmp_old rename to old; ${table("card")}`,
      definition: { source: { exclude: ["tmp_*", "card"] } },
    });
    await pipeline.backlog(() =>
      source.sql(`${table("tmp_a")} alter table tmp_a rename to a;
        create table tmp_b (id serial, v text); alter table tmp_b rename to b;
        create table card_kinds (id serial, v text unique); insert into card_kinds values (1, 'k');
        ${table("tmp_users")} drop table users; alter table tmp_users rename to users`),
    );
    await pipeline.settle();
    expect(await contents(destination)).toEqual({ users: "1tmp_users", old: "1tmp_old", card_kinds: "1k" });
    expect((await pipeline.status()).warnings.map((each) => each.table)).toEqual(["public.a", "public.b"]);
  });

  test("so does one whose excluded name only a publication of all tables has logged", async () => {
    const { source, destination, pipeline } = await postgresPair(service, {
      atSource: `${table("users")} create schema staging; create publication everything for all tables`,
      definition: { source: { exclude: ["staging.*"], publication: "everything" } },
    });
    await pipeline.backlog(() => source.sql(`${table("staging.a")} alter table staging.a set schema public`));
    await pipeline.settle();
    await source.sql("insert into a values (2, 'secret')").then(pipeline.settle);
    expect(await contents(destination)).toEqual({ users: "1users" });
  });

  test.for(["", "drop table c"])(
    "a table that is renamed twice while delivery is behind keeps its backlog: %s",
    async (end) => {
      const { source, destination, pipeline, write } = await postgresPair(service, {
        atSource: table("orders") + table("other"),
        definition: { source: { tables: ["orders", "other"] } },
      });
      await write("alter table orders rename to a");
      const publication = String(await source.value("select min(pubname) from pg_publication"));
      await destination.sql("begin; lock table other");
      await source.sql("insert into other values (2, 'x')");
      await source.sql("insert into a values (2, 'b'); alter table a rename to c");
      await source.sql(
        `${end}; create table unseen (id int primary key); alter publication ${publication} add table unseen`,
      );
      // The poll that takes this table out of the publication has seen the rename too.
      await until(
        "a poll",
        async () => (await source.sql("select from pg_publication_tables where tablename = 'unseen'")).length === 0,
      );
      await pipeline.command("stop").finally(() => destination.sql("rollback"));
      await pipeline.command("start");
      await pipeline.settle();
      expect((await contents(destination))[end ? "a" : "c"]).toBe("1orders 2b");
      expect((await pipeline.status()).eventCount).toBe(4);
    },
  );
});
