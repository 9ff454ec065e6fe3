import { expect, test } from "vitest";
import { createManagedDatabase } from "../support/least-privilege.ts";
import { startPgBouncer } from "../support/pgbouncer.ts";
import { postgresPair } from "../support/postgres-pair.ts";
import { createDatabase } from "../support/postgres.ts";
import { spawnService } from "../support/service.ts";

/** At 1 kB a row, this makes three parts. */
const ROWS = 40_000;
const ITEMS = "create table items (id int primary key, amount int, filler text);";
const FILLED = `${ITEMS} insert into items select n, n, repeat('x', 1000) from generate_series(1, ${ROWS}) n`;
const DIGEST = "select count(*)::int as rows, sum(hashtext(t::text)) as hash from items t";
const definition = { source: { copyConnections: 3 }, destination: { copyConnections: 3 } };

test("rows that were committed ahead of the checkpoint follow the source after a crash", async () => {
  const service = await spawnService({ SYNCFLOW_CRASH_AT: "ahead-of-checkpoint" });
  const { source, destination, pipeline } = await postgresPair(service, { atSource: FILLED, definition, start: false });
  await pipeline.command("start").catch(() => {});
  await service.exited();
  const copied = await destination.value("select (state::json ->> 'copied')::int from syncflow.table_states");
  expect(await destination.value("select count(*)::int from items")).toBeGreaterThan(copied);

  await source.sql(`delete from items where id % 97 = 0; update items set amount = 0 where id % 89 = 0;
    update items set id = -id where id % 83 = 0`);
  await service.start({ SYNCFLOW_CRASH_AT: "ahead-of-checkpoint" });
  await service.exited();
  await service.start({ SYNCFLOW_CRASH_AT: "" });
  expect(await pipeline.catchUp()).toMatchObject({ deadLetters: 0 });
  expect(await destination.sql(DIGEST)).toEqual(await source.sql(DIGEST));
});

test("a row that a lane cannot write becomes one dead letter, and the others arrive once", async () => {
  const { destination, pipeline } = await postgresPair(await spawnService(), {
    atSource: FILLED,
    atDestination: `${ITEMS} alter table items add check (amount <> 18000)`,
    definition,
  });
  expect(await pipeline.catchUp()).toMatchObject({ deadLetters: 1 });
  expect(await destination.value("select count(*)::int from items")).toBe(ROWS - 1);
});

test.each([
  ["several connections", "", (writers: number) => writers > 2],
  ["one connection if the role has few", "alter role $role connection limit 4", (writers: number) => writers === 1],
  [
    "one connection if it has a trigger",
    "create trigger noted before update on items for each row execute function suppress_redundant_updates_trigger()",
    (writers: number) => writers === 1,
  ],
])("a large table is written on %s", async (_, setUp, expected) => {
  const destination = await createManagedDatabase();
  await destination.sql(`${ITEMS} alter table items add writer int default pg_backend_pid(); reset role;
    ${setUp.replace("$role", new URL(destination.url).username)}`);
  const { source } = await postgresPair(await spawnService(), { atSource: FILLED, destination, definition });
  expect(await destination.value("select count(distinct writer)::int from items")).toSatisfy(expected);
  const columns = "select count(*)::int as rows, sum(id + amount + length(filler)) as total from items";
  expect(await destination.sql(columns)).toEqual(await source.sql(columns));
});

test("through a pooler, a large table is written on one connection", async () => {
  const destination = await createDatabase();
  const pooled = await startPgBouncer(destination.url, "session");
  const { source } = await postgresPair(await spawnService(), {
    atSource: FILLED,
    destination,
    atDestination: `${ITEMS} alter table items add writer int default pg_backend_pid()`,
    definition: { ...definition, destination: { ...definition.destination, url: pooled(destination.url) } },
  });
  expect(await destination.value("select count(distinct writer)::int from items")).toBe(1);
  const columns = "select count(*)::int as rows, sum(id + amount + length(filler)) as total from items";
  expect(await destination.sql(columns)).toEqual(await source.sql(columns));
});
