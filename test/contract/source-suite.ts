import { expect, test } from "vitest";
import type { ChangeSink, ChangeStream } from "../../src/domain/change-stream.ts";
import type { Cut } from "../../src/domain/cut.ts";
import { joinPoint, type LogPoint } from "../../src/domain/position.ts";
import { decodeRow, eachRow } from "../../src/domain/row.ts";
import type { SourceTable } from "../../src/domain/source-table.ts";
import type { Source, SourceSession } from "../../src/domain/source.ts";
import { cleanUp } from "../support/cleanup.ts";
import { until } from "../support/until.ts";

export interface SourceUnderTest {
  /** A source for an empty database that it has never read. */
  readonly source: Source;
  /** Runs one statement in that database, always on the same connection. */
  readonly sql: (statement: string) => Promise<unknown>;
}

const ODD_TEXT = "tab\there\nünï 😀";

async function connect(source: Source, epoch: number) {
  const closing = new AbortController();
  cleanUp(() => closing.abort());
  return { session: await source.connect(epoch, closing.signal), close: () => closing.abort() };
}

/** Reads exactly the commits below `point`. Each change is returned as its operation followed by its row. */
async function readBelow(stream: ChangeStream, point: LogPoint) {
  const commits: { point: LogPoint; changes: unknown[][]; offset: string }[] = [];
  const notices: (SourceTable | "invalidated")[] = [];
  let open: { point: LogPoint; changes: unknown[][] };
  const sink: ChangeSink = {
    full: false,
    begin(high, low) {
      open = { point: joinPoint(high, low), changes: [] };
    },
    change(_, operation, { bytes, beforeEnd, afterEnd }) {
      const [before, after] = [bytes.subarray(0, beforeEnd), bytes.subarray(beforeEnd, afterEnd)];
      const [oldKey, row] = [beforeEnd > 0 ? decodeRow(before)[0] : undefined, decodeRow(after)];
      if (operation === "delete") open.changes.push([operation, oldKey]);
      else open.changes.push([operation, ...row, ...(oldKey && oldKey !== row[0] ? [`was ${oldKey}`] : [])]);
    },
    truncate: () => void open.changes.push(["truncate"]),
    cascade: () => void open.changes.push(["cascade"]),
    reshape: (table) => void notices.push(table),
    invalidate: () => void notices.push("invalidated"),
    outdate: () => {},
    gap: () => {},
    mapsColumns: () => false,
    holdsRows: () => false,
    commit() {
      if (open.changes.length > 0) commits.push({ ...open, offset: stream.offset() });
    },
  };
  const waking = setInterval(() => stream.wake(), 100);
  try {
    while (stream.inTransaction || stream.point < point) await stream.read(sink, point);
  } finally {
    clearInterval(waking);
  }
  return { commits, notices, changes: commits.map(({ changes }) => changes) };
}

async function takeCut(session: SourceSession) {
  for (;;) {
    const cut = await session.cut();
    if (cut) return cut;
  }
}

function collector(maxRows: number) {
  const rows: unknown[][] = [];
  async function take({ bytes, count }) {
    const piece = Array.from(eachRow(bytes), (row) => decodeRow(row));
    expect(piece).toHaveLength(count);
    expect(count).toBeLessThanOrEqual(maxRows);
    rows.push(...piece);
  }
  return { maxRows, take, sorted: () => rows.toSorted((a, b) => Number(a[0]) - Number(b[0])) };
}

async function copyAll(cut: Cut, table: SourceTable) {
  const reader = collector(2);
  let cursor: string | null = null;
  do {
    const part = await cut.copy(table, cursor, reader);
    if (part === "changed") throw new Error("the table could not be read");
    cursor = part.next;
  } while (cursor !== null);
  return reader.sorted();
}

