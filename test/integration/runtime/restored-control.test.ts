import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openShell } from "../../support/cli.ts";
import { startNats } from "../../support/nats.ts";
import { addItems, postgresPair } from "../../support/postgres-pair.ts";
import { createDatabase } from "../../support/postgres.ts";
import { startService } from "../../support/service.ts";
import { until } from "../../support/until.ts";
import { startReceiver } from "../../support/webhook.ts";

const TABLES = ["pipelines", "pipeline_events", "debezium_offsets", "record_tables"];
const RESTORED = { status: "FAILED", error: { code: "control.restored" } };
const MASKED = [{ table: "public.items", columns: { note: { transforms: [{ type: "mask" }] } } }];

/** A running pipeline whose control database has just been backed up. */
async function backedUp(feed?: { url: string }, env = {}) {
  const [control, source, destination] = [await createDatabase(), await createDatabase(), await createDatabase()];
  let service = await startService({ SYNCFLOW_DATABASE_URL: control.url, ...env });
  const { pipeline } = await postgresPair(service, {
    source,
    destination,
    definition: feed && { destination: { url: feed.url } },
  });
  const copies = TABLES.map((table) => `create table backup.${table} as table ${table};`);
  await control.sql(`begin isolation level repeatable read; create schema backup; ${copies.join("")} commit`);

  async function restore(changedEnv = {}) {
    await service.stop();
    const inserts = TABLES.map((table) => `insert into ${table} table backup.${table};`);
    await control.sql(`delete from pipelines; update backup.pipelines set owner = null; ${inserts.join("")}`);
    service = await startService({ ...service.env, ...changedEnv });
    return service.pipeline(pipeline.id);
  }
  return { control, source, destination, pipeline, restore, url: () => service.url };
}

test("a definition from before an edit does not run until it is stored again", async () => {
  const { source, destination, pipeline, restore } = await backedUp();
  const masked = { ...(await pipeline.call("GET")), mappings: MASKED };
  await pipeline.command("stop");
  for (let edits = 0; edits < 3; edits++) await pipeline.call("PUT", "", masked);
  await pipeline.command("start");
  await pipeline.catchUp();

  const restored = await restore();
  await source.sql("insert into items values (11, 1, 'secret')");
  await restored.reaches({ ...RESTORED, cutOver: null });
  await restored.call("POST", "/resync", undefined, 202);
  await restored.call("POST", "/capture/start?force=true");
  await restored.reaches(RESTORED);
  expect((await restored.call("POST", "/dead-letters/replay", undefined, 409)).code).toBe("control.restored");
  expect(await destination.value("select count(*)::int from items")).toBe(10);

  await restored.call("PUT", "", masked);
  await restored.command("start");
  await restored.catchUp();
  expect(await destination.value("select note from items where id = 11")).toBe("******");
});

test("a feed's edit is remembered by its queue, even after all kept changes have expired", async () => {
  const { source, pipeline, restore } = await backedUp(await startReceiver(), { SYNCFLOW_REPLAY_MAX_AGE: "1ms" });
  await pipeline.command("stop");
  await pipeline.call("PUT", "", { ...(await pipeline.call("GET")), mappings: MASKED });
  await pipeline.command("start");
  await pipeline.catchUp();
  await until("the changes to expire", async () => (await pipeline.items("/changes")).length === 0);
  // Not every source can remember it.
  await source.sql("delete from pg_description where classoid = 'pg_publication'::regclass");
  await (await restore()).reaches(RESTORED);
});

test("a feed's edit is remembered by its source, though the broker is lost too", async () => {
  const { pipeline, restore } = await backedUp(await startReceiver());
  await pipeline.command("stop");
  await pipeline.call("PUT", "", { ...(await pipeline.call("GET")), mappings: MASKED });
  await pipeline.command("start");
  await pipeline.catchUp();
  const restored = await restore({ SYNCFLOW_NATS_URL: (await startNats()).url });
  await restored.reaches(RESTORED);
  await restored.call("POST", "/resync", undefined, 202);
  await restored.call("POST", "/capture/start");
  await restored.reaches(RESTORED);
});

test("a feed runs after an edit to a user who does not own its publication", async () => {
  const { source, pipeline } = await backedUp(await startReceiver());
  const role = `${source.name}_next`;
  await source.sql(`create role ${role} login replication password 'next'; alter table items owner to ${role}`);
  const url = Object.assign(new URL(source.url), { username: role, password: "next" }).href;
  await pipeline.command("stop");
  await pipeline.call("PUT", "", { ...(await pipeline.call("GET")), source: { url } });
  await pipeline.command("start");
  await pipeline.catchUp();
});

test("apply stores a definition again after a restore, though it is unchanged, and starts the pipeline", async () => {
  const { source, destination, pipeline, restore, url } = await backedUp();
  await pipeline.command("stop");
  await pipeline.call("PUT", "", pipeline.definition);
  await pipeline.command("start");
  await pipeline.catchUp();
  const restored = await restore();
  await restored.reaches(RESTORED);

  const shell = await openShell({ embedded: true });
  const file = join(shell.folder, "pipeline.json");
  await writeFile(file, JSON.stringify(pipeline.definition));
  const apply = async () => JSON.parse((await shell.run(["apply", file, "--json", "--url", url()])).stdout).items;
  expect(await apply()).toMatchObject([{ change: "updated", status: "RUNNING" }]);
  await source.sql(addItems(11, 11));
  await restored.catchUp();
  expect(await destination.value("select count(*)::int from items")).toBe(11);
  expect(await apply()).toMatchObject([{ change: "unchanged", status: "RUNNING" }]);
});

test("a cutover that only the destination remembers still needs force", async () => {
  const { control, source, destination, pipeline, restore } = await backedUp();
  const { cutOver } = await pipeline.call("POST", "/cutover");
  await source.sql(addItems(11, 11));

  let restored = await restore();
  await restored.reaches({ ...RESTORED, cutOver });
  await restored.call("POST", "/capture/start?force=true");
  await restored.reaches(RESTORED);
  await restored.call("PUT", "", await restored.call("GET"));
  await restored.command("start", 409);
  expect(await destination.value("select count(*)::int from items")).toBe(10);

  // This time the definition is stored again before any run has looked at the destination.
  await control.sql("update backup.pipelines set sequence = 0; delete from backup.pipeline_events");
  restored = await restore();
  await restored.call("PUT", "", await restored.call("GET"));
  // The reply is 409, unless the run takes longer to connect than a start waits.
  await restored.command("start").catch(() => {});
  await restored.reaches({ status: "STOPPED", cutOver });
  await restored.call("POST", "/capture/start?force=true");
  expect(await restored.catchUp()).toMatchObject({ eventCount: 11, cutOver: null });
});
