import { expect, test } from "vitest";
import { expectMirrored } from "../support/expect-mirrored.ts";
import { addItems, postgresPair } from "../support/postgres-pair.ts";
import { spawnService } from "../support/service.ts";
import { until } from "../support/until.ts";

const BOTH = "/cutover?freeze=true&reverse=true";
const SLOTS = "select count(*)::int from pg_replication_slots where database = current_database() and not temporary";

test("a crash undoes a cutover that is not stored, and finishes one that is", async () => {
  const service = await spawnService({ SYNCFLOW_CRASH_AT: "cutover-prepared" });
  const { source, destination, pipeline } = await postgresPair(service);
  const crashInCutover = () => expect(pipeline.call("POST", BOTH)).rejects.toThrow("fetch failed").then(service.exited);

  await crashInCutover();
  await expect(source.sql("delete from items")).rejects.toThrow("read-only");
  await service.start({ SYNCFLOW_CRASH_AT: "reverse-started" });
  await pipeline.reaches({ status: "RUNNING", migration: null });
  await source.sql(addItems(11, 11));
  await service.call("GET", `${pipeline.path}-back`, undefined, 404);
  expect(await destination.value(SLOTS)).toBe(0);

  await crashInCutover();
  // The slot is there, so even a write that comes before the reverse pipeline runs is not lost.
  await destination.sql(addItems(20, 20));
  await service.start({ SYNCFLOW_CRASH_AT: "" });
  await pipeline.reaches({ status: "STOPPED", migration: { stage: "cut-over", frozen: true }, warnings: [] });
  await service.pipeline(`${pipeline.id}-back`).catchUp();
  await expectMirrored(destination, source);
  expect(await source.value("select count(*)::int from items")).toBe(12);
});

test.for([
  ["cutover-frozen", "does it again"],
  ["cutover-stored", "finishes it"],
])("when the owner dies at %s, the node that was asked %s", async ([point]) => {
  const owner = await spawnService({ SYNCFLOW_NODE_ID: "a", SYNCFLOW_CRASH_AT: point });
  const { source, destination, pipeline } = await postgresPair(owner);
  const { SYNCFLOW_DATABASE_URL } = owner.env;
  const other = await spawnService({ SYNCFLOW_NODE_ID: "b", SYNCFLOW_DATABASE_URL });
  const asking = other.pipeline(pipeline.id).call("POST", BOTH);
  await owner.exited();
  // A new process under the same name takes over without waiting for the lease.
  await owner.start({ SYNCFLOW_CRASH_AT: "" });
  const { reverse, migration } = await asking;
  expect(migration).toMatchObject({ stage: "cut-over", frozen: true });
  await destination.sql(addItems(11, 11));
  await until("the way back", () => source.value("select true from items where id = 11"));
  await other.pipeline(reverse).command("stop");
});
