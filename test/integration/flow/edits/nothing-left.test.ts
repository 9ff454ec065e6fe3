import { once } from "node:events";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { Replays } from "../../../../src/flow/replay/replay.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { holdOpen, OWN_SLOT } from "../../../support/postgres-faults.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, type TestDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

let service: Awaited<ReturnType<typeof startService>>;
beforeAll(async () => void (service = await startService()));

const OBJECTS = `select slot_name ${OWN_SLOT} union all select pubname from pg_publication
  union all select relname from pg_class where relreplident = 'f'`;
const WAITING = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
const waits = async (database: TestDatabase) => (await database.sql(WAITING)).length > 0;

/** Sends a request, hangs up once it waits for a lock, and expects that wait to end while the lock is still held. */
async function hangUpOn(path: string, isWaiting: () => Promise<boolean>, body?: object) {
  const caller = new AbortController();
  const sent = service.send(path, { method: "POST", signal: caller.signal, body: JSON.stringify(body) });
  await until("the request to wait for a lock", isWaiting);
  caller.abort();
  await expect(sent).rejects.toThrow();
  await until("the wait to end", async () => !(await isWaiting()));
}

test("a former source's objects are named, and go with the pipeline", async () => {
  const { source, pipeline } = await postgresPair(service, { atSource: "create table bare (id int)" });
  const second = await createDatabase();
  await pipeline.command("stop");
  const pointAt = (url: string) => pipeline.call("PUT", "", { ...pipeline.definition, source: { url } });
  await pointAt(source.url.replace("127.0.0.1", "localhost"));
  expect((await pipeline.status()).warnings).toEqual([]);

  expect(JSON.stringify(await pointAt(second.url))).not.toContain(source.name);
  const slot = await source.value(`select slot_name ${OWN_SLOT}`);
  const warning = {
    code: "pipeline.left-behind",
    message: expect.stringMatching(`${source.name} .*the slot ${String(slot)}`),
  };
  expect((await pipeline.status()).warnings).toMatchObject([warning]);
  expect((await pipeline.call("POST", "/check")).findings).toContainEqual(expect.objectContaining(warning));
  await pipeline.call("DELETE", "", undefined, 204);
  expect(await source.sql(OBJECTS)).toEqual([]);
});

test("a refused delete changes nothing, and a forced one names what it leaves", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql("create table bare (id int)");
  const pipeline = await startMirror(service, source, destination);
  await pipeline.catchUp();
  const objects = await source.sql(OBJECTS);

  const commit = await holdOpen(source, "select from bare");
  expect(await pipeline.call("DELETE", "", undefined, 422)).toMatchObject({ code: "source.contention" });
  await commit();
  await source.sql(`alter database ${destination.name} allow_connections false`);
  await pipeline.call("DELETE", "", undefined, 422);
  await source.sql(`alter database ${destination.name} allow_connections true`);
  expect(await source.sql(OBJECTS)).toEqual(objects);
  await source.sql("insert into bare values (1)");
  expect(await pipeline.catchUp()).toMatchObject({ status: "RUNNING", eventCount: 1 });

  await destination.sql(`alter database ${source.name} allow_connections false`);
  const { headers } = await pipeline.remove();
  expect(decodeURIComponent(headers.get("SyncFlow-Left-Behind")!)).toContain(`the slot ${objects[0].slot_name}`);
  await destination.sql(`alter database ${source.name} allow_connections true`);
});

test("a pipeline that was edited but never started is deleted without its servers", async () => {
  const { url } = await createDatabase();
  const pipeline = await createMirror(service, { url: `${url}_missing` }, { url }, {});
  await pipeline.call("PUT", "", pipeline.definition);
  await pipeline.command("start", 422);
  await pipeline.call("DELETE", "", undefined, 204);
});

test("a stop frees the locks of a batch that waits for another, in Postgres", async () => {
  const { source, destination, pipeline, expectSame } = await postgresPair(service);
  const commit = await holdOpen(destination, "lock items in share mode");
  await source.sql(addItems(11, 50_000));
  await until("the batch to wait", () => waits(destination));
  await pipeline.command("stop");
  await until("the wait to end", async () => !(await waits(destination)));
  await commit();
  await pipeline.command("start");
  await expectSame();
});

test("a stop frees the locks of a batch that waits for a row, in MariaDB", async () => {
  const [source, destination] = [await createDatabase(), await createMysqlDatabase("mariadb")];
  await source.sql(ITEMS + addItems(1, 2));
  const pipeline = await startMirror(service, source, destination);
  await pipeline.catchUp();
  await destination.sql("begin; select * from items for update");
  await source.sql("update items set amount = 0");
  const others = "select info from information_schema.processlist where db = database() and id <> connection_id()";
  await until("the batch to wait", async () => (await destination.sql(`${others} and info like '%items%'`)).length);
  await pipeline.command("stop");
  await until("its sessions to end", async () => (await destination.sql(others)).length === 0);
  await destination.sql("commit");
});

test("a caller who hangs up on a check, plan, start, replay or cutover leaves nothing waiting", async () => {
  const atDestination = "create table items (id serial primary key, amount int, note text)";
  const atSource = `${atDestination}; ${addItems(1, 3)} select setval('items_id_seq', 3)`;
  const { destination, pipeline } = await postgresPair(service, { atSource, atDestination, start: false });
  const isWaiting = () => waits(destination);
  let commit = await holdOpen(destination, "lock items");
  await hangUpOn(`${pipeline.path}/check`, isWaiting);
  await hangUpOn("/api/plan", isWaiting, pipeline.definition);
  await hangUpOn(`${pipeline.path}/capture/start`, isWaiting);
  await commit();
  expect(await pipeline.eventTypes()).toEqual([]);

  await pipeline.command("start");
  await pipeline.catchUp();
  const other = await createDatabase();
  await other.sql(atDestination);
  await holdOpen(other, "lock items");
  await hangUpOn(`${pipeline.path}/replay`, () => waits(other), { destination: { url: other.url } });

  commit = await holdOpen(destination, "alter sequence items_id_seq restart");
  await hangUpOn(`${pipeline.path}/cutover`, isWaiting);
  await commit();
  expect(await pipeline.catchUp()).toMatchObject({ status: "RUNNING", cutOver: null });
  expect(service.logged.join()).not.toContain("failed unexpectedly");
});

