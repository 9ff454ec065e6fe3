import { expect, test } from "vitest";
import { checkDestination } from "../../src/flow/preflight.ts";
import { copiedDatabase, emptyDatabase, type NewDatabase, openDatabase, ROW_STORE, rowSet } from "./database.ts";

/** What every TableDefiner and OwnershipStore must do, as the flow's table policy uses them. */
export function tableDefinerSuite(newDatabase: NewDatabase, { plainTables, longestName } = ROW_STORE) {
  test("a name that is too long is refused by the check and in a run, and never cut short", async () => {
    const { destination, notes } = await emptyDatabase(newDatabase);
    const name = "n".repeat(longestName + 1);
    const run = await openDatabase(destination, 1);
    await run.state.begin();
    for (const target of [
      { ...notes, name },
      ...(plainTables ? [{ ...notes, columns: [...notes.columns, { id: 3, name, type: "text" }] }] : []),
    ]) {
      const refusal = { code: "destination.table-impossible", message: expect.stringContaining(name) };
      expect((await checkDestination(destination, [target], "fail")).findings).toMatchObject([refusal]);
      await expect(run.tables.define(target)).rejects.toMatchObject(refusal);
    }
  });

  if (plainTables)
    test.each([
      ["create table notes (id int primary key)", "destination.column-missing"],
      ["create table notes (id int primary key, body varchar(40), more int not null)", "destination.column-required"],
      ["create view notes as select 1 as id, 'a' as body", "destination.not-a-table"],
    ])("after `%s`, the check and a run both refuse with %s", async (statement, code) => {
      const { destination, notes, sql, codes } = await emptyDatabase(newDatabase);
      await sql(statement);
      expect(await codes(destination, "keep")).toEqual([code]);
      const run = await openDatabase(destination, 1, "keep");
      await expect(run.commit(() => run.tables.define(notes))).rejects.toMatchObject({ code });
    });

  test("a table follows its target by ids: a new name, and renamed, retyped and added columns", async () => {
    const { run, destination, notes, sql } = await copiedDatabase(newDatabase);
    const columns = [
      notes.columns[0],
      { id: 2, name: "words", type: "text" },
      { id: 3, name: "stars", type: "integer", fill: "5" },
    ];
    const memos = { ...notes, name: "memos", columns };
    await run.commit(async () => {
      await run.tables.define(memos);
      await run.write({ kind: "upsert", ...rowSet(memos, ["2", "x".repeat(50), null]) });
    });
    expect(await (await openDatabase(destination, 2)).tables.target(notes.id)).toEqual(memos);
    expect(await sql("select * from memos order by id")).toEqual([
      { id: 1, words: "a", stars: 5 },
      { id: 2, words: "x".repeat(50), stars: null },
    ]);
  });

  test("two tables can swap their names", async () => {
    const { run, notes, rows } = await copiedDatabase(newDatabase);
    const memos = { ...notes, id: "8", name: "memos" };
    await run.commit(async () => {
      await run.tables.define(memos);
      await run.copy(memos, false, ["9", "memo"]);
    });
    await run.commit(async () => {
      await run.tables.define({ ...notes, name: "memos" });
      await run.tables.define({ ...memos, name: "notes" });
    });
    expect([await rows("notes"), await rows("memos")]).toEqual([["9|memo"], ["1|a", "2|b"]]);
  });

  if (plainTables)
    test("in a table that someone else made, a dropped column stays, and a later one of its name starts empty", async () => {
      const { destination, notes, sql } = await emptyDatabase(newDatabase);
      await sql("create table notes (id int primary key, body varchar(40) not null)");
      const narrow = { ...notes, columns: [notes.columns[0]] };
      const run = await openDatabase(destination, 1);
      await run.commit(async () => {
        await run.tables.define(notes);
        await run.copy(notes, false, ["1", "old"]);
      });
      await run.commit(async () => {
        await run.tables.define(narrow);
        await run.write({ kind: "insert", ...rowSet(narrow, ["2"]) });
      });
      const next = await openDatabase(destination, 2);
      await next.commit(() =>
        next.tables.define({ ...notes, columns: [notes.columns[0], { ...notes.columns[1], id: 3 }] }),
      );
      expect(await sql("select id, body, body_former_1 as former from notes order by id")).toEqual([
        { id: 1, body: null, former: "old" },
        { id: 2, body: null, former: null },
      ]);
    });

  if (plainTables)
    test("a column that was dropped here comes back only ahead of a resync, since its old rows would be empty", async () => {
      const { run, destination, notes, sql, rows } = await copiedDatabase(newDatabase);
      await sql("alter table notes drop column body");
      const wider = { ...notes, columns: [...notes.columns, { id: 3, name: "stars", type: "integer" }] };
      await run.commit(() => run.tables.define(wider));
      const write = () => run.write({ kind: "insert", ...rowSet(wider, ["3", "c", "1"]) });
      await expect(run.commit(write)).rejects.toMatchObject({ code: "destination.schema-mismatch" });

      const next = await openDatabase(destination, 2);
      await next.commit(async () => {
        await next.tables.restore(wider);
        await next.copy(wider, true, ["1", "a", "5"]);
      });
      expect(await rows()).toEqual(["1|5|a"]);
    });

  test("a table that was left and is taken back has its rows replaced, also after a detour under another name", async () => {
    const { run, destination, notes, rows } = await copiedDatabase(newDatabase);
    const memos = { ...notes, name: "memos" };
    await run.commit(async () => {
      await run.tables.forget(notes.id);
      await run.tables.define(memos);
      await run.copy(memos, false, ["9", "memo"]);
    });
    const next = await openDatabase(destination, 2);
    await next.commit(async () => {
      await next.tables.forget(notes.id);
      await next.tables.define(notes);
      await next.copy(notes, false, ["2", "B"]);
    });
    expect([await rows("notes"), await rows("memos")]).toEqual([["2|B"], ["9|memo"]]);
  });

  if (plainTables)
    test("a table that was left during its first copy still gets its primary key", async () => {
      const { destination, notes, sql } = await emptyDatabase(newDatabase);
      const run = await openDatabase(destination, 1);
      await run.commit(() => run.tables.define(notes));
      await run.commit(async () => {
        await run.tables.forget(notes.id);
        await run.tables.define(notes);
        await run.copy(notes, false, ["1", "a"]);
      });
      await expect(sql("insert into notes values (1, 'twin')")).rejects.toThrow(/duplicate/i);
      await expect(sql("insert into notes values (null, 'none')")).rejects.toThrow(/null/i);
    });

  test.each(["forgets it", "is removed"])(
    "a table is refused until the pipeline that writes it %s, and then for its rows unless they may go",
    async (how) => {
      const { run, destination, newPipeline, notes, rows, codes } = await copiedDatabase(newDatabase);
      const other = newPipeline();
      expect(await codes(other, "replace")).toEqual(["destination.table-claimed"]);
      const refused = await openDatabase(other, 1, "replace");
      await expect(refused.commit(() => refused.tables.define(notes))).rejects.toMatchObject({
        code: "destination.table-claimed",
      });
      await refused.state.rollback();

      await (how === "is removed" ? destination.remove() : run.commit(() => run.tables.forget(notes.id)));
      expect(await codes(other, "fail")).toEqual(["destination.table-not-empty"]);
      expect(await codes(other, "replace")).toEqual([]);
      const next = await openDatabase(other, 2, "replace");
      await next.commit(async () => {
        await next.tables.define(notes);
        await next.copy(notes, false, ["2", "B"]);
      });
      expect(await rows()).toEqual(["2|B"]);
    },
  );
}
