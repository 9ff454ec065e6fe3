import { open } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import type { ApiClient } from "../../../support/api-client.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase, FLAVORS, type MysqlDatabase, startMysql } from "../../../support/mysql.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";
import { expectVerified } from "./source-rig.ts";

type Server = Awaited<ReturnType<typeof startMysql>>;

let service: ApiClient;
beforeAll(async () => {
  service = await startService();
});

/** `log` has no key, so a change that is delivered twice shows there. */
async function mirror(server: Server, more: Record<string, object> = {}) {
  const [source, destination] = [await createMysqlDatabase(server), await createDatabase()];
  await source.sql("create table log (n int); insert into log values (1)");
  const pipeline = await startMirror(service, source, destination, more);
  await pipeline.settle();
  const logged = async () => (
    await pipeline.settle(),
    destination.value("select string_agg(n::text, ' ' order by n) from log")
  );
  /** Starts it, expects a failure, and takes the way out. */
  async function failsThenResyncs(code: string) {
    await pipeline.command("start");
    expect(await pipeline.failure()).toMatchObject({ code, fix: expect.stringContaining("resync") });
    await pipeline.call("POST", "/resync", {}, 202);
    await pipeline.command("start");
    await pipeline.settle();
    await expectVerified(pipeline);
  }
  return { source, destination, pipeline, logged, failsThenResyncs };
}

async function newestLog(source: MysqlDatabase) {
  const { Log_name, File_size } = (await source.sql("show binary logs")).at(-1)!;
  return { file: Log_name as string, size: Number(File_size) };
}

async function resetStatement(database: MysqlDatabase) {
  return /^8\.0\.|MariaDB/.test(await database.value("select version()"))
    ? "reset master"
    : "reset binary logs and gtids";
}

async function purge(source: MysqlDatabase) {
  await source.sql("flush binary logs");
  await until("the old files to go", async () => {
    await source.sql(`purge binary logs to '${(await newestLog(source)).file}'`);
    return (await source.sql("show binary logs")).length === 1;
  });
}

