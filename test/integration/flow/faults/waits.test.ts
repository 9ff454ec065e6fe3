import { expect, test } from "vitest";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { connectMysql } from "../../../support/mysql-servers.ts";
import { createMysqlDatabase, FLAVORS } from "../../../support/mysql.ts";
import { holdOpen } from "../../../support/postgres-faults.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, startPostgres } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";
import { startReceiver } from "../../../support/webhook.ts";

const service = await startService();
// On the shared server, a writer that waits would hold up the slots of other tests.
const withoutSlots = await startPostgres();
const NAMED = "set local application_name = 'nightly report';";
const SESSION = /pid \d+ \(user "\w+", application "nightly report", in a transaction for \d+ s\)/;

/** Waits until the cause of the lag has this code and its message matches. */
const waitsFor = (pipeline, code: string, message: RegExp) =>
  pipeline.reaches({ lag: { cause: { code, message: expect.stringMatching(message) } } });

test("locks, a standby, a start and a slow receiver each have a name, and a long wait is a logged warning", async () => {
  // Each takes some seconds of waiting and no work, so they share that time.
  const cases = [
    rowLock,
    longTransaction,
    sourceLocks,
    lockedStart,
    standby,
    slowReceiver,
    lockedMysqlSource,
    ...FLAVORS.flatMap(mysqlLocks),
  ];
  await Promise.all(cases.map((each) => each()));
});

async function rowLock() {
  const destination = await createDatabase(withoutSlots);
  const { source, pipeline, expectSame } = await postgresPair(service, { destination });
  const commit = await holdOpen(destination, `${NAMED} update items set note = 's3cret' where id = 1`);
  await source.sql("update items set amount = 0");
  await waitsFor(pipeline, "destination.lock-wait", SESSION);
  const status = await pipeline.reaches({ warnings: [{ code: "destination.lock-wait", table: "public.items" }] });
  const logged = (text: string) => service.logged.find((line) => line.includes(pipeline.id) && line.includes(text));
  const line = await until("the log line", () => logged("nightly report"));
  expect(JSON.stringify(status) + line).not.toContain("s3cret");
  await commit();
  await expectSame();
  await pipeline.reaches({ warnings: [], lag: { cause: null } });
  await pipeline.command("pause");
  await waitsFor(pipeline, "pipeline.paused", /resumed/);
}

async function longTransaction() {
  const source = await createDatabase(await startPostgres());
  const { pipeline, expectSame } = await postgresPair(service, { source });
  const commit = await holdOpen(source, `${NAMED} ${addItems(11, 11)}`);
  await source.sql("create table later (id int primary key)");
  await waitsFor(pipeline, "source.cut-waiting", SESSION);
  await commit();
  await expectSame();
  await pipeline.reaches({ lag: { cause: null } });
}

async function sourceLocks() {
  for (const [table, lock, purpose] of [
    [ITEMS, "lock items in share update exclusive mode", "publication"],
    ["create table items (id int)", "select from items", "replica identity"],
  ]) {
    const { source, pipeline, expectSame } = await postgresPair(service, { atSource: table, start: false });
    const commit = await holdOpen(source, `${NAMED} ${lock}`);
    await pipeline.command("start");
    await waitsFor(pipeline, "source.lock-wait", new RegExp(`public.items.*${SESSION.source}.*${purpose}`));
    await commit();
    await expectSame();
    await pipeline.reaches({ lag: { cause: null } });
  }
}

async function lockedStart() {
  const destination = await createDatabase(withoutSlots);
  const { pipeline, expectSame } = await postgresPair(service, { destination, atDestination: ITEMS, start: false });
  const commit = await holdOpen(destination, `${NAMED} lock items`);
  const starting = pipeline.command("start");
  expect(await waitsFor(pipeline, "destination.lock-wait", SESSION)).toMatchObject({ status: "STOPPED" });
  await commit();
  await starting;
  await expectSame();
}

async function standby() {
  const destination = await createDatabase(await startPostgres());
  const { source, pipeline, expectSame } = await postgresPair(service, { destination });
  const setStandbys = async (names: string) => {
    await destination.sql(`alter system set synchronous_standby_names = '${names}'`);
    await destination.sql("select pg_reload_conf()");
  };
  await setStandbys("absent");
  let id = 10;
  await until("a commit to wait", async () => {
    await source.sql(addItems(++id, id));
    return (await pipeline.status()).lag.cause?.code === "destination.standby-wait";
  });
  await setStandbys("");
  await expectSame();
}

async function slowReceiver() {
  const [source, receiver] = [await createDatabase(), await startReceiver()];
  await source.sql(ITEMS);
  const pipeline = await startMirror(service, source, receiver);
  await pipeline.catchUp();
  let accept: (status: number) => void;
  const accepted = new Promise<number>((resolve) => (accept = resolve));
  receiver.answer = () => accepted;
  await source.sql(addItems(1, 1));
  await waitsFor(pipeline, "destination.slow", /batch/);
  accept!(204);
  await pipeline.catchUp();
}

async function lockedMysqlSource() {
  const [source, destination] = [await createMysqlDatabase("mariadb"), await createDatabase()];
  await source.sql("create table items (id int primary key); insert into items values (1)");
  const pipeline = await startMirror(service, source, destination);
  await pipeline.catchUp();
  await source.sql("lock tables items write");
  await pipeline.call("POST", "/resync", {}, 202);
  await waitsFor(pipeline, "source.lock-wait", /lock/);
  await source.sql("unlock tables");
  await pipeline.catchUp();
  await pipeline.reaches({ lag: { cause: null } });
}

function mysqlLocks(flavor) {
  return ["update items set note = 'x'", "lock tables items write"].map((lock) => async () => {
    const [source, destination] = [await createDatabase(), await createMysqlDatabase(flavor)];
    await source.sql(ITEMS + addItems(1, 1));
    const pipeline = await createMirror(service, source, destination, {});
    await pipeline.command("start");
    await pipeline.catchUp();
    const holder = await connectMysql(destination.url);
    try {
      await holder.query(`set autocommit = 0; ${lock}`);
      await source.sql("update items set amount = 0");
      await waitsFor(pipeline, "destination.lock-wait", new RegExp(`connection ${holder.threadId} \\(user "|more`));
    } finally {
      holder.destroy();
    }
    await pipeline.catchUp();
    await pipeline.remove();
  });
}
