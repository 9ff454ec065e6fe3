import { writeFile } from "node:fs/promises";
import { Readable } from "node:stream";
import { describe, expect, test } from "vitest";
import { restoreState } from "../../actors/restore-state.ts";
import { parseDefinition } from "../../src/config/definition/parse.ts";
import { createMysqlDestination } from "../../src/connectors/mysql/destination/destination.ts";
import { createPostgresDestination } from "../../src/connectors/postgres/destination/destination.ts";
import { catalogStateOf } from "../../src/connectors/postgres/source/catalog/catalog-state.ts";
import { parseOffset } from "../../src/connectors/postgres/source/offset.ts";
import { loadCipher } from "../../src/control/cipher.ts";
import { ControlDatabase } from "../../src/control/database.ts";
import { EventLog } from "../../src/control/event-log.ts";
import { Lease } from "../../src/control/lease.ts";
import { migrate } from "../../src/control/migrate.ts";
import { PipelineStore } from "../../src/control/pipeline-store.ts";
import { PipelineTable } from "../../src/control/pipeline-table.ts";
import { accessFile, loadOrCreateAccess } from "../../src/embedded/access.ts";
import { replayOrDiscardWithoutRun } from "../../src/flow/dead-letters/replay-or-discard.ts";
import { replayDeadLetter } from "../../src/flow/dead-letters/replay.ts";
import { openDestination } from "../../src/flow/delivery/open-destination.ts";
import { openDatabase, testSignal } from "../contract/database.ts";
import { readFixture, releasesWith, SECRET_KEY } from "../fixtures/formats/releases.ts";
import { cleanUp, temporaryFolder } from "../support/cleanup.ts";
import { createMysqlDatabase } from "../support/mysql.ts";
import { createDatabase } from "../support/postgres.ts";

/** Above every epoch that a release has stored. */
const LATER_EPOCH = 2 ** 52;