/** What every Source of a database must do. The statements are SQL that every engine accepts. */
export function sourceSuite(newSource: () => Promise<SourceUnderTest>) {
  async function withNotes() {
    const { source, sql } = await newSource();
    const run = async (...statements: string[]) => {
      for (const statement of statements) await sql(statement);
    };
    await run(
      "create table notes (id int primary key, body varchar(100))",
      "insert into notes values (1, 'a'), (2, null), (3, '')",
    );
    return { source, run };
  }

  /** Starts as a first run does: picks a new place in the log, then takes a cut to learn the tables. */
  async function following() {
    const { source, run } = await withNotes();
    const { session, close } = await connect(source, 1);
    const stream = await session.stream(await session.startOver(), []);
    const cut = await takeCut(session);
    await readBelow(stream, cut.point);
    stream.follow(cut.tables);
    await cut.close();
    const read = async () => readBelow(stream, await session.mark());
    return { source, run, session, close, stream, notes: cut.tables[0]!, read };
  }

  test("the check describes the tables, and reports the same identity as a session", async () => {
    const { source } = await withNotes();
    const { findings, tables, identity } = await source.check();
    expect(findings.filter(({ level }) => level === "error")).toEqual([]);
    const columns = [
      { name: "id", type: "integer" },
      { name: "body", type: "character varying(100)" },
    ];
    expect(tables).toMatchObject([{ name: "notes", columns, key: [0], primaryKey: [0] }]);
    expect((await connect(source, 1)).session.identity).toBe(identity);
  });

  test("committed transactions arrive whole and in order, and rolled-back ones never arrive", async () => {
    const { run, read } = await following();
    await run("begin", `insert into notes values (4, '${ODD_TEXT}')`, "update notes set body = null where id = 1");
    await run("commit", "begin", "delete from notes", "rollback");
    await run("update notes set id = 9 where id = 3", "delete from notes where id = 2", "truncate table notes");
    const { commits, changes } = await read();
    expect(changes).toEqual([
      [
        ["insert", "4", ODD_TEXT],
        ["update", "1", null],
      ],
      [["update", "9", "", "was 3"]],
      [["delete", "2"]],
      [["truncate"]],
    ]);
    expect(commits.slice(1).every(({ point }, index) => point > commits[index]!.point)).toBe(true);
  });

  test("a later session resumes from an offset, with nothing missed or repeated", async () => {
    const { source, run, read, close, stream, notes } = await following();
    for (const id of [4, 5, 6]) await run(`insert into notes values (${id}, 'x')`);
    const { offset } = (await read()).commits[0]!;
    stream.acknowledge(offset);
    close();
    await run("delete from notes where id = 4");

    const { session } = await connect(source, 2);
    const { changes } = await readBelow(await session.stream(offset, [notes]), await session.mark());
    expect(changes.flat()).toEqual([
      ["insert", "5", "x"],
      ["insert", "6", "x"],
      ["delete", "4"],
    ]);
  });

  test("a cut shows exactly the commits below its point", async () => {
    const { run, session, stream, read } = await following();
    await run(`insert into notes values (4, '${ODD_TEXT}')`);
    const cut = await takeCut(session);
    await run("update notes set body = 'later' where id = 1");

    expect((await readBelow(stream, cut.point)).changes).toEqual([[["insert", "4", ODD_TEXT]]]);
    const rows = [
      ["1", "a"],
      ["2", null],
      ["3", ""],
      ["4", ODD_TEXT],
    ];
    expect(await copyAll(cut, cut.tables[0]!)).toEqual(rows);
    const listed = collector(10);
    expect(await cut.reread(cut.tables[0]!, ["1", "4", "77"], listed)).toBe("done");
    expect(listed.sorted()).toEqual([rows[0], rows[3]]);
    await cut.close();
    expect((await read()).changes).toEqual([[["update", "1", "later"]]]);
  });

  test("a cut divides a table into ranges of its key, and reads and sums each", async () => {
    const { run, session, stream } = await following();
    const cut = await takeCut(session);
    await run("delete from notes");
    await readBelow(stream, cut.point);
    const ranges = cut.ranges(cut.tables[0]!);
    const [first, last] = [
      { after: null, through: "2" },
      { after: "2", through: null },
    ];
    expect([await ranges.next(null, 2, 1), await ranges.next("2", 2, 1)]).toEqual([first, last]);
    const read = collector(1);
    expect(await ranges.scan(last, read)).toBe("done");
    expect(read.sorted()).toEqual([["3", ""]]);
    expect(await ranges.sum(first)).toMatchObject({ rows: 2 });
    await cut.close();
  });

  test("a new table is noticed, and its changes are skipped until it is followed", async () => {
    const { run, session, stream, read } = await following();
    expect(await session.catalogChanged()).toBe(false);
    await run("create table tags (id int primary key)", "insert into tags values (1)");
    expect(await session.catalogChanged()).toBe(true);
    await run("insert into tags values (2)");

    const cut = await takeCut(session);
    expect((await readBelow(stream, cut.point)).changes).toEqual([]);
    expect(
      await copyAll(
        cut,
        cut.tables.find(({ shape }) => shape.name === "tags")!,
      ),
    ).toEqual([["1"], ["2"]]);
    stream.follow(cut.tables);
    await cut.close();
    await run("insert into tags values (3)");
    expect((await read()).changes).toEqual([[["insert", "3"]]]);
    expect(await session.catalogChanged()).toBe(false);
  });

  test("a change after an added column comes with its new shape, or the table is invalidated", async () => {
    const { run, read } = await following();
    await run("alter table notes add stars int", "insert into notes values (4, 'd', 5)");
    const { notices, changes } = await read();
    const outcome = notices.map((notice) =>
      notice === "invalidated" ? notice : notice.shape.columns.map(({ name }) => name).join(),
    );
    expect([
      { outcome: "id,body,stars", changes: [[["insert", "4", "d", "5"]]] },
      { outcome: "invalidated", changes: [] },
    ]).toContainEqual({ outcome: outcome.at(-1), changes });
  });

  test("a later epoch takes the log over from a session that is still open", async () => {
    const { source, run, stream, notes } = await following();
    const { session } = await connect(source, 2);
    const next = await until("the log to be free", () => session.stream(stream.offset(), [notes]));
    await run("delete from notes where id = 1");
    expect((await readBelow(next, await session.mark())).changes).toEqual([[["delete", "1"]]]);
  });

  test("removing the source twice is not an error, and it then retains no log", async () => {
    const { source, close } = await following();
    close();
    await source.remove();
    await source.remove();
    expect(await source.retainedBytes()).toBe(0);
  });
}
