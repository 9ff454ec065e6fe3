import { randomBytes } from "node:crypto";
import { beforeAll, expect, test } from "vitest";
import { createManagedDatabase } from "../../../support/least-privilege.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, startPostgres } from "../../../support/postgres.ts";
import { spawnService } from "../../../support/service.ts";
import { until } from "../../../support/until.ts";

// Each row waits in this check for as long as the test holds the lock.
const SCHEMA = `
  create function gate() returns bool language plpgsql as 'begin perform pg_advisory_xact_lock_shared(7); return true; end';
  create function twice(int) returns int language sql immutable as 'select 2 * $1';
  create table people (id int primary key check (gate()), email text, code int unique, place int, boss int references people (code),
    constraint one_email unique (email) deferrable initially deferred);
  comment on constraint one_email on people is 'it''s one'; create index by_boss on people (boss);
  create index "by USING place" on people (place desc) with (fillfactor = 70); comment on index "by USING place" is 'for lists';
  alter table people cluster on "by USING place"; create index by_twice on people (twice(place));
  create index by_lower on people (lower(email)) where place > 0; alter index by_lower alter 1 set statistics 500;
  create table visits (id int primary key, day int) partition by range (id); create index by_day on visits (day);
  create table early partition of visits for values from (0) to (50) partition by hash (id);
  create table earliest partition of early for values with (modulus 1, remainder 0); create table late partition of visits default;
  alter index late_day_idx rename to late_days; create table notes (body text); create index by_body on notes (body);`;
const ROWS = `insert into people select n, n || '@example.org', n, n from generate_series(1, 100) n;
  insert into visits select n, n from generate_series(1, 100) n; insert into notes values ('a')`;

const INDEXES = `
  select relname as name, pg_get_indexdef(c.oid) as sql, reltablespace, indisvalid, indisclustered, obj_description(c.oid, 'pg_class') as comment,
    (select inhparent::regclass::text from pg_inherits where inhrelid = c.oid) as parent,
    array(select attstattarget from pg_attribute where attrelid = c.oid) as statistics,
    (select pg_get_constraintdef(oid) || obj_description(oid, 'pg_constraint') from pg_constraint where conname = relname) as constraint
  from pg_index join pg_class c on c.oid = indexrelid where relnamespace = 'public'::regnamespace order by 1`;
const PLAIN = ["by USING place", "by_day", "by_lower", "earliest_day_idx", "early_day_idx", "late_days"];

let service;
beforeAll(async () => void (service = await spawnService()));

/** Resolves in the middle of the first copy. */
async function copying(structure: string, destination?, own = "") {
  const pair = await postgresPair(service, {
    destination: destination ?? (await createManagedDatabase()),
    atSource: SCHEMA + ROWS,
    atDestination: `${SCHEMA} create index own on people (place, id); ${own}; select pg_advisory_lock(7)`,
    definition: { destination: { structure } },
    start: false,
  });
  const indexes = () => pair.destination.sql(INDEXES);
  const before = await indexes();
  await pair.pipeline.command("start");
  const waits = `select count(*) > 0 from pg_locks where locktype = 'advisory' and not granted and objid = 7
    and database = (select oid from pg_database where datname = current_database())`;
  await until("the copy", () => pair.destination.value(waits));
  const left = await pair.destination.value(
    "select array_agg(relname::text) from pg_class where relkind in ('i', 'I')",
  );
  const lifted = before.map(({ name }) => name).filter((name) => !left.includes(name));
  return { ...pair, indexes, before, lifted, open: () => pair.destination.sql("select pg_advisory_unlock(7)") };
}

test("prepared tables take their rows first, and have their indexes again after a crash", async () => {
  const { pipeline, indexes, before, lifted, open } = await copying("full");
  expect(lifted).toEqual([...PLAIN, "one_email"]);
  await service.kill();
  await open();
  await service.crash();
  await pipeline.expectMirrored();
  expect(await indexes()).toEqual(before);
  expect((await pipeline.status()).warnings.filter(({ code }) => code.includes("structure"))).toEqual([]);
});

test("a delete in the middle puts the indexes back, in their tablespace, and unique ones of a report's copy stay", async () => {
  const destination = await createDatabase(await startPostgres({ newest: true }));
  const space = `space_${randomBytes(4).toString("hex")}`;
  await destination.sql("set allow_in_place_tablespaces = on");
  await destination.sql(`create tablespace ${space} location ''`);
  const { pipeline, indexes, before, lifted } = await copying(
    "indexes",
    destination,
    `alter index by_lower set tablespace ${space}`,
  );
  expect(lifted).toEqual([...PLAIN, "by_boss"].toSorted());
  await pipeline.call("DELETE", "", undefined, 204);
  expect(await indexes()).toEqual(before);
});

test("an index follows a table and a column that get new names during the copy", async () => {
  const { source, pipeline, indexes, before, open } = await copying("indexes");
  await source.sql("alter table people rename place to seat; alter table people rename to persons");
  await open();
  await pipeline.expectMirrored();
  const renamed = (sql: string) => sql.replace("public.people", "public.persons").replaceAll("(place", "(seat");
  expect(await indexes()).toEqual(
    expect.arrayContaining(before.map((index) => ({ ...index, sql: renamed(index.sql) }))),
  );
});

test("a delete is refused while an index cannot be made again", async () => {
  const { destination, pipeline, indexes, before, open } = await copying("full");
  await pipeline.command("stop");
  await open();
  await destination.sql("insert into people (id, email) values (901, 'same'), (902, 'same')");
  const refusal = await service.request("DELETE", pipeline.path);
  expect(refusal.body).toMatchObject({ code: "destination.structure-refused" });
  await destination.sql("delete from people where id > 900");
  await pipeline.call("DELETE", "", undefined, 204);
  expect(await indexes()).toEqual(before);
});

test("a forced delete that cannot reach the destination tells where the missing indexes are listed", async () => {
  const { source, destination, pipeline } = await copying("indexes", await createDatabase());
  await pipeline.command("stop");
  await source.sql(`alter database ${destination.name} allow_connections false`);
  const { headers } = await service.request("DELETE", `${pipeline.path}?force=true`);
  expect(headers.get("syncflow-left-behind")).toContain("syncflow.lifted_indexes");
  expect(await destination.value("select count(*)::int from syncflow.lifted_indexes")).toBeGreaterThan(0);
});

test("an edit to keys in the middle puts the indexes back", async () => {
  const { destination, pipeline, indexes, before, open } = await copying("indexes");
  await pipeline.command("stop");
  await open();
  await pipeline.call("PUT", "", { ...pipeline.definition, destination: { url: destination.url } });
  await pipeline.command("start");
  await pipeline.expectMirrored();
  expect(await indexes()).toEqual(before);
});
