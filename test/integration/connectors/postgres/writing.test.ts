import { beforeAll, describe, expect, test, vi, onTestFinished } from "vitest";
import { Connection } from "../../../../src/connectors/postgres/connection.ts";
import { createPostgresDestination } from "../../../../src/connectors/postgres/destination/destination.ts";
import type { Write } from "../../../../src/domain/table-writer.ts";
import type { Target } from "../../../../src/domain/table.ts";
import { checkpointAt, NOTES, ODD_TEXT, openDatabase, rowSet } from "../../../contract/database.ts";
import { newIdentity } from "../../../contract/queue-suite.ts";
import type { ApiClient } from "../../../support/api-client.ts";
import { startPgBouncer } from "../../../support/pgbouncer.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase, postgresUrl } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

const times = <Item>(length: number, make: (index: number) => Item) =>
  Array.from({ length }, (_, index) => make(index));

/** A destination whose tables have been copied, and are empty. */
async function setUp(targets: readonly Target[] = [NOTES], before = "", through = (url: string) => url) {
  const database = await createDatabase();
  await database.sql(before);
  const run = await openDatabase(createPostgresDestination(newIdentity(), { url: through(database.url) }), 1);
  await run.commit(async () => {
    for (const target of targets) await run.tables.define(target);
    for (const target of targets) await run.tables.finishCopy(target);
  });
  return {
    ...database,
    run,
    rows: (table = "notes") => database.value(`select array(select t::text from ${table} t order by 1)`),
    commitBatch: (frame: number, writes: Write[], deadLetterRevision = 0) => {
      const range = { firstFrame: frame, lastFrame: frame, firstPosition: "a", lastPosition: "b", events: 1 };
      const update = checkpointAt(frame, { range });
      return run.writer.commitBatch!(writes, run.tables.tableOf, { update, deadLetterRevision });
    },
  };
}

const upsert = (id: number, body: string, target = NOTES): Write => ({
  kind: "upsert",
  ...rowSet(target, [`${id}`, body]),
});

describe("a batch that commits by itself", () => {
  test("takes one round trip for many tables, with its checkpoint", async () => {
    const targets = times(20, (index) => ({ ...NOTES, id: `${index}`, name: `notes_${index}` }));
    const { commitBatch, rows, run } = await setUp(targets);
    const writes = (body: string) => targets.map((target) => upsert(1, body, target));
    const spies = (["runInOneTrip", "query", "prepared", "script"] as const).map((name) =>
      vi.spyOn(Connection.prototype, name),
    );
    onTestFinished(() => void vi.restoreAllMocks());
    const calls = () => spies.map(({ mock }) => mock.calls.length);
    expect(await commitBatch(1, writes("a"))).toBe(true);
    expect(calls()).toEqual([1, 1, 0, 0]);
    expect(await commitBatch(2, writes("b"))).toBe(true);
    expect(calls()).toEqual([2, 1, 0, 0]);
    expect(await rows("notes_19")).toEqual(["(1,b)"]);
    expect((await run.state.load())?.checkpoint.frame).toBe(2);
  });

  test("leaves nothing if a row, its range, the dead letters, a lock or the fence is in the way", async () => {
    const { commitBatch, rows, run, sql, url } = await setUp();
    expect(await commitBatch(1, [upsert(1, "a")])).toBe(true);
    const good = upsert(2, "b");
    const missing: Write = { kind: "update", columns: [1], presenceUnknown: false, ...rowSet(NOTES, ["9", "x"]) };
    expect(await commitBatch(2, [good, upsert(3, "x".repeat(41))])).toBe(false);
    expect(await commitBatch(2, [good, missing])).toBe(false);
    expect(await commitBatch(1, [good])).toBe(false);
    expect(await commitBatch(2, [good], 1)).toBe(false);
    await Connection.use({ url, side: "destination", name: "owner" }, async (owner) => {
      await owner.script("begin; lock table notes");
      expect(await commitBatch(2, [good])).toBe(false);
      await owner.script("rollback");
    });
    await sql("update syncflow.checkpoints set epoch = 2");
    expect(await commitBatch(2, [good])).toBe(false);
    expect(await rows()).toEqual(["(1,a)"]);
    expect((await run.state.load())?.checkpoint.frame).toBe(1);
  });

  test("goes through a session pooler, also after a rejected COPY", async () => {
    const { commitBatch, value } = await setUp([NOTES], "", await startPgBouncer(postgresUrl(), "session"));
    const insert = (body: string): Write => ({
      kind: "insert",
      ...rowSet(NOTES, ...times(200, (id) => [`${id}`, body])),
    });
    expect(await commitBatch(1, [insert("x".repeat(41))])).toBe(false);
    expect(await commitBatch(1, [insert("a"), upsert(1, "b")])).toBe(true);
    expect(await commitBatch(2, [upsert(2, "b")])).toBe(true);
    expect(await value("select count(*)::int from notes where body = 'a'")).toBe(198);
  });
});

