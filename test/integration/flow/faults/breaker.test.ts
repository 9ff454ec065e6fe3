import { beforeAll, expect, test } from "vitest";
import { holdOpen, OWN_SLOT } from "../../../support/postgres-faults.ts";
import { addItems, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { spawnService, startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

let service, admin;
beforeAll(async () => {
  admin = await createDatabase();
  service = await startService();
});

const disconnect = ({ name }) =>
  admin.sql(
    `select pg_terminate_backend(pid) from pg_stat_activity where datname = '${name}' and application_name ~ 'syncflow'`,
  );
const alter = (setting) => (database) =>
  admin.sql(`alter database ${database.name} ${setting}`).then(() => disconnect(database));

// A test cannot fill a real disk, so the server is made to raise what it raises then.
const FULL_DISK = `create schema disk;
  create function disk.no_row() returns trigger language plpgsql as $$ begin raise disk_full; end $$;
  create function disk.no_table() returns event_trigger language plpgsql as $$ begin raise disk_full; end $$;
  create trigger no_row before insert on items execute function disk.no_row();
  alter table items enable always trigger no_row;
  create event trigger no_table on ddl_command_start when tag in ('CREATE TABLE AS') execute function disk.no_table()`;

test.each([
  ["refuses connections", "unavailable", alter("allow_connections false"), alter("allow_connections true")],
  ["is read-only", "read-only", alter("set default_transaction_read_only = on"), alter("reset all")],
  ["is out of disk", "disk-full", ({ sql }) => sql(FULL_DISK), ({ sql }) => sql("drop schema disk cascade")],
])(
  "a destination that %s opens the breaker, which suspends capture until a probe passes",
  async (_, what, harm, mend) => {
    const { source, destination, pipeline, expectSame } = await postgresPair(service);
    await harm(destination);
    await source.sql(addItems(11, 100));
    await pipeline.reaches({ status: "RUNNING", breaker: "open", error: { code: `destination.${what}` } });
    await until("a failed probe", async () => (await pipeline.eventTypes()).includes("PROBE_FAILED"));
    await until("capture to end", async () => (await source.value(`select active ${OWN_SLOT}`)) === false);

    await mend(destination);
    expect(await expectSame()).toMatchObject({ eventCount: 100, deadLetters: 0 });
    await pipeline.reaches({ breaker: "closed", error: null });
    expect(await pipeline.eventTypes()).toContain("PROBE_SUCCEEDED");
  },
);

test("a kill while the breaker is open does not keep it from closing", async () => {
  const node = await spawnService();
  const { source, destination, pipeline, expectSame } = await postgresPair(node);
  await alter("allow_connections false")(destination);
  await source.sql(addItems(11, 100));
  await pipeline.reaches({ breaker: "open" });
  await node.crash();
  expect((await pipeline.status()).breaker).not.toBe("closed");
  await alter("allow_connections true")(destination);
  expect(await expectSame()).toMatchObject({ eventCount: 100, deadLetters: 0 });
});

test("a slow destination throttles capture, and the queue stays within its capacity", async () => {
  const definition = { settings: { queueCapacity: 400, batchSize: 200 } };
  const { source, destination, pipeline, expectSame } = await postgresPair(service, { definition });
  const sender = await source.value(`select active_pid ${OWN_SLOT}`);
  const unlock = await holdOpen(destination, "lock items");
  for (let first = 11; first < 5000; first += 1000) await source.sql(addItems(first, first + 999));
  const { queue } = await pipeline.reaches({ backpressure: "throttled", breaker: "closed" });
  expect(queue.depth).toBeGreaterThan(0);
  expect(queue.depth).toBeLessThanOrEqual(400);

  // The source ends a stream that sends no status, however long its reader is held back.
  const lastHeard = () => source.value(`select reply_time::text from pg_stat_replication where pid = $1`, [sender]);
  const before = await lastHeard();
  await until("a status while throttled", async () => (await lastHeard()) > before);

  await unlock();
  expect(await expectSame()).toMatchObject({ eventCount: 5010, deadLetters: 0 });
  await pipeline.reaches({ backpressure: "flowing" });
  expect(await source.value(`select active_pid ${OWN_SLOT}`)).toBe(sender);
  expect(await pipeline.interruptions()).toEqual([]);
});

test("pipelines that are stuck, cut off and failed do not disturb a healthy one", async () => {
  const [stuck, cutOff, healthy] = await Promise.all([1, 2, 3].map(() => postgresPair(service)));
  // A table without history would only be suspended.
  const failed = await postgresPair(service, { definition: { mappings: [{ table: "public.items", mode: "append" }] } });
  await holdOpen(stuck.destination, "lock items");
  await alter("allow_connections false")(cutOff.destination);
  await failed.destination.sql("drop table items");
  for (const { source } of [stuck, cutOff, failed]) await source.sql(addItems(11, 100));
  await cutOff.pipeline.reaches({ breaker: "open" });
  await failed.pipeline.reaches({ status: "FAILED" });

  await healthy.source.sql(addItems(11, 100));
  expect(await healthy.expectSame()).toMatchObject({ eventCount: 100, error: null });
  expect(await healthy.pipeline.interruptions()).toEqual([]);
});
