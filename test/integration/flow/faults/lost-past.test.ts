import { beforeAll, expect, test } from "vitest";
import { backUp, dropSlot, OWN_SLOT } from "../../../support/postgres-faults.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, startPostgres } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

const MISSED = "delete from items where id <= 3; update items set amount = 0 where id = 4;" + addItems(101, 110);

let service;
beforeAll(async () => void (service = await startService()));

/** The pipeline fails, a start alone does not help, and a resync makes it whole and stream again. */
async function onlyResyncHelps({ source, destination, pipeline, failsWith, expectSame }, code) {
  expect((await failsWith(code)).error.fix).toContain("resync");
  await pipeline.command("start");
  await failsWith(code);
  await pipeline.call("POST", "/resync", {}, 202);
  await pipeline.command("start");
  await expectSame(source, destination);
  await source.sql(addItems(201, 210));
  expect(await expectSame(source, destination)).toMatchObject({ status: "RUNNING", deadLetters: 0 });
}

async function pointAt(pipeline, source, destination) {
  await pipeline.command("stop");
  await pipeline.call("PUT", "", {
    id: pipeline.id,
    source: { url: source.url },
    destination: { url: destination.url },
  });
  await pipeline.command("start");
}

test("a slot that is dropped under a running pipeline is not made again in silence", async () => {
  const scene = await postgresPair(service);
  await dropSlot(scene.source);
  await scene.source.sql(MISSED);
  await scene.failsWith("source.slot-lost");
  expect(await scene.source.value(`select count(*) ${OWN_SLOT}`)).toBe("0");
  await onlyResyncHelps(scene, "source.slot-lost");
});

test("a slot that the source has invalidated", async () => {
  const server = await startPostgres({ settings: { max_slot_wal_keep_size: "1MB" } });
  const scene = await postgresPair(service, { source: await createDatabase(server) });
  await scene.pipeline.command("stop");
  await scene.source.sql(MISSED);
  await until("the slot's invalidation", async () => {
    await scene.source.sql("select txid_current(); select pg_switch_wal(); checkpoint");
    return (await scene.source.value(`select wal_status ${OWN_SLOT}`)) === "lost";
  });
  await scene.pipeline.command("start");
  await onlyResyncHelps(scene, "source.slot-lost");
});

test("a slot that something else has read", async () => {
  const scene = await postgresPair(service);
  await scene.pipeline.command("stop");
  await scene.source.sql(MISSED);
  await until("the slot", () =>
    scene.source.sql(`select pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) ${OWN_SLOT}`),
  );
  await scene.pipeline.command("start");
  await onlyResyncHelps(scene, "source.slot-ahead");
});

test.each([
  ["dropped", () => ""],
  ["dropped and made again", (name) => `create publication ${name} for table items`],
])("a publication that is %s", async (_, remake) => {
  const scene = await postgresPair(service);
  const name = String(await scene.source.value("select min(pubname::text) from pg_publication"));
  await scene.source.sql(`drop publication ${name}`);
  await scene.source.sql(MISSED);
  await scene.source.sql(remake(name));
  await onlyResyncHelps(scene, "source.publication-lost");
});

test("a destination that is restored from a backup", async () => {
  const scene = await postgresPair(service);
  await scene.pipeline.command("stop");
  const backup = await backUp(scene.destination);
  await scene.pipeline.command("start");
  await scene.write(`${MISSED} create table later as select 1 as id`);
  await scene.pipeline.command("stop");
  await backup.restore();
  await scene.pipeline.command("start");
  await onlyResyncHelps(scene, "destination.restored");
});

test("another database as the destination", async () => {
  const scene = await postgresPair(service);
  const destination = await createDatabase();
  await pointAt(scene.pipeline, scene.source, destination);
  await scene.failsWith("destination.checkpoint-missing");
  expect(await destination.value("select to_regclass('items')")).toBeNull();
  await onlyResyncHelps({ ...scene, destination }, "destination.checkpoint-missing");
});

test("another database as the source, where other tables have the old ones' OIDs", async () => {
  const OTHERS = "create table others (id int primary key, amount int, note text);";
  const [first, second] = await Promise.all([startPostgres(), startPostgres()]);
  const [old, source] = [await createDatabase(first), await createDatabase(second)];
  await source.sql(`${OTHERS} ${ITEMS} ${addItems(5, 20)} insert into others values (7)`);
  const scene = await postgresPair(service, { source: old, atSource: ITEMS + OTHERS + addItems(1, 10) });
  const oidOf = (table) => `select '${table}'::regclass::oid`;
  expect(await source.value(oidOf("others"))).toBe(await old.value(oidOf("items")));
  const items = await scene.destination.value(oidOf("items"));

  await pointAt(scene.pipeline, source, scene.destination);
  await onlyResyncHelps({ ...scene, source }, "source.replaced");
  expect(await scene.destination.value(oidOf("items"))).toBe(items);
});

test("a table that is dropped from the destination is made again by a resync", async () => {
  const { source, destination, pipeline, expectSame } = await postgresPair(service);
  await destination.sql("drop table items");
  await source.sql(MISSED);
  expect((await pipeline.suspension()).fix).toContain("resync");
  await pipeline.call("POST", "/resync", { tables: ["public.items"] }, 202);
  await expectSame();
});
