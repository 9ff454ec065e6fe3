import { expect, test } from "vitest";
import { startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { startReceiver } from "../../../support/webhook.ts";

test("source.snapshot tells the first and last rows, past a filter's tail and an empty table", async () => {
  const [source, receiver] = await Promise.all([createDatabase(), startReceiver()]);
  await source.sql(`create table a (id int primary key); create table b (like a including all);
    create table c (like a including all); create table d (like a including all);
    insert into a select generate_series(1, 3); insert into b values (1); insert into c select generate_series(1, 9000)`);
  const mappings = [{ table: "public.c", where: [{ column: "id", op: "in", value: [4000, 4001, 4002] }] }];
  const pipeline = await startMirror(await startService(), source, receiver, {
    mappings,
    settings: { queueCapacity: 1000 },
  });
  async function markers() {
    await pipeline.settle();
    return receiver.accepted.splice(0).map((event) => `${event.source.table} ${event.source.snapshot}`);
  }
  expect(await markers()).toEqual([
    "a first",
    "a true",
    "a last_in_data_collection",
    "b last_in_data_collection",
    "c first_in_data_collection",
    "c true",
    "c last",
  ]);
  await pipeline.call("POST", "/resync", { tables: ["a"] }, 202);
  expect(await markers()).toEqual(["a first", "a true", "a last"]);
  await source.sql("insert into d values (1)");
  expect(await markers()).toEqual(["d false"]);
});
