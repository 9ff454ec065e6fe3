import { beforeAll, expect, test } from "vitest";
import type { ApiClient } from "../../../support/api-client.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase, type MysqlDatabase, startMysql } from "../../../support/mysql.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { expectVerified } from "./source-rig.ts";

let service: ApiClient;
/** A MariaDB of its own, since these tests add users and change its replication. */
let server: Awaited<ReturnType<typeof startMysql>>;
beforeAll(async () => {
  [service, server] = await Promise.all([
    startService(),
    startMysql("mariadb", { "explicit-defaults-for-timestamp": "OFF" }),
  ]);
});

/** The source's URL for a new user, who has the database's name and may read only these tables. */
async function readerOf({ sql, url, name }: MysqlDatabase, tables: readonly string[]) {
  await sql(`create user ${name} identified by 'secret'; grant replication slave, binlog monitor on *.* to ${name};
    ${tables.map((table) => `grant select on ${name}.${table} to ${name};`).join("")}`);
  return { url: Object.assign(new URL(url), { username: name, password: "secret" }).href };
}

async function databases(setup: string) {
  const [source, destination] = [await createMysqlDatabase(server), await createDatabase()];
  await source.sql(setup);
  const ids = (table: string) => destination.value(`select string_agg(id::text, ' ' order by id) from ${table}`);
  return { source, destination, ids };
}

test.for([
  "",
  ", s timestamp(6) generated always as row start, e timestamp(6) generated always as row end, period for system_time (s, e)",
])("a delete from a system-versioned parent cascades, and one from its history does not (%#)", async (period) => {
  const { source, destination, ids } = await databases(`
    create table parents (id int primary key, n int${period}) with system versioning;
    create table children (id int primary key, parent int, foreign key (parent) references parents (id) on delete cascade);
    insert into parents (id) values (1), (2); insert into children values (1, 1), (2, 2)`);
  const pipeline = await startMirror(service, source, destination, { source: { exclude: ["parents"] } });
  await pipeline.settle();
  await source.sql("update parents set n = 1; delete from parents where id = 1; delete history from parents");
  await pipeline.settle();
  expect(await ids("children")).toBe("2");
});

test("statements on another database are passed over, unless they may write to a captured table", async () => {
  const { source, destination, ids } = await databases("create table t (id int primary key)");
  const tool = await createMysqlDatabase(server);
  const pipeline = await startMirror(service, source, destination);
  await pipeline.settle();
  const sums = `${tool.name}.sums`;
  await source.sql(`create table ${sums} (db text, n int); set binlog_format = STATEMENT;
    replace into ${sums} select '${source.name}', count(*) from t;
    update ${sums} set n = 1 where db = '${source.name}'; delete from ${sums} where db = '${source.name}';
    set binlog_format = ROW; insert into t values (1)`);
  await pipeline.settle();
  expect(await ids("t")).toBe("1");
  await tool.sql(
    `insert into sums values ('', 2); set binlog_format = STATEMENT; update sums, ${source.name}.t set id = n`,
  );
  expect((await pipeline.failure()).code).toBe("source.statement-format");
});

test("a table that the user can no longer read is not taken for dropped", async () => {
  const { source, destination, ids } = await databases("create table t (id int primary key); create table u (id int)");
  const pipeline = await startMirror(service, await readerOf(source, ["t", "u"]), destination);
  await pipeline.settle();
  await source.sql(`revoke select on t from ${source.name}`).then(pipeline.settle);
  await pipeline.backlog(() => source.sql("insert into t values (1)"));
  await pipeline.settle();
  expect(await ids("t")).toBe("1");
  expect((await pipeline.status()).warnings).toMatchObject([{ code: "source.privilege", table: `${source.name}.t` }]);

  await source.sql(`grant select on t to ${source.name}; drop table u`).then(pipeline.settle);
  expect(await pipeline.status()).toMatchObject({ warnings: [], eventCount: 1 });
  await expectVerified(pipeline);
});