test("a replay whose clean-up waits for a lock ends after a hang-up, and the next one cleans up", async () => {
  const { pipeline } = await postgresPair(service);
  const other = await createDatabase();
  const body = { destination: { url: other.url, existing: "replace" } };
  await pipeline.call("POST", "/replay", body);
  const commit = await holdOpen(other, "lock items in share mode");
  let commitOwnTable;
  async function isWaiting() {
    if (!(await waits(other))) return false;
    // By now the replay has made its checkpoint, which the clean-up must delete.
    commitOwnTable ??= await holdOpen(other, "lock syncflow.processed_events in share mode");
    return true;
  }
  await hangUpOn(`${pipeline.path}/replay`, isWaiting, body);
  await until("the log line", () =>
    service.logged.some((line) => /left-behind/.test(line) && line.includes(other.name)),
  );
  await until("the wait to end", async () => !(await waits(other)));
  await commit();
  await commitOwnTable();
  expect(await pipeline.call("POST", "/replay", body)).toMatchObject({ warnings: [] });
});

test("a caller who hangs up on a page of changes ends its reading", async () => {
  const { pipeline } = await postgresPair(service);
  const caller = new AbortController();
  const spy = vi.spyOn(Replays.prototype, "changes");
  onTestFinished(() => spy.mockRestore());
  spy.mockImplementationOnce(async function (this: Replays, range, limit, signal) {
    caller.abort();
    await once(signal!, "abort");
    return this.changes(range, limit, signal);
  });
  await expect(service.send(`${pipeline.path}/changes`, { signal: caller.signal })).rejects.toThrow();
  await expect.poll(() => spy.mock.settledResults.map(({ type }) => type)).toEqual(["rejected", "rejected"]);
  expect(service.logged.join()).not.toContain("failed unexpectedly");
});

test("in MariaDB, a caller who hangs up on a check, start, verify or replay leaves nothing waiting", async () => {
  const source = await createDatabase();
  const [destination, other] = [await createMysqlDatabase("mariadb"), await createMysqlDatabase("mariadb")];
  await source.sql(ITEMS + addItems(1, 2));
  const lockWaits = `select id from information_schema.processlist where db = database() and state like 'Waiting for table%'`;
  const waitsIn = (database) => async () => (await database.sql(lockWaits)).length > 0;
  for (const database of [destination, other])
    await database.sql("create table items (id int primary key, amount int, note text); lock tables items write");
  const pipeline = await createMirror(service, source, destination, {});
  await hangUpOn(`${pipeline.path}/check`, waitsIn(destination));
  await hangUpOn(`${pipeline.path}/capture/start`, waitsIn(destination));
  await destination.sql("unlock tables");
  await pipeline.command("start");
  await pipeline.catchUp();

  await hangUpOn(`${pipeline.path}/replay`, waitsIn(other), { destination: { url: other.url } });
  await destination.sql("lock tables items write");
  await hangUpOn(`${pipeline.path}/verify`, waitsIn(destination), {});
  for (const database of [destination, other]) await database.sql("unlock tables");
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
});

test.for(["start", "stop"])(
  "a caller who hangs up on a dead letter's replay leaves nothing waiting, after a %s",
  async (word) => {
    const atDestination =
      "create table items (id int primary key, amount int constraint few check (amount < 10), note text)";
    const { destination, pipeline } = await postgresPair(service, { atDestination });
    await pipeline.command(word);
    await destination.sql("alter table items drop constraint few");
    const commit = await holdOpen(destination, "lock items in share mode");
    await hangUpOn(`${pipeline.path}/dead-letters/replay`, () => waits(destination));
    await commit();
    expect(await pipeline.items("/dead-letters")).toMatchObject([{ status: "pending" }]);
    expect((await pipeline.call("POST", "/dead-letters/replay")).items).toMatchObject([{ status: "replayed" }]);
  },
);

test("only one direction of a circle runs, unless the directions have different tables", async () => {
  const [left, right] = [await createDatabase(), await createDatabase()];
  for (const side of [left, right])
    await side.sql("create table a (id int primary key); create table b (like a including all)");
  async function between(from: TestDatabase, to: TestDatabase, table: string) {
    const alias = { url: to.url.replace("127.0.0.1", "localhost") };
    const pipeline = await createMirror(service, from, alias, { source: { tables: [table], snapshot: "never" } });
    cleanUp(pipeline.remove);
    return pipeline;
  }
  const [there, back, apart] = [
    await between(left, right, "a"),
    await between(right, left, "a"),
    await between(right, left, "b"),
  ];
  await there.command("start");
  await apart.command("start");
  expect(await back.command("start", 422)).toMatchObject({
    code: "pipeline.circle",
    detail: expect.stringContaining(there.id),
  });
  await there.command("stop");

  const starts = await Promise.all([there, back].map(({ path }) => service.request("POST", `${path}/capture/start`)));
  expect(starts.map(({ body }) => body.code)).toContain("pipeline.circle");
  await there.command("stop");
  await back.command("start");
});
