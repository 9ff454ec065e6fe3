import { describe, expect, test, vi } from "vitest";
import { Connection } from "../../../../src/connectors/mysql/connection.ts";
import { createMysqlDestination } from "../../../../src/connectors/mysql/destination/destination.ts";
import { readLayout, readLayouts } from "../../../../src/connectors/mysql/destination/layout.ts";
import { Script } from "../../../../src/connectors/mysql/destination/script.ts";
import type { Write } from "../../../../src/domain/table-writer.ts";
import { checkpointAt, copiedDatabase, openDatabase, rowSet, testSignal } from "../../../contract/database.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { createMysqlDatabase, FLAVORS } from "../../../support/mysql.ts";

describe.each(FLAVORS)("%s", (flavor) => {
  async function setUp() {
    const { url, name, sql } = await createMysqlDatabase(flavor);
    const create = (pipeline) => createMysqlDestination(pipeline, { url });
    const database = await copiedDatabase(async () => ({ create, schema: name, sql }));
    const { run, notes } = database;
    const commit = (frame: number, writes: Write[], deadLetterRevision = 0) => {
      const range = { firstFrame: frame, lastFrame: frame, firstPosition: "a", lastPosition: "b", events: 1 };
      const update = checkpointAt(frame, { range });
      return run.writer.commitBatch!(writes, run.tables.tableOf, { update, deadLetterRevision });
    };
    const upsert = (...row: string[]): Write => ({ kind: "upsert", ...rowSet(notes, row) });
    return { ...database, url, name, commit, upsert };
  }

  test("a batch over several tables is one round trip, with its checkpoint", async () => {
    const { run, notes, rows, commit, upsert } = await setUp();
    const others = ["a", "b", "c"].map((name) => ({ ...notes, id: name, name }));
    await run.commit(async () => {
      for (const target of others) await run.tables.define(target);
    });
    const inserts = (id: string) => others.map((target): Write => ({ kind: "insert", ...rowSet(target, [id, "x"]) }));
    expect(await commit(1, inserts("1"))).toBe(true);

    const script = vi.spyOn(Connection.prototype, "script");
    cleanUp(() => script.mockRestore());
    const update: Write = { kind: "update", ...rowSet(notes, ["2", "b"]), columns: [1], presenceUnknown: false };
    expect(await commit(2, [...inserts("2"), upsert("1", "new"), update])).toBe(true);
    // Layouts are read again every few seconds, in a round trip of their own.
    expect(script.mock.calls.filter(([text]) => !String(text).includes("information_schema"))).toHaveLength(1);
    expect([await rows(), await rows("c")]).toEqual([
      ["1|new", "2|b"],
      ["1|x", "2|x"],
    ]);
    expect((await run.state.load())?.checkpoint.frame).toBe(2);
  });

  test("a batch that fails a check commits nothing, and the next one works", async () => {
    const { run, notes, rows, sql, commit, upsert, destination } = await setUp();
    await sql("alter table notes add unique (body)");
    await run.commit(() => run.tables.define({ ...notes, id: "other", name: "other" }));
    expect(await commit(1, [upsert("3", "c")])).toBe(true);
    const first = upsert("1", "changed");
    const missing: Write = { kind: "update", ...rowSet(notes, ["9", "z"]), columns: [1], presenceUnknown: false };
    const outcomes = {
      repeatedRange: await commit(1, [first]),
      otherDeadLetters: await commit(2, [first], 5),
      missingRow: await commit(2, [first, missing]),
      cutSpaces: await commit(2, [first, upsert("4", "d".padEnd(50))]),
      collision: await commit(2, [first, upsert("5", "b")]),
    };
    expect(Object.entries(outcomes).filter(([, committed]) => committed)).toEqual([]);
    await sql("begin");
    await sql("select * from notes where id = 2 for update");
    expect(await commit(2, [first, upsert("2", "locked")])).toBe(false);
    await sql("commit");
    expect(await rows()).toEqual(["1|a", "2|b", "3|c"]);

    expect(await commit(2, [first])).toBe(true);
    await sql("update syncflow_checkpoints set epoch = epoch + 1");
    expect(await commit(3, [upsert("1", "fenced")])).toBe(false);
    expect(await rows()).toEqual(["1|changed", "2|b", "3|c"]);
    expect((await (await openDatabase(destination, 5)).state.load())?.checkpoint.frame).toBe(2);
  });

  test("a batch of many packets commits nothing if an early or a late one fails", async () => {
    const { notes, rows, commit, upsert } = await setUp();
    const many = Array.from({ length: 12_000 }, (_, index) => [`${index + 10}`, "x".repeat(40)]);
    const large: Write = { kind: "upsert", ...rowSet(notes, ...many) };
    const missing: Write = { kind: "update", ...rowSet(notes, ["9", "z"]), columns: [1], presenceUnknown: false };
    const repeated: Write = { kind: "insert", ...rowSet(notes, ["1", "again"]) };
    for (const bad of [missing, repeated, upsert("4", "d".repeat(50))]) {
      expect(await commit(1, [bad, large])).toBe(false);
      expect(await commit(1, [large, bad])).toBe(false);
    }
    expect(await commit(1, [large], 5)).toBe(false);
    expect(await rows()).toEqual(["1|a", "2|b"]);
    expect(await commit(1, [large])).toBe(true);
    expect(await rows()).toHaveLength(12_002);
  });

  test("a batch's LOAD DATA goes with its other statements, and commits nothing unless it takes every row", async () => {
    const { notes, rows, sql, commit, upsert } = await setUp();
    await sql("set global local_infile = 1");
    const loaded = (first: number, body = "x", ...last: string[][]): Write => ({
      kind: "insert",
      ...rowSet(notes, ...Array.from({ length: 3000 }, (_, index) => [`${first + index}`, body]), ...last),
    });
    expect(await commit(1, [loaded(10_000)])).toBe(true);

    const script = vi.spyOn(Connection.prototype, "script");
    cleanUp(() => script.mockRestore());
    expect(await commit(2, [loaded(20_000, "é"), upsert("1", "new"), loaded(30_000)])).toBe(true);
    const packets = script.mock.calls.filter(([text]) => !String(text).includes("information_schema"));
    expect(packets.map(([, files]) => files?.length)).toEqual([2]);

    const [repeated, tooLong, noNumber] = [
      ["1", "again"],
      ["5", "d".repeat(50)],
      ["five", "x"],
    ];
    for (const bad of [repeated, tooLong, noNumber]) expect(await commit(3, [loaded(40_000, "x", bad)])).toBe(false);
    expect(await commit(3, [loaded(40_000)], 5)).toBe(false);
    const all = await rows();
    expect(all).toHaveLength(9002);
    expect(all).toEqual(expect.arrayContaining(["1|new", "22999|é", "32999|x"]));
  });

  test("a LOAD DATA so long that it begins a packet takes its file along", async () => {
    const { url, sql } = await createMysqlDatabase(flavor);
    await sql("set global local_infile = 1; create table t (v int)");
    const connection = await Connection.open({ url, side: "destination", name: "test", signal: testSignal() });
    const script = new Script(connection, 16_000);
    await script.add("do 1");
    await script.add(`load data local infile 'x' into table t ${" ".repeat(3000)} (v)`, undefined, [
      Buffer.from("7\n"),
    ]);
    await script.finish();
    expect(await connection.value("select v from t")).toBe("7");
  });

  test("layouts that are read together are those that are read one by one", async () => {
    const [{ url, name, sql }, other] = [await createMysqlDatabase(flavor), await createMysqlDatabase(flavor)];
    await sql(`create table t (b int, a int, primary key (a, b)); create table T (v varchar(9), unique (v(3)));
      create view v as select a from t`);
    await other.sql("create table t (k datetime(3) primary key)");
    const names = [
      ...["T", "t", "v", "V"].map((table) => ({ schema: name, name: table })),
      { schema: other.name, name: "t" },
    ];
    const connection = await Connection.open({ url, side: "destination", name: "test", signal: testSignal() });
    const singly = await Promise.all(names.map((table) => readLayout(connection, table)));
    expect(singly.map((layout) => layout?.columns.length)).toEqual([1, 2, 1, undefined, 1]);
    expect(await readLayouts(connection, names, false)).toEqual(singly);
  });
});