test("a parent whose own foreign keys are hidden is refused, and the grant that is asked for is enough", async () => {
  const { source, destination, ids } = await databases(`create table a (id int primary key);
    create table b (id int primary key, a int, foreign key (a) references a (id) on delete cascade);
    create table c (id int primary key, b int, foreign key (b) references b (id) on delete cascade);
    insert into a values (1), (2); insert into b values (1, 1), (2, 2); insert into c values (1, 1), (2, 2)`);
  const pipeline = await createMirror(service, await readerOf(source, ["a", "c"]), destination, {});
  const { findings } = await pipeline.call("POST", "/check");
  expect(findings).toMatchObject([{ level: "error", code: "source.privilege", table: `${source.name}.c` }]);
  await source.sql(findings[0].fix.replace(/the user.*/, source.name));
  await pipeline.call("PUT", "", { ...pipeline.definition, source: { ...pipeline.definition.source, exclude: ["b"] } });
  await pipeline.command("start");
  await pipeline.settle();
  await source.sql("delete from a where id = 1").then(pipeline.settle);
  expect(await ids("c")).toBe("2");
  await pipeline.remove();
});

test("a server that does not log what it replicates is noticed by a user who cannot see its channels", async () => {
  const { source, destination } = await databases("create table t (id int primary key)");
  const pipeline = await startMirror(service, await readerOf(source, ["t"]), destination);
  await pipeline.settle();
  // This is what applying a primary's transaction leaves behind.
  await source.sql("set global gtid_slave_pos = concat(@@gtid_binlog_pos, ',7-7-7')");
  expect((await pipeline.failure()).code).toBe("source.replica-updates");
  const { findings } = await pipeline.call("POST", "/check");
  await source.sql("set global gtid_slave_pos = ''");
  expect(findings).toMatchObject([{ level: "error", code: "source.replica-updates" }]);
});

test("the check reads the retention of Amazon RDS", async () => {
  const { source, destination } = await databases("create table t (id int primary key)");
  const pipeline = await createMirror(service, source, destination, {});
  const findingsWith = async (hours: number | null) => {
    await source.sql(
      `create procedure mysql.rds_show_configuration() select 'binlog retention hours' as name, ${hours} as value`,
    );
    return (
      await pipeline.call("POST", "/check").finally(() => source.sql("drop procedure mysql.rds_show_configuration"))
    ).findings;
  };
  expect(await findingsWith(null)).toMatchObject([{ fix: expect.stringContaining("rds_set_configuration") }]);
  expect(await findingsWith(168)).toEqual([]);
  await pipeline.remove();
});

test("MariaDB keeps a newer collation, and a TIMESTAMP in a key, also where the column updates itself", async () => {
  const [source, destination] = [await createMysqlDatabase(server), await createMysqlDatabase(server)];
  await source.sql(`create table made (at timestamp default 0 primary key, name text collate utf8mb4_uca1400_ai_ci);
    insert into made values ('2020-01-01', 'a'); create table prepared like made; insert into prepared select * from made`);
  await destination.sql("create table prepared (at timestamp primary key, name text collate utf8mb4_uca1400_ai_ci)");
  const pipeline = await startMirror(service, source, destination);
  await pipeline.settle();
  await source.sql("update made set name = 'b'; update prepared set name = 'b'").then(pipeline.settle);
  await destination.sql("update made set name = 'c'");
  expect(
    await destination.sql(
      "select at, collation(name) as rules from made union select at, collation(name) from prepared",
    ),
  ).toEqual([{ at: "2020-01-01 00:00:00", rules: "utf8mb4_uca1400_ai_ci" }]);
});

test("MySQL shows a statement that another database's trigger carries to a captured table", async () => {
  const [source, destination] = [await createMysqlDatabase(await startMysql("mysql")), await createDatabase()];
  await source.sql(`create table t (id int primary key); create database other; create table other.sums (n int);
    create table other.inbox (n int); set binlog_format = STATEMENT;
    create trigger other.carry after insert on other.inbox for each row insert into ${source.name}.t values (new.n)`);
  const pipeline = await startMirror(service, source, destination);
  await pipeline.settle();
  await source.sql("insert into other.sums select count(*) from t; update other.sums set n = 1").then(pipeline.settle);
  await source.sql("insert into other.inbox values (1)");
  expect((await pipeline.failure()).code).toBe("source.statement-format");
});
