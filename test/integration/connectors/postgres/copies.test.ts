import { expect, test } from "vitest";
import type { ApiClient } from "../../../support/api-client.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { spawnService, startService } from "../../../support/service.ts";
import { runScript } from "../../../support/sql-cases.ts";
import { until } from "../../../support/until.ts";

const ROWS = 4000;
const SMALL_QUEUE = { SYNCFLOW_RUNTIME_SYNC_QUEUE_CAPACITY: "100", SYNCFLOW_RUNTIME_SYNC_BATCH_SIZE: "50" };
const TABLES = `
  create table small (id int primary key);
  create table big (id int primary key, n int, body text);
  alter table big alter body set storage external;
`;

// The destination's trigger stands still at one row for as long as the test holds a lock.
const GATE = `
  create function gate() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock_shared(1); return new; end';
  create trigger gate before insert or update of body on big for each row when (new.id = 2500) execute function gate();
  alter table big enable always trigger gate;
`;

/** A table of several parts, whose copy has committed the first and stands still in a later one. */
async function halfCopied<Service extends ApiClient>(start: () => Promise<Service>) {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql(
    `${TABLES} insert into big select n, 0, repeat(md5(n::text), 250) from generate_series(1, ${ROWS}) n`,
  );
  await destination.sql(TABLES + GATE);
  const gate = {
    close: () => destination.sql("select pg_advisory_lock(1)"),
    open: () => destination.sql("select pg_advisory_unlock(1)"),
    reached: () =>
      until("the copy to reach the gate", () =>
        destination.value(`select true from pg_locks join pg_database d on d.oid = database
          where locktype = 'advisory' and not granted and datname = current_database()`),
      ),
  };
  await gate.close();
  const service = await start();
  const pipeline = await startMirror(service, source, destination);
  await gate.reached();
  const count = () => destination.value("select count(*)::int from big");
  expect(await count()).toBeGreaterThan(0);
  return { source, destination, service, pipeline, gate, count };
}

const CHANGES = `
  update big set n = 1 where id in (1, 3999);
  update big set id = -id where id in (2, 3998);
  delete from big where id in (3, 3997);
  update big set id = 3 where id = 3996;
  insert into big values (3997, 5, 'again');
  update big set body = repeat('z', 9000) where id in (4, 3995);
`;

test("a killed copy goes on where it was, with changes made on both sides of its cursor", async () => {
  const { source, destination, service, pipeline, gate } = await halfCopied(() => spawnService(SMALL_QUEUE));
  const untouched = () => destination.value("select xmin::text from big where id = 100");
  const written = await untouched();
  await service.kill();
  await gate.open();
  await runScript(source, CHANGES);
  await service.start();
  await pipeline.expectMirrored();
  expect(await untouched()).toBe(written);
});

test.for([
  ["rewritten in another order", "update big set n = -id; create index back on big (n); cluster big using back"],
  ["given a column and a new name", "alter table big add more int default 7; alter table big rename to large"],
  ["truncated and filled", "truncate big; insert into big select n, n, 'new' from generate_series(1, 300) n"],
])("a half-copied table is %s", async ([, change]) => {
  const { source, pipeline, gate } = await halfCopied(() => startService(SMALL_QUEUE));
  await pipeline.backlog(async () => {
    await gate.open();
    await runScript(source, CHANGES + change);
  });
  await pipeline.expectMirrored();
});

test("a copy gives way to an ALTER that it blocks", async () => {
  const { source, pipeline, gate } = await halfCopied(() => startService(SMALL_QUEUE));
  await source.sql("alter table big alter n type text using 'n' || id");
  await gate.open();
  await pipeline.expectMirrored();
});

test("a table stays whole during a resync, and a table added meanwhile arrives with no restart", async () => {
  const { source, destination, pipeline, gate, count } = await halfCopied(() => startService(SMALL_QUEUE));
  await gate.open();
  await pipeline.settle();
  await destination.sql("update big set n = 9 where id in (1, 3000); insert into big values (-7, 0, 'stray')");
  await gate.close();
  await pipeline.call("POST", "/resync", { tables: ["public.big"] }, 202);
  await gate.reached();
  expect(await count()).toBe(ROWS + 1);
  await runScript(source, `${CHANGES} create table later as select 1 as id; insert into small values (1)`);
  await gate.open();
  await pipeline.expectMirrored();
  expect(await pipeline.interruptions()).toEqual([]);
});