describe.for(FLAVORS)("%s", (flavor) => {
  const mariadb = flavor === "mariadb";
  let server: Server;
  beforeAll(async () => {
    // As MySQL before 9.6 has it, so that its cascades are not in the binlog.
    server = await startMysql(flavor, { "loose-innodb-native-foreign-keys": "ON" });
  });

  test("the check names each wrong setting and missing grant, and the grants that it asks for are enough", async () => {
    const [source, destination] = [await createMysqlDatabase(server), await createDatabase()];
    await source.sql(`create table parents (id int primary key);
      create table children (id int primary key, parent int, foreign key (parent) references parents (id) on delete cascade);
      insert into parents values (1), (2); insert into children values (1, 1), (2, 2);
      create user reader identified by 'secret'; grant select on ${source.name}.* to reader;
      set global binlog_row_metadata = MINIMAL, global binlog_row_image = MINIMAL`);
    const url = Object.assign(new URL(source.url), { username: "reader", password: "secret" }).href;
    const pipeline = await service.create({
      id: `check-${flavor}`,
      source: { url },
      destination: { url: destination.url },
    });
    const { findings } = await pipeline.call("POST", "/check");
    await source.sql("set global binlog_row_metadata = FULL, global binlog_row_image = FULL");
    const grants = findings.filter(({ code }) => code === "source.privilege");
    expect(findings.map(({ code }) => code)).toEqual([
      "source.row-image",
      "source.row-metadata",
      ...grants.map(({ code }) => code),
    ]);
    expect(grants.flatMap((each) => each.tables ?? [each.table])).toHaveLength(mariadb ? 2 : 4);

    for (const { fix } of grants) await source.sql(fix);
    await pipeline.command("start");
    await pipeline.catchUp();
    await source.sql("delete from parents where id = 1");
    await pipeline.catchUp();
    expect(await destination.sql("select id from children")).toEqual([{ id: 2 }]);
    await pipeline.call("DELETE", "", undefined, 204);
  });

  test("the stream survives new binlog files, a crash, and a purge of the files that it has read", async () => {
    const { source, pipeline, logged } = await mirror(server);
    await source.sql("insert into log values (2); flush binary logs; insert into log values (3)");
    await pipeline.backlog(async () => {
      await source.sql("insert into log values (4)");
      await server.stop();
      await server.start();
      await until("the server", () => source.sql("insert into log values (5)"));
    });
    expect(await logged()).toBe("1 2 3 4 5");
    await source.sql("insert into log values (6)");
    await pipeline.settle();
    await pipeline.backlog(() => purge(source).then(() => source.sql("insert into log values (7)")));
    expect(await logged()).toBe("1 2 3 4 5 6 7");
  });

  test("a purged or reset binlog fails the pipeline until it is resynced", async () => {
    const { source, pipeline, failsThenResyncs } = await mirror(server);
    await pipeline.command("stop");
    await source.sql("insert into log values (2)");
    await purge(source);
    await failsThenResyncs("source.binlog-purged");
    await pipeline.command("stop");
    await source.sql(`insert into log values (3); ${await resetStatement(source)}`);
    await failsThenResyncs("source.rewound");
  });

  test("a write in statement format, and a damaged event, are never skipped", async () => {
    const { source, pipeline, failsThenResyncs } = await mirror(server);
    await pipeline.command("stop");
    await source.sql("set binlog_format = STATEMENT; insert into log values (2); set binlog_format = ROW");
    await failsThenResyncs("source.statement-format");

    await pipeline.command("stop");
    await source.sql("insert into log values (3)");
    const { file, size } = await newestLog(source);
    const binlog = await open(join(server.dataFolder, file), "r+");
    // The last byte of the row, which the checksum and the commit's 31 bytes follow.
    await binlog.write(Buffer.of(1), 0, 1, size - 36).finally(() => binlog.close());
    await source.sql("flush binary logs");
    await failsThenResyncs("source.undecodable");
  });

  test("an XA transaction that was prepared before a restart arrives at its commit", async () => {
    const { source, pipeline, logged } = await mirror(server);
    const [other] = [await createMysqlDatabase(server)];
    await other.sql(`xa start 'x'; insert into ${source.name}.log values (2); xa end 'x'; xa prepare 'x'`);
    await source.sql("insert into log values (3)");
    expect(await logged()).toBe("1 3");
    await pipeline.backlog(() => other.sql("xa commit 'x'"));
    expect(await logged()).toBe("1 2 3");
  });

  test.for(["position", "GTIDs", "Debezium's position"])("startAt takes %s", async (kind) => {
    const [source, destination] = [await createMysqlDatabase(server), await createDatabase()];
    await source.sql("create table log (n int); insert into log values (1)");
    const { file, size } = await newestLog(source);
    const gtids = await source.value(`select @@global.${mariadb ? "gtid_binlog_pos" : "gtid_executed"}`);
    await source.sql("insert into log values (2)");
    const events = await source.sql(`show binlog events in '${file}' from ${size}`);
    const begin = events.find(({ Info }) => Info.startsWith("BEGIN"))!.Pos;
    const startAt = kind === "GTIDs" ? gtids : `${file}:${kind === "position" ? size : begin}`;
    const pipeline = await startMirror(service, source, destination, { source: { snapshot: "never", startAt } });
    await pipeline.settle();
    expect(await destination.sql("select n from log")).toEqual([{ n: 2 }]);
  });

  test("the stream follows a failover by GTID, and refuses a replica that is behind", async () => {
    const replica = await startMysql(flavor, { "log-slave-updates": "ON", "relay-log": "relay" });
    const admin = await createMysqlDatabase(replica);
    const primary = await createMysqlDatabase(server);
    const executed = () => primary.value(`select @@global.${mariadb ? "gtid_binlog_pos" : "gtid_executed"}`);
    const { password } = new URL(server.url);
    await admin.sql(
      mariadb
        ? `reset master; set global gtid_slave_pos = '${await executed()}';
           change master to master_host = '127.0.0.1', master_port = ${server.port}, master_user = 'admin', master_password = '${password}', master_use_gtid = slave_pos`
        : `${await resetStatement(admin)}; set global gtid_purged = '${await executed()}';
           change replication source to source_host = '127.0.0.1', source_port = ${server.port}, source_user = 'admin', source_password = '${password}', source_auto_position = 1, source_ssl = 1`,
    );
    const replicate = async () =>
      admin.sql(
        `start replica; select ${mariadb ? "master_gtid_wait" : "wait_for_executed_gtid_set"}('${await executed()}', 60); stop replica`,
      );

    const { source, pipeline, logged } = await mirror(server);
    await replicate();
    const tagged = (sql: string) =>
      mariadb ? sql : `set gtid_next = 'AUTOMATIC:ops'; ${sql}; set gtid_next = AUTOMATIC`;
    await source.sql(`flush binary logs; ${tagged("insert into log values (2)")}`);
    await pipeline.settle();
    await pipeline.command("stop");
    await source.sql("insert into log values (3)");
    await pipeline.call("PUT", "", { ...pipeline.definition, source: { url: `${replica.url}/${source.name}` } });
    await pipeline.command("start");
    expect((await pipeline.failure()).code).toBe("source.replaced");

    await replicate();
    await pipeline.command("start");
    expect(await logged()).toBe("1 2 3");
    await pipeline.backlog(() => admin.sql(`insert into ${source.name}.log values (4)`));
    expect(await logged()).toBe("1 2 3 4");
    const positions = (await pipeline.items("/changes")).map(({ position }) => position);
    expect(positions).toEqual([...new Set<string>(positions)].toSorted());
    expect(positions).toHaveLength(4);
    if (mariadb) return;

    // The replica's files know nothing of the transactions that it was seeded with. The way back must not repeat those.
    await admin.sql(`flush local binary logs; insert into ${source.name}.log values (5)`).then(pipeline.settle);
    await pipeline.command("stop");
    const own = await admin.value(`select gtid_subtract(@@global.gtid_executed, '${await executed()}')`);
    await source.sql(`set global gtid_purged = '+${own}'; insert into log values (6)`);
    await pipeline.call("PUT", "", pipeline.definition);
    await pipeline.command("start");
    expect(await logged()).toBe("1 2 3 4 5 6");
  });

  test("a copy made during writes misses and repeats nothing, in MySQL without GTIDs too", async () => {
    const { source, pipeline } = await mirror(server);
    // Its AUTO_INCREMENT value moves, and must not count as a change of its definition.
    await source
      .sql("create table busy (id int auto_increment primary key) tablespace innodb_system")
      .then(pipeline.settle);
    if (!mariadb)
      await source.sql(
        ["ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF"].map((mode) => `set global gtid_mode = ${mode};`).join(""),
      );
    const traffic = { on: true };
    const writing = (async () => {
      while (traffic.on)
        await source.sql(
          "insert into log values (0); insert into busy values (); delete from log where n = 0 and rand() < 0.01",
        );
    })();
    for (let round = 0; round < 4; round++) {
      await pipeline.backlog(() => pipeline.call("POST", "/resync", { tables: ["log"] }, 202));
      await expectVerified(pipeline);
    }
    // Without the global lock, as on Amazon RDS, the tables are locked instead.
    await source.sql("revoke reload on *.* from current_user");
    if (!mariadb) await source.sql("revoke flush_tables on *.* from current_user");
    await pipeline.call("POST", "/resync", { tables: ["log"] }, 202);
    await pipeline.settle();
    await expectVerified(pipeline);
    traffic.on = false;
    await writing;
    await expectVerified(pipeline);
  });
});