// No service is started on these: the servers that their definitions name are gone.
describe.each(releasesWith("control.sql"))("what release %s stored", (release) => {
  async function restore(file: string) {
    const database = await createDatabase();
    await database.sql(readFixture(release, file));
    return database;
  }

  async function openControl(id: string) {
    const restored = await restore("control.sql");
    const database = new ControlDatabase({ connectionString: restored.url });
    cleanUp(async () => database.close());
    await migrate(database);
    const pipelines = new PipelineTable(database, await loadCipher(database, SECRET_KEY));
    const [head] = await pipelines.summaries(id);
    return { restored, database, pipelines, head, store: new PipelineStore(database, head) };
  }

  async function restoreDestination() {
    const control = await openControl("shop");
    const database = await restore("postgres-destination.sql");
    const destination = createPostgresDestination(control.head, { url: database.url });
    let epoch = LATER_EPOCH;
    const parts = {
      control: { revision: 1, lastCutOver: () => 0 },
      destination,
      store: control.store,
      definition: await control.pipelines.definition(control.head),
    };
    return {
      ...control,
      database,
      connect: () => openDatabase(destination, ++epoch),
      replayAll: () => replayOrDiscardWithoutRun(parts, { action: "replay" }, ++epoch, testSignal(), testSignal()),
    };
  }

  test("definitions decrypt and are still valid, and the event log folds as it did", async () => {
    const { restored, database, pipelines, head } = await openControl("eventful");
    expect((await pipelines.definition(head)).source.url).toBe("postgres://app:secret@a.invalid/a");
    const log = new EventLog(database, new Lease(database, "reader"));
    for (const each of await pipelines.summaries()) {
      const definition = await pipelines.definition(each);
      expect(parseDefinition(definition)).toEqual(definition);
      const entries = await log.read(each, 0, 1000);
      expect(entries).toHaveLength(each.sequence);
      let state = restoreState([]);
      for (const entry of entries) expect((state = restoreState([entry.event], state)).value).toEqual(entry.state);
    }
    expect(await restored.value("select count(distinct type)::int from pipeline_events")).toBeGreaterThanOrEqual(18);

    await restored.sql("update pipeline_events set version = 99");
    await expect(log.read(head, 0, 1)).rejects.toMatchObject({ code: "control.newer-schema" });
  });

  test("a webhook's checkpoint, dead letter and resync request", async () => {
    const { store } = await openControl("hook");
    expect(await store.stateStore(LATER_EPOCH).load()).toMatchObject({
      checkpoint: { eventCount: 3 },
      tables: [{ state: { source: { shape: { name: "items" } }, copy: null }, eventCount: 3 }],
    });
    expect(await Readable.from(store.deadLetters({ limit: 10 })).toArray()).toMatchObject([
      { id: 1, status: "pending", after: "3\t-3\t\\N\t\\N\n" },
    ]);
    expect(await store.resyncRequests(0)).toMatchObject([{ tables: ["public.items"] }]);
  });

  test("a destination's checkpoint and ownerships, with a copy that is halfway", async () => {
    const { store, connect } = await restoreDestination();
    const session = await connect();
    const { checkpoint, tables } = await session.state.load();
    expect(checkpoint.eventCount).toBe(4);
    expect(await store.loadOffset()).toMatchObject({ frame: checkpoint.frame, offset: checkpoint.offset });
    expect(parseOffset(checkpoint.offset)).toMatchObject({ timeline: 1, lsn: expect.stringMatching(/^\w+\/\w+$/) });

    const [items, parcels] = tables.map(({ state }) => state);
    const { leaves } = catalogStateOf(parcels.source);
    expect(items.copy).toBeNull();
    expect(JSON.parse(parcels.copy.cursor)).toEqual({ leaves: [leaves[1].oid], page: 0 });
    const target = await session.tables.target(items.source.shape.id);
    expect(target).toMatchObject({ name: "items", mode: "mirror", key: [0], types: [{ kind: "enum" }] });
  });

  test("dead letters are listed, and replay", async () => {
    const { database, store, replayAll } = await restoreDestination();
    expect(await Readable.from(store.deadLetters({ limit: 10 })).toArray()).toMatchObject([
      { status: "pending" },
      { status: "pending" },
    ]);
    await database.sql("alter table items drop constraint positive");
    await replayAll();
    expect(await Readable.from(store.deadLetters({ status: "replayed", limit: 10 })).toArray()).toHaveLength(2);
    expect(await database.sql("select * from items where amount < 0 order by id")).toEqual([
      { id: 2, amount: -2, note: "tab\t, é and 🙂", mood: "glad" },
      { id: 3, amount: -3, note: null, mood: null },
    ]);
  });

  test("the same, marked as a later build's, is refused", async () => {
    const { database, replayAll, connect } = await restoreDestination();
    const later = (column: string) => `${column} = regexp_replace(${column}, '"version":\\d+', '"version":99')`;
    const refusal = { code: "destination.format" };
    await database.sql(`update syncflow.dead_letters set ${later("letter")}`);
    await expect(replayAll()).rejects.toMatchObject(refusal);
    await database.sql(`update syncflow.checkpoints set ${later("checkpoint")}`);
    await expect((await connect()).state.load()).rejects.toMatchObject(refusal);
    await database.sql("update syncflow.format set version = 99");
    await expect(connect()).rejects.toMatchObject(refusal);
    expect(() => parseOffset('{"version":99}')).toThrow("format 99");
    expect(() => catalogStateOf({ basis: '{"version":99}' })).toThrow("format 99");
  });
});

test.each(releasesWith("mysql-destination.sql"))("a MySQL destination of release %s opens", async (release) => {
  const database = await createMysqlDatabase("mariadb");
  await database.sql(readFixture(release, "mysql-destination.sql").replaceAll("DATABASE_NAME", database.name));
  await database.sql("alter table items drop constraint positive");
  const [identity] = await database.sql("select pipeline_id as id, instance from syncflow_checkpoints");
  const destination = createMysqlDestination(identity, { url: database.url });
  const options = { epoch: LATER_EPOCH, signal: testSignal(), existing: "fail" };
  const { state, path } = await openDestination(destination, options);
  expect(await state.load()).toMatchObject({ checkpoint: { eventCount: 2 }, tables: [{ state: { copy: null } }] });
  expect(await state.pendingDeadLetters()).toMatchObject([{ id: 1 }]);

  await state.begin();
  expect(await replayDeadLetter(path, await state.deadLetter(1))).toMatchObject({ status: "replayed" });
  await state.commit(null);
  expect(await database.value("select amount from items where id = 2")).toBe(-2);

  await database.sql("update syncflow_format set version = 99");
  await expect(destination.connect(LATER_EPOCH + 1, testSignal())).rejects.toMatchObject({
    code: "destination.format",
  });
});

test.each(releasesWith("access.json"))("an embedded server of release %s keeps its password", async (release) => {
  const [folder, text] = [await temporaryFolder(), readFixture(release, "access.json")];
  await writeFile(accessFile(folder), text);
  expect((await loadOrCreateAccess(folder)).password).toBe(JSON.parse(text).password);

  await writeFile(accessFile(folder), JSON.stringify({ ...JSON.parse(text), version: 99 }));
  await expect(loadOrCreateAccess(folder)).rejects.toMatchObject({ code: "control.data-dir-damaged" });
});
