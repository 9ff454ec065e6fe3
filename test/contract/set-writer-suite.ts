import { expect, test } from "vitest";
import { encodeRow } from "../../src/domain/row.ts";
import type { Write } from "../../src/domain/table-writer.ts";
import {
  checkpointAt,
  copiedDatabase,
  type NewDatabase,
  ODD_TEXT,
  openDatabase,
  ROW_STORE,
  rowSet,
} from "./database.ts";

/** What every SetWriter must do with rows. The statements are SQL that any engine takes. */
export function setWriterSuite(newDatabase: NewDatabase, { plainTables } = ROW_STORE) {
  test("each kind of write has its effect, in order", async () => {
    const { run, notes, rows, sql } = await copiedDatabase(newDatabase);
    await run.commit(() =>
      run.write(
        { kind: "insert", ...rowSet(notes, ["3", ODD_TEXT], ["4", null]) },
        { kind: "upsert", ...rowSet(notes, ["1", ""], ["5", "e"]) },
        { kind: "delete", ...rowSet(notes, ["2"], ["99"]) },
        { kind: "update", columns: [0], presenceUnknown: false, ...rowSet(notes, ["5", "6"]) },
        { kind: "update", columns: [1], presenceUnknown: true, ...rowSet(notes, ["99", "absent"]) },
      ),
    );
    expect(await rows()).toEqual(["1|", `3|${ODD_TEXT}`, "4|", "6|e"]);
    expect(await sql("select id from notes where body is null")).toEqual([{ id: 4 }]);
    const truncate: Write = { kind: "truncate", targets: [notes], at: "2024-05-06 07:08:09+00" };
    await run.commit(() => run.write(truncate, { kind: "insert", ...rowSet(notes, ["1", "new"]) }));
    expect(await rows()).toEqual(["1|new"]);
  });

  test("without a key, a delete removes one of the equal rows, and a new copy replaces them all", async () => {
    const { run, notes, rows } = await copiedDatabase(newDatabase, { key: [], primaryKey: [] });
    await run.commit(async () => {
      await run.write({ kind: "insert", ...rowSet(notes, ["1", "a"], ["1", "a"], ["3", null]) });
      await run.write({ kind: "delete", ...rowSet(notes, ["1", "a"], ["1", "a"], ["3", null], ["2", "B"]) });
    });
    expect(await rows()).toEqual(["1|a", "2|b"]);
    await run.commit(() => run.copy(notes, true, ["9", "z"]));
    expect(await rows()).toEqual(["9|z"]);
  });

  test("a rejected batch leaves nothing, and the transaction goes on", async () => {
    const { run, notes, rows } = await copiedDatabase(newDatabase);
    const good: Write = { kind: "insert", ...rowSet(notes, ["3", "c"]) };
    const bad: Write[] = [
      { kind: "upsert", ...rowSet(notes, plainTables ? ["4", "x".repeat(41)] : ["4294967297", "x"]) },
      { kind: "update", columns: [1], presenceUnknown: false, ...rowSet(notes, ["99", "absent"]) },
    ];
    await run.commit(async () => {
      await run.write({ kind: "delete", ...rowSet(notes, ["1"]) });
      for (const write of bad) await expect(run.write(good, write)).rejects.toMatchObject({ kind: "rejected" });
    });
    expect(await rows()).toEqual(["2|b"]);
  });

  if (plainTables)
    test("a row that was rejected goes in as soon as its column is widened", async () => {
      const { run, notes, rows, sql } = await copiedDatabase(newDatabase);
      const write = () => run.write({ kind: "upsert", ...rowSet(notes, ["2", "x".repeat(41)]) });
      await run.commit(() => expect(write()).rejects.toMatchObject({ kind: "rejected" }));
      await sql("alter table notes drop column body");
      await sql("alter table notes add column body varchar(50)");
      await run.commit(write);
      expect(await rows()).toEqual(["1|", `2|${"x".repeat(41)}`]);
    });

  test("look-ups see what the open transaction has written", async () => {
    const { run, notes } = await copiedDatabase(newDatabase);
    const table = run.tables.tableOf(notes);
    const found = async (loose: boolean) =>
      (await run.writer.findRows(table, notes.key, [{ place: 1, loose, values: ["b"] }], 10)).map(String).toSorted();
    await run.commit(async () => {
      await run.write({ kind: "insert", ...rowSet(notes, ["3", "B "]) });
      expect(String(await run.writer.latestRow(table, notes.key, encodeRow(["3"])))).toBe("3\tB \n");
      expect(await run.writer.latestRow(table, notes.key, encodeRow(["4"]))).toBeNull();
      expect(await found(false)).toEqual(["2\tb\n"]);
      expect(await found(true)).toEqual(["2\tb\n", "3\tB \n"]);
      expect(await run.writer.findRows(table, notes.key, [], 2)).toHaveLength(2);
    });
  });

  test("a sweep outlasts a restart, and removes the rows that the copy did not bring only at its end", async () => {
    const { run, destination, notes, rows } = await copiedDatabase(newDatabase);
    await run.commit(async () => {
      await run.tables.startCopy(notes, true);
      await run.write({ kind: "upsert", ...rowSet(notes, ["2", "B"]) });
    });
    const next = await openDatabase(destination, 2);
    await next.commit(() => next.write({ kind: "insert", ...rowSet(notes, ["3", "c"]) }));
    expect(await rows()).toEqual(["1|a", "2|B", "3|c"]);
    await next.commit(() => next.tables.finishCopy(notes));
    expect(await rows()).toEqual(["2|B", "3|c"]);
  });

  test("rows commit with the checkpoint: a rollback, a repeated range or a later epoch loses them", async () => {
    const { run, destination, notes, rows } = await copiedDatabase(newDatabase);
    const range = { firstFrame: 2, lastFrame: 5, firstPosition: "a", lastPosition: "b", events: 9 };
    const beginAndDelete = async (id: string) => {
      await run.state.begin();
      await run.write({ kind: "delete", ...rowSet(notes, [id]) });
    };
    await beginAndDelete("1");
    await run.state.rollback();
    await beginAndDelete("2");
    expect(await rows()).toEqual(["1|a", "2|b"]);
    await run.state.commit(checkpointAt(5, { range }));

    await beginAndDelete("1");
    await expect(run.state.commit(checkpointAt(6, { range }))).rejects.toMatchObject({
      code: "destination.already-processed",
    });

    await beginAndDelete("1");
    const later = await openDatabase(destination, 3);
    await expect(run.state.commit(checkpointAt(7))).rejects.toMatchObject({ kind: "outage" });
    await expect(openDatabase(destination, 2)).rejects.toMatchObject({ code: "pipeline.fenced" });
    expect((await later.state.load())?.checkpoint.frame).toBe(5);
    expect(await rows()).toEqual(["1|a"]);
  });
}
