import { expect, test, vi } from "vitest";
import * as renewing from "../../../../src/connectors/postgres/source/wal/renewing-stream.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

test("on an old minor version, a newly published table gets a new decoder, and no change is lost or repeated", async () => {
  // The tests' server is a recent one, so SyncFlow is told that it is not.
  const stale = vi.spyOn(renewing, "decoderGoesStale").mockReturnValue(true);
  cleanUp(() => stale.mockRestore());
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql("create table customers (id int primary key)");
  const pipeline = await startMirror(await startService(), source, destination);
  await pipeline.settle();
  const decoder = () =>
    source.value("select active_pid from pg_replication_slots where database = current_database() and not temporary");
  const first = await decoder();
  await source.sql("create table orders (id int primary key); insert into customers values (1)");
  await pipeline.settle();
  await source.sql("insert into orders values (1); insert into customers values (2)");
  await pipeline.expectMirrored();
  expect(await decoder()).not.toBe(first);
  expect((await pipeline.status()).eventCount).toBe(3);
  expect(await pipeline.interruptions()).toEqual([]);
});