test("prepared statements outlast their table's alterations", async () => {
  const { run, rows, sql } = await setUp();
  const alterations = [
    "select",
    "alter table notes alter id type bigint",
    "create domain word as text; alter table notes alter body type word",
    "alter table notes alter body type text; drop domain word; create domain word as text; alter table notes alter body type word",
    "drop table notes; create table notes (id int primary key, body text)",
  ];
  for (const [index, alteration] of alterations.entries()) {
    await sql(alteration);
    await run.commit(() => run.write(upsert(1, `${index}`)));
    expect(await rows()).toEqual([`(1,${index})`]);
  }
});

test.each([
  ["character(3)", "a", "abcd"],
  ["bit(2)", "10", "101"],
  ["character varying(2)[]", '{{"\\"",NULL},{"\t","\\\\"}}', "{abc}"],
  ["short", "ab", "abc"],
  ["short[]", "{ab}", "{abc}"],
  ["pair", '(1,"a b")', "(x,y)"],
  ["box", "(1,1),(0,0)", "x"],
  ["interval", "1 day", "x"],
  ["inet", "10.0.0.1", "x"],
])("a few values of %s are stored whole, or rejected", async (type, good, bad) => {
  const target = { ...NOTES, columns: [NOTES.columns[0]!, { id: 2, name: "body", type }] };
  const types = "create domain short as varchar(2); create type pair as (n int, word text)";
  const { run, value } = await setUp([target], `${types}; create table notes (id int primary key, body ${type})`);
  await run.commit(async () => {
    await run.write({ kind: "insert", ...rowSet(target, ["1", good], ["2", null]) }, upsert(3, good, target));
    const withAnother: Write = { kind: "upsert", ...rowSet(target, ["1", bad], ["2", null]) };
    for (const write of [upsert(1, bad, target), withAnother])
      await expect(run.write(write)).rejects.toMatchObject({ kind: "rejected" });
  });
  expect(await value(`select count(*)::int from notes where body::text = $1::${type}::text`, [good])).toBe(2);
});

test("a large set is written in slices, and is still rejected as a whole", async () => {
  const { run, value } = await setUp(
    [NOTES],
    "create table notes (id int primary key, body text check (body <> 'bad'))",
  );
  const upsertAll = (length: number, body: (id: number) => string) =>
    run.write({ kind: "upsert", ...rowSet(NOTES, ...times(length, (id) => [`${id}`, body(id)])) });
  await run.commit(async () => {
    await upsertAll(1500, () => "old");
    await upsertAll(3001, () => ODD_TEXT);
    await expect(upsertAll(3500, (id) => (id === 3400 ? "bad" : "new"))).rejects.toMatchObject({ kind: "rejected" });
  });
  expect(await value("select count(*)::int from notes where body = $1", [ODD_TEXT])).toBe(3001);
  expect(await value("select count(*)::int from notes")).toBe(3001);
});

