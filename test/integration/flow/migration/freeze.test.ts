import pg from "pg";
import { beforeAll, describe, expect, test } from "vitest";
import { cleanUp } from "../../../support/cleanup.ts";
import { openShell } from "../../../support/cli.ts";
import { createOwnedDatabase } from "../../../support/least-privilege.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, startPostgres } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

const FREEZE = "/cutover?freeze=true";
const WRITE = "update items set amount = amount + 1";
const SETTINGS = `select coalesce(array_agg(setconfig::text order by setrole), '{}') from pg_db_role_setting
  where setdatabase = (select oid from pg_database where datname = current_database())`;

let service;
beforeAll(async () => void (service = await startService()));

async function openSession(url: string) {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  cleanUp(() => client.end());
  return client;
}

/** Runs the statement in a new session. */
const run = async (url: string, text: string) => (await openSession(url)).query(text);

describe("Postgres", () => {
  test("an owner's freeze stops open sessions too, lasts through a restart, and gives back what was set", async () => {
    const server = await startPostgres();
    const source = await createOwnedDatabase(server);
    const neighbour = await createDatabase(server);
    await source.sql(`alter database ${source.name} set default_transaction_read_only = off;
      alter role current_user set default_transaction_read_only = off`);
    const before = await source.value(SETTINGS);
    const { destination, pipeline } = await postgresPair(service, { source });
    const [open, next] = [await openSession(source.url), await openSession(neighbour.url)];
    await open.query(`begin; ${WRITE}`);

    const reply = await pipeline.call("POST", FREEZE);
    expect(reply).toMatchObject({ migration: { stage: "cut-over", frozen: true }, reverse: null });
    expect(reply.warnings).toMatchObject([{ message: expect.stringContaining("does not carry these: owner") }]);
    await expect(open.query("commit")).rejects.toThrow();
    await next.query("create table unaffected ()");
    await server.stop();
    await server.start();
    await expect(run(source.url, WRITE)).rejects.toThrow("read-only");
    expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
    expect(await destination.value("select sum(amount)::int from items")).toBe(55);

    const pooled = await openSession(source.url);
    const shell = await openShell({ embedded: true });
    expect((await shell.run(["unfreeze", pipeline.id, "--url", service.url])).stdout).toContain("is lifted");
    await expect(pooled.query("select")).rejects.toThrow();
    await run(source.url, WRITE);
    expect(await source.value(SETTINGS)).toEqual(before);
    expect(await pipeline.status()).toMatchObject({ migration: { frozen: false } });
    expect(await pipeline.call("POST", "/unfreeze")).toEqual({ lifted: false });
  });

  test("what would keep a freeze from holding is refused before anything changes", async () => {
    const source = await createOwnedDatabase(await startPostgres({ settings: { max_prepared_transactions: "2" } }));
    const { pipeline } = await postgresPair(service, { source });
    const refusal = (status: number) => pipeline.call("POST", FREEZE, undefined, status);
    const admin = await openSession(source.adminUrl);
    const owner = new URL(source.url).username;

    expect((await refusal(422)).fix).toContain("Close the sessions of superusers");
    await admin.query(
      `alter database ${source.name} owner to current_user; grant create on database ${source.name} to ${owner}`,
    );
    expect(await refusal(422)).toMatchObject({
      code: "source.cannot-freeze",
      fix: `ALTER DATABASE ${source.name} OWNER TO ${owner};`,
    });
    await admin.query(`alter database ${source.name} owner to ${owner}; create role app login password 'app';
      alter role app set default_transaction_read_only = off`);
    expect((await refusal(422)).fix).toBe("ALTER ROLE app RESET default_transaction_read_only;");
    await admin.query("alter role app reset all");
    await admin.end();
    const app = await openSession(Object.assign(new URL(source.url), { username: "app", password: "app" }).href);
    expect((await refusal(422)).fix).toBe(`GRANT pg_signal_backend TO ${owner};`);
    await app.end();
    await source.sql(`begin; ${WRITE}; prepare transaction 'open'`);
    expect(await refusal(409)).toMatchObject({ code: "pipeline.prepared-transaction" });

    expect(await pipeline.eventTypes()).not.toContain("CUTOVER_BEGUN");
    expect(await source.value(SETTINGS)).toEqual([]);
  });

  test("a write that gets round the freeze undoes the cutover, or is reported afterwards", async () => {
    const { source, pipeline, expectSame } = await postgresPair(service);
    const goRound = () => run(source.url, `begin read write; ${WRITE}; commit`);
    let refused;
    const asking = pipeline.call("POST", FREEZE, undefined, 409).finally(() => (refused = true));
    await until("the refusal", async () => (await goRound().catch(() => {}), refused));
    expect(await asking).toMatchObject({ code: "pipeline.source-written" });
    await run(source.url, WRITE);
    expect(await expectSame()).toMatchObject({ status: "RUNNING", migration: null });
    expect((await pipeline.eventTypes()).filter((type) => type.startsWith("CUT"))).toEqual([
      "CUTOVER_BEGUN",
      "CUTOVER_UNDONE",
    ]);

    await pipeline.call("POST", FREEZE);
    await goRound();
    const late = { code: "source.written-after-cutover" };
    expect(await pipeline.call("DELETE", "?finish=true", undefined, 409)).toMatchObject(late);
    expect(await pipeline.status()).toMatchObject({ warnings: [late] });
    await pipeline.call("DELETE", "", undefined, 204);
    await expect(run(source.url, WRITE)).rejects.toThrow("read-only");
    expect((await (await openShell({ embedded: true })).run(["unfreeze", source.url])).code).toBe(0);
    await run(source.url, WRITE);
  });
});

test.for([
  ["mariadb", "TRIGGER"],
  ["mysql", "ALTER, CREATE, DROP"],
] as const)("in %s, a plain user freezes one database once it has %s", async ([flavor, rights]) => {
  const [source, neighbour] = [await createMysqlDatabase(flavor), await createMysqlDatabase(flavor)];
  const user = source.name;
  await source.sql(`create table items (id int primary key, amount int); insert into items values (1, 1);
    create user ${user} identified by 'secret'; grant select on ${source.name}.* to ${user};
    grant replication slave, replication client, reload, process on *.* to ${user}`);
  const url = Object.assign(new URL(source.url), { username: user, password: "secret" }).href;
  const pipeline = await startMirror(service, { url }, await createDatabase());
  await pipeline.settle();

  const { code, fix } = await pipeline.call("POST", FREEZE, undefined, 422);
  expect([code, fix]).toEqual(["source.cannot-freeze", expect.stringContaining(`GRANT ${rights} ON`)]);
  await source.sql(fix);
  cleanUp(() => pipeline.call("POST", "/unfreeze"));
  await pipeline.call("POST", FREEZE);
  for (const write of [WRITE, "insert into items values (2, 2)", "delete from items"])
    await expect(source.sql(write)).rejects.toThrow(/frozen|read only/);
  await neighbour.sql("create table unaffected (id int); insert into unaffected values (1)");
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true, tables: [{ rows: 1 }] });

  expect(await pipeline.call("POST", "/unfreeze")).toEqual({ lifted: true });
  await source.sql(WRITE);
  expect([await source.sql("show triggers"), (await source.sql("show tables")).length]).toEqual([[], 1]);
});
