import { expect, test } from "vitest";
import { expectMirrored } from "../../../support/expect-mirrored.ts";
import { startNats } from "../../../support/nats.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { spawnService, startService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

const LOG = "create table log (id int, body text); alter table log replica identity full; insert into log values (0)";
const ids = (changes) => changes.map(({ after }) => Number(after.id));
const upTo = (last: number, first = 0) => Array.from({ length: last - first + 1 }, (_, index) => first + index);

test("each change is kept once, however many runs published it", async () => {
  const service = await spawnService();
  const { source, pipeline } = await postgresPair(service, {
    atSource: LOG,
    definition: { settings: { queueCapacity: 20, batchSize: 10 } },
  });
  let last = 0;
  for (const point of ["before-commit:2", "after-publish:1", "after-commit:1", "before-commit:1"]) {
    await service.kill();
    await service.start({ SYNCFLOW_CRASH_AT: point }).catch(() => {});
    for (const end = last + 30; last < end; last += 3)
      await source.sql(`insert into log select generate_series(${last + 1}, ${last + 3})`);
    await service.exited();
  }
  await service.start();
  await pipeline.catchUp();

  const changes = await pipeline.items("/changes");
  expect(ids(changes)).toEqual(upTo(last));
  for (const index of [100, 3, 57, 29, 119])
    expect(ids(await pipeline.items(`/changes?after=${changes[index].position}&limit=1`))).toEqual([index + 1]);
  const rebuilt = await createDatabase();
  expect(await pipeline.call("POST", "/replay", { destination: { url: rebuilt.url } })).toMatchObject({
    events: last + 1,
  });
  await expectMirrored(source, rebuilt);
});

test("a range that retention has dropped is refused, naming the oldest position", async () => {
  const service = await startService({ SYNCFLOW_REPLAY_MAX_BYTES: "1MB" });
  const { source, pipeline } = await postgresPair(service, { atSource: LOG });
  const [first] = await pipeline.items("/changes");
  for (const id of upTo(8, 1)) await source.sql(`insert into log values (${id}, repeat('x', 400000))`);
  await pipeline.expectMirrored();
  await until("a trim", async () => (await pipeline.items("/changes")).length < 4);
  await pipeline.command("stop");

  const { items, oldest, gap } = await pipeline.call("GET", `/changes?after=${first.position}`);
  expect([oldest, gap, ids(items).at(-1)]).toEqual([items[0].position, true, 8]);
  const destination = { url: (await createDatabase()).url };
  for (const start of [{}, { after: first.position }, { since: first.committedAt }])
    expect((await pipeline.call("POST", "/replay", { destination, ...start }, 409)).detail).toContain(oldest);
  const { events } = await pipeline.call("POST", "/replay", { destination, since: items[0].committedAt });
  expect(events).toBe(items.length);
});

test.each(["4MB", "1GB"])(
  "a transaction larger than the broker arrives, with replay.max-bytes %s",
  async (maxBytes) => {
    const nats = await startNats({ configuration: `jetstream { store_dir: "store", max_file_store: 40MB }` });
    const service = await startService({ SYNCFLOW_NATS_URL: nats.url, SYNCFLOW_REPLAY_MAX_BYTES: maxBytes });
    const { source, destination, pipeline } = await postgresPair(service, { atSource: LOG });
    await source.sql("insert into log select id, repeat('x', 100000) from generate_series(1, 600) id");
    await until("the transaction", async () => (await destination.sql("select 1 from log where id = 600")).length > 0);
    await pipeline.expectMirrored();
  },
);

test("history begins after a lost queue, and afresh on a new slot", async () => {
  const nats = await startNats();
  const service = await startService({ SYNCFLOW_NATS_URL: nats.url });
  const { source, pipeline } = await postgresPair(service, { atSource: LOG });
  const [first] = await pipeline.items("/changes");
  const destination = { url: (await createDatabase()).url };
  await pipeline.backlog(() => nats.crash({ loseData: true }));
  for (const id of upTo(4, 1)) await source.sql(`insert into log values (${id})`).then(() => pipeline.catchUp());
  expect(ids(await pipeline.items("/changes"))).toEqual(upTo(4, 1));
  expect(await pipeline.call("POST", "/replay", { destination }, 409)).toMatchObject({
    code: "pipeline.range-not-kept",
  });
  expect(await pipeline.call("POST", "/replay", { destination, after: first.position })).toMatchObject({ events: 4 });

  await pipeline.backlog(async () => {
    await until("the slot's release", () =>
      source.sql(
        "select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database()",
      ),
    );
    await pipeline.call("POST", "/resync", {}, 202);
  });
  await pipeline.catchUp();
  expect((await pipeline.items("/changes")).map(({ operation }) => operation)).toEqual(Array(5).fill("snapshot"));
  await pipeline.call("POST", "/replay", { destination, after: first.position }, 409);
  const rebuilt = await createDatabase();
  await pipeline.call("POST", "/replay", { destination: { url: rebuilt.url } });
  await expectMirrored(source, rebuilt);
});