test.each([
  ["character(3)", "a  ", "b  "],
  ["bit(2)", "01", "10"],
  ["citext", "Ab", "aC"],
  ["mood", "calm", "wild"],
  ["integer[]", "{{1},{2}}", "{1,2}"],
  ["numbers", "{1}", "{}"],
  ["pair", "(1,)", "(,a)"],
  ["cidr", "10.0.0.0/8", "10.0.0.0/16"],
])("a key of %s finds its row, alone and in a set", async (type, one, other) => {
  const target = { ...NOTES, columns: [{ id: 1, name: "id", type }, NOTES.columns[1]!] };
  const types = `create extension citext; create type mood as enum ('calm', 'wild'); create domain numbers as int[];
    create type pair as (n int, word text)`;
  const table = `create table notes (id ${type} primary key, body varchar(40))`;
  const { commitBatch, value } = await setUp([target], `${types}; ${table}`);
  const update = (...rows: string[][]): Write => ({
    kind: "update",
    columns: [1],
    presenceUnknown: false,
    ...rowSet(target, ...rows),
  });
  const steps: [Write, string[]][] = [
    [{ kind: "upsert", ...rowSet(target, [one, "a"]) }, ["a"]],
    [{ kind: "upsert", ...rowSet(target, [one, "b"], [other, "c"]) }, ["b", "c"]],
    [update([other, "d"]), ["b", "d"]],
    [update([one, "e"], [other, "f"]), ["e", "f"]],
    [{ kind: "delete", ...rowSet(target, [one]) }, ["f"]],
    [{ kind: "delete", ...rowSet(target, [one], [other]) }, []],
  ];
  for (const [frame, [write, bodies]] of steps.entries()) {
    expect(await commitBatch(frame, [write])).toBe(true);
    expect(await value("select array(select body::text from notes order by 1)")).toEqual(bodies);
  }
});

test("a set too large for arrays is staged, in a table that ends with the transaction", async () => {
  // A statement trigger keeps the set from being sliced.
  const { run, value } = await setUp(
    [NOTES],
    `create table notes (id int primary key, body text);
    create function nothing() returns trigger language plpgsql as 'begin return null; end';
    create trigger noted after update on notes execute function nothing()`,
  );
  await run.commit(() =>
    run.write({ kind: "upsert", ...rowSet(NOTES, ...times(90_000, (id) => [`${id}`, ODD_TEXT])) }),
  );
  expect(await value("select count(*)::int from notes where body = $1", [ODD_TEXT])).toBe(90_000);
  expect(await value("select count(*)::int from pg_class where relpersistence = 't'")).toBe(0);
});

test("a row is deleted from a table of 1,500 columns without a key", async () => {
  const columns = times(1500, (index) => ({ id: index + 1, name: `c${index}`, type: "integer" }));
  const wide = { ...NOTES, columns, key: [], primaryKey: [] };
  const row = (last: string) => [...times(1499, () => "7"), last];
  const { run, value } = await setUp([wide]);
  await run.commit(() =>
    run.write({ kind: "insert", ...rowSet(wide, row("1"), row("2")) }, { kind: "delete", ...rowSet(wide, row("1")) }),
  );
  expect(await value("select array_agg(c1499) from notes")).toEqual([2]);
});

describe("in a pipeline", () => {
  let service: ApiClient;
  beforeAll(async () => void (service = await startService()));

  test("a column that was just added at the destination keeps its value when the row's key changes", async () => {
    const { destination, write } = await postgresPair(service);
    await write("update items set amount = 0");
    await destination.sql("alter table items add mine int; update items set mine = id");
    await write("update items set id = 99 where id = 1");
    expect(await destination.value("select mine from items where id = 99")).toBe(1);
  });

  test("an append table gets an index once a large value must be looked up in it", async () => {
    const { destination, write } = await postgresPair(service, {
      atSource: `create table texts (id int primary key, views int, body text); alter table texts alter body set storage external;
        insert into texts values (1, 0, repeat('b', 5000))`,
      definition: { mappings: [{ table: "public.texts", mode: "append" }] },
    });
    await write("update texts set views = 1; update texts set views = 2");
    expect(await destination.value("select count(*)::int from texts where length(body) = 5000")).toBe(3);
    expect(await destination.value("select count(*)::int from pg_index where indrelid = 'texts'::regclass")).toBe(1);
  });
});
