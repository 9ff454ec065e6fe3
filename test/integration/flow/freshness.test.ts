import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { startMirror } from "../../support/mirror.ts";
import { createMysqlDatabase, FLAVORS } from "../../support/mysql.ts";
import { holdOpen } from "../../support/postgres-faults.ts";
import { addItems, ITEMS, postgresPair } from "../../support/postgres-pair.ts";
import { createDatabase } from "../../support/postgres.ts";
import { startService } from "../../support/service.ts";
import { until } from "../../support/until.ts";

const service = await startService();
const manual = readFileSync(new URL("../../../docs/guides/monitoring.md", import.meta.url), "utf8");
const QUERY = /select .* from syncflow\.freshness .*;/.exec(manual)![0];

test("the destination shows when it was current, also while the source is idle, to a reader of that table alone", async () => {
  await Promise.all([inPostgres(), ...FLAVORS.map(inMysql)]);
});

async function inPostgres() {
  const { source, destination, pipeline, write } = await postgresPair(service);
  const asOf = async () => (await destination.value(QUERY.replace("reports", pipeline.id)))?.getTime();
  await destination.sql("alter table items add check (amount < 100)");
  const asked = Date.now();
  await write(addItems(11, 11, "31337"));
  await until("the catch-up to show", async () => (await asOf()) >= asked);
  const caughtUp = Date.now();
  await until("the idle copy to stay current", async () => (await asOf()) > caughtUp);

  const analyst = `analyst_${destination.name}`;
  await destination.sql(`create role ${analyst}; grant usage on schema syncflow to ${analyst};
    grant select on syncflow.freshness to ${analyst}; set role ${analyst}`);
  expect(await destination.value("select dead_letters from syncflow.freshness")).toBe("1");
  await expect(destination.sql("select from syncflow.dead_letters")).rejects.toThrow("permission denied");
  await destination.sql("reset role");

  // The dead letter is in the log and the metrics too, without its values.
  const line = service.logged.find((each) => each.includes("1 new dead letter in public.items"))!;
  expect(JSON.parse(line)).toMatchObject({ pipeline: pipeline.id, code: "destination.row-rejected", count: 1 });
  expect(line).not.toContain("31337");
  const metrics = async (query = "") => (await service.send(`/metrics${query}`, {})).text();
  const [all, ofPipeline] = [await metrics(), `pipeline="${pipeline.id}"`];
  expect(all).toContain(`syncflow_table_events_total{${ofPipeline},table="public.items"} 11\n`);
  expect(all).toContain(`syncflow_table_dead_letters{${ofPipeline},table="public.items"} 1\n`);
  expect(all).toContain(`syncflow_pipeline_errors_total{${ofPipeline},code="destination.row-rejected"} 1\n`);
  expect(all).toContain(`syncflow_pipeline_caught_up_timestamp_seconds{${ofPipeline}} `);
  expect(await metrics("?tables=0")).toContain(`syncflow_pipeline_tables_omitted{${ofPipeline}} 1\n`);

  // A change that is held up keeps the time back.
  const commit = await holdOpen(destination, "lock items in exclusive mode");
  await source.sql(addItems(12, 12));
  const written = Date.now();
  expect((await service.request("POST", `${pipeline.path}/catch-up?timeout=1s`)).status).not.toBe(200);
  expect(await asOf()).toBeLessThanOrEqual(written);
  await commit();
  await pipeline.catchUp();
  await until("the copy to be current again", async () => (await asOf()) > written);

  await pipeline.call("DELETE", "", undefined, 204);
  expect(await destination.sql("select from syncflow.freshness")).toEqual([]);
}

async function inMysql(flavor) {
  const [source, destination] = [await createDatabase(), await createMysqlDatabase(flavor)];
  await source.sql(ITEMS + addItems(1, 1));
  const pipeline = await startMirror(service, source, destination);
  await pipeline.catchUp();
  const caughtUp = Date.now();
  const query = QUERY.replace("syncflow.", "syncflow_").replace("reports", pipeline.id);
  await until("the idle copy to stay current", async () => Date.parse(`${await destination.value(query)}Z`) > caughtUp);
  expect(Date.parse(`${await destination.value(query)}Z`)).toBeLessThanOrEqual(Date.now());
  await pipeline.remove();
  expect(await destination.sql("select 1 from syncflow_freshness")).toEqual([]);
}
