import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { createMysqlDestination } from "../../../../src/connectors/mysql/destination/destination.ts";
import type { Destination } from "../../../../src/domain/destination.ts";
import { ALL_KEYS } from "../../../../src/domain/key-range.ts";
import { encodeRow, type Value } from "../../../../src/domain/row.ts";
import type { Column, Target } from "../../../../src/domain/table.ts";
import { checkDestination } from "../../../../src/flow/preflight.ts";
import { type OpenDatabase, openDatabase } from "../../../contract/database.ts";
import { newIdentity } from "../../../contract/queue-suite.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { ALL_FLAVORS, createMysqlDatabase, type Flavor, FLAVORS } from "../../../support/mysql.ts";
import { until } from "../../../support/until.ts";

const column = (id: number, name: string, type: string, more = {}): Column => ({ id, name, type, ...more });

async function setUp(flavor: Flavor, columns: Column[], more: Partial<Target> = {}) {
  const database = await createMysqlDatabase(flavor);
  const destination: Destination = createMysqlDestination(newIdentity(), { url: database.url });
  const target: Target = {
    id: "1",
    schema: database.name,
    name: "t",
    columns,
    key: [0],
    primaryKey: [0],
    types: [],
    mode: "mirror",
    keepsRows: false,
    ...more,
  };
  const scope = new AbortController();
  cleanUp(() => scope.abort());
  let epoch = 0;
  /** A new run's transaction. The run before it is as good as crashed. */
  async function begin() {
    const transaction = await openDatabase(destination, ++epoch);
    await transaction.state.begin();
    return transaction;
  }
  async function commit(work: (transaction: OpenDatabase) => Promise<unknown>) {
    const transaction = await begin();
    await work(transaction);
    await transaction.state.commit(null);
  }
  const rows = async (table = "t") =>
    (await database.sql(`select * from ${table}`)).map((row) => Object.values(row).join("|")).toSorted();
  const codes = async () => (await checkDestination(destination, [target], "keep")).findings.map(({ code }) => code);
  return { ...database, destination, target, begin, commit, rows, codes, signal: scope.signal };
}

function write(transaction: OpenDatabase, kind: "insert" | "upsert" | "delete", target: Target, ...rows: Value[][]) {
  return transaction.write({ kind, target, rows: rows.map(encodeRow), count: rows.length });
}

const REJECTED = { kind: "rejected" };
/** Enough rows for LOAD DATA. */
const MANY = 600;
const many = (row: Value[]) => Array.from({ length: MANY }, () => row);

describe.each(FLAVORS)("%s as a destination", (flavor) => {
  test.each([
    // The source's type, the table's if it exists, a value that fits, and those that do not.
    [
      "numeric",
      null,
      "-12345678901234567890.000000000000000000000000000001",
      ["NaN", "Infinity", `0.${"1".repeat(31)}`, "9".repeat(36)],
    ],
    ["double precision", null, "1.7976931348623157e+308", ["NaN", "-Infinity"]],
    ["real", null, "3.4028235e+38", ["Infinity"]],
    ["date", null, "0001-01-01", ["infinity", "0044-03-15 BC", "10000-01-01"]],
    ["timestamp with time zone", null, "9999-12-31 23:59:59.999999+00", ["-infinity"]],
    ["time without time zone", null, "24:00:00", []],
    ["bit(64)", null, `1${"0".repeat(63)}`, []],
    ["bytea", null, "\\x00275cff", []],
    ["character(4)", null, "ab  ", []],
    ["jsonb", null, '{"a": 0.12345678901234567890123}', []],
    ["numeric", "int", "7", ["7.5", "2147483648"]],
    ["numeric(6,3)", "decimal(5,2)", "1.250", ["1.255"]],
    ["double precision", "float", "0.5", ["0.123456789012"]],
    ["timestamp without time zone", "datetime", "2024-01-01 00:00:01", ["2024-01-01 00:00:01.5"]],
    ["timestamp without time zone", "date", "2024-01-01 00:00:00", ["2024-01-01 00:00:01"]],
    ["text", "varchar(2) character set latin1", "é", ["abc", "ab ", "😀"]],
    ["text", "char(3)", "a", ["a "]],
    ["text", "enum('a','2','it''s')", "it's", ["A", "1"]],
    ["text", "int not null", "1", ["1; x", null]],
    ["bytea", "binary(2)", "\\x0100", ["\\x01"]],
    ["text", null, "\ufeffNULL \\N \\ \b\f\n\r\t\v\0\x1a'\" é😀", []],
    ["text", null, "NULL", []],
    ["text", null, "", []],
    ["text", null, null, []],
    ["text", "blob", "é\t\\", []],
    ["bytea", null, "\\x", []],
    ["boolean", null, "f", []],
    ["boolean", "bit(1)", "f", []],
    ["integer", "year", "0", ["24"]],
    ["integer", "bit(4)", "9", ["16"]],
    ["integer", "int check (v < 5)", "4", ["5"]],
    ["text", "set('a','b')", "a,b", ["b,a"]],
    ["jsonb", "json", '{"a": "é\\n"}', ["{"]],
  ] as const)("%s in %s is kept exactly or rejected", async (type, existing, good, bad) => {
    const { target, commit, sql, destination, signal } = await setUp(flavor, [column(1, "v", type)], {
      key: [],
      primaryKey: [],
    });
    if (existing) await sql(`create table t (v ${existing})`);
    await sql("set global local_infile = 1");
    const loads = async () => Number((await sql("show global status like 'Com_load'"))[0].Value);
    const loadsBefore = await loads();
    // A server that seems far away, as on a busy machine, would get so few rows by INSERT.
    const clock = vi.spyOn(performance, "now").mockReturnValue(0);
    cleanUp(() => clock.mockRestore());
    await commit(async (transaction) => {
      await transaction.tables.define(target);
      await write(transaction, "insert", target, [good], [good]);
      await write(transaction, "delete", target, [good]);
      await write(transaction, "insert", target, ...many([good]));
      for (const rows of bad.flatMap((value) => [[[value]], [...many([good]), [value], [good]]]))
        await expect(write(transaction, "insert", target, ...rows), String(rows.at(-2) ?? rows)).rejects.toMatchObject(
          REJECTED,
        );
    });
    if (existing !== "json") expect(await loads()).toBeGreaterThan(loadsBefore);
    const stored = await (await destination.snapshot!(signal)).open({ target, key: [], transformed: false });
    let text = "";
    if (typeof stored === "object")
      await stored.scan(ALL_KEYS, { maxRows: 10, take: async ({ bytes }) => void (text += bytes.toString()) });
    expect(text).toBe(
      encodeRow([good])
        .toString()
        .repeat(MANY + 1),
    );
  });

  test.each([1, 0])("with local_infile = %i, many rows are all written or none is", async (allowed) => {
    const { target, commit, sql } = await setUp(flavor, [
      column(1, "k", "integer"),
      column(2, "twice", "integer"),
      column(3, "v", "text"),
    ]);
    await sql(`set global local_infile = ${allowed};
      create table t (k int primary key, twice int as (2 * k), v text, own int default 7)`);
    // Several parts of the file, and more packets than their counter's 256.
    const keyed = (from: number, count: number) =>
      Array.from({ length: count }, (_, index) => [`${from + index}`, "0", "é".repeat(500)]);
    await commit(async (transaction) => {
      await transaction.tables.define(target);
      await write(transaction, "insert", target, ...keyed(1, 18_000));
      await expect(write(transaction, "insert", target, ...keyed(18_000, MANY))).rejects.toMatchObject(REJECTED);
    });
    const [found] = await sql(
      "select concat_ws(' ', count(*), max(twice), min(own), min(char_length(v)), count(distinct v)) as summary from t",
    );
    expect(found.summary).toBe("18000 36000 7 500 1");
  });

  test("keys that differ by case, trailing space or the 64th bit stay distinct", async () => {
    const { target, commit, rows } = await setUp(
      flavor,
      [column(1, "k", "text"), column(2, "n", "bigint"), column(3, "v", "text")],
      { key: [0, 1] },
    );
    const [n, next] = ["9007199254740992", "9007199254740993"];
    await commit(async (transaction) => {
      await transaction.tables.define(target);
      await write(
        transaction,
        "upsert",
        target,
        ["a", n, "1"],
        ["A", n, "2"],
        ["a ", n, "3"],
        ["a", next, "4"],
        ["á", n, "5"],
      );
      await write(transaction, "delete", target, ["a", n], ["á", n]);
      await expect(write(transaction, "insert", target, ["k".repeat(800), n, ""])).rejects.toMatchObject(REJECTED);
    });
    expect(await rows()).toEqual([`A|${n}|2`, `a |${n}|3`, `a|${next}|4`]);
  });

  test.each(["primary key (k), unique (v)", "own int auto_increment primary key, unique (k), unique (v)"])(
    "with %s, a row never overwrites one with another key",
    async (keys) => {
      const { target, commit, sql, codes } = await setUp(flavor, [column(1, "k", "text"), column(2, "v", "integer")]);
      await sql(`create table t (k varchar(9) collate utf8mb4_general_ci not null, v int, ${keys})`);
      expect(await codes()).toEqual(["destination.key-collation"]);
      await commit(async (transaction) => {
        await transaction.tables.define(target);
        await write(transaction, "upsert", target, ["a", "0"]);
        await write(transaction, "upsert", target, ["a", "1"]);
        for (const row of [
          ["A", "2"],
          ["b", "1"],
        ])
          await expect(write(transaction, "upsert", target, row)).rejects.toMatchObject(REJECTED);
        await write(transaction, "delete", target, ["A"]);
      });
      expect(await sql("select k, v from t")).toEqual([{ k: "a", v: 1 }]);
    },
  );

  test("definitions that come again after a crash alter nothing twice, and earlier rows find their columns", async () => {
    const [id, a, b, c] = [
      column(1, "id", "integer"),
      column(2, "a", "text"),
      column(3, "b", "text"),
      column(4, "c", "text"),
    ];
    const { target, begin, commit, sql } = await setUp(flavor, [id, a, b, c]);
    const swapped = {
      ...target,
      name: "u",
      columns: [id, { ...a, name: "b" }, { ...b, name: "a" }, column(5, "c", "text", { fill: "it's" })],
    };
    await commit(async (transaction) => {
      await transaction.tables.define(target);
      await write(transaction, "insert", target, ["1", "a1", "b1", "c1"]);
    });
    const frames = async (transaction: OpenDatabase) => {
      await write(transaction, "insert", target, ["2", "a2", "b2", "c2"]);
      await transaction.tables.define(swapped);
      await write(transaction, "insert", swapped, ["3", "a3", "b3", "c3"]);
    };
    await expect(frames(await begin())).rejects.toMatchObject({ kind: "outage", code: "destination.schema-changed" });
    expect(await sql("select id from u")).toEqual([{ id: 1 }]);
    await frames(await begin());
    await commit(frames);
    expect((await sql("select id, b, a, c from u order by id")).map(Object.values)).toEqual([
      [1, "a1", "b1", "it's"],
      [2, "a2", "b2", "it's"],
      [3, "a3", "b3", "c3"],
    ]);
  });

  test.each([false, true])("a crash while columns trade names (the DDL ran: %s) trades them once", async (ran) => {
    const [id, a, b] = [column(1, "id", "integer"), column(2, "a", "text"), column(3, "b", "text")];
    const { target, begin, commit, sql, name } = await setUp(flavor, [id, a, b]);
    const swapped = { ...target, columns: [id, { ...a, name: "b" }, { ...b, name: "a" }] };
    await commit(async (transaction) => {
      await transaction.tables.define(target);
      await write(transaction, "insert", target, ["1", "first", "second"]);
    });
    await sql("begin; select * from t");
    const waiting = (await begin()).tables.define(swapped).catch(() => {});
    const [blocked] = await until("the DDL to wait", async () => {
      const found = await sql(
        "select id as id from information_schema.processlist where db = ? and state like 'Waiting for table%'",
        [name],
      );
      return found.length > 0 && found;
    });
    await sql(`kill ${blocked.id}`);
    await waiting;
    await sql(ran ? "alter table t rename column a to b, rename column b to a" : "commit");
    await commit((transaction) => transaction.tables.define(swapped));
    expect(await sql("select a, b from t")).toEqual([{ a: "second", b: "first" }]);
  });

  test("a type that the table's owner chose stays for as long as it holds the source's values", async () => {
    // The owner's type, the source's before and after, and the type that results.
    const cases = [
      ["decimal(30,2)", "integer", "bigint", "decimal(30,2)"],
      ["decimal(12,2)", "integer", "bigint", "bigint"],
      ["bigint", "smallint", "integer", "bigint"],
      ["decimal(20,6)", "numeric(8,2)", "numeric(10,4)", "decimal(20,6)"],
      ["decimal(20,3)", "numeric(8,2)", "numeric(10,4)", "decimal(10,4)"],
      ["varchar(200)", "character varying(10)", "character varying(20)", "varchar(200)"],
      ["varchar(15)", "character varying(10)", "character varying(20)", "varchar(20)"],
      ["text", "character varying(10)", "character varying(2000)", "text"],
      ["text", "character varying(10)", "text", "longtext"],
      ["enum('a','b')", "character varying(10)", "character varying(20)", "enum('a','b')"],
      ["datetime(6)", "timestamp(0) without time zone", "timestamp(3) without time zone", "datetime(6)"],
      ["varchar(40)", "integer", "bigint", "varchar(40)"],
      ["int", "integer", "character varying(20)", "varchar(20)"],
    ];
    const columnsAt = (at: number) => [
      column(1, "id", "integer"),
      ...cases.map((types, index) => column(index + 2, `c${index}`, types[at])),
    ];
    const { target, commit, sql } = await setUp(flavor, columnsAt(1));
    await sql(`create table t (id int primary key, ${cases.map(([own], index) => `c${index} ${own}`).join()})`);
    await commit((transaction) => transaction.tables.define(target));
    await commit((transaction) => transaction.tables.define({ ...target, columns: columnsAt(2) }));
    const types = (await sql("show columns from t")).map(({ Type }) => String(Type).replace(/int\(\d+\)/, "int"));
    expect(types.slice(1)).toEqual(cases.map((each) => each[3]));
  });

  test("an owner's column that is too narrow keeps all but its type", async () => {
    const columnsOf = (...types: string[]) => ["integer", ...types].map((type, at) => column(at + 1, `c${at}`, type));
    const { target, commit, sql, rows } = await setUp(
      flavor,
      columnsOf("smallint", "character varying(5)", "character varying(5)"),
    );
    await sql(`create table t (c0 int primary key, c1 smallint not null default 7 comment 'mine, all',
      c2 varchar(5) charset latin1 not null default 'it''s', c3 varchar(5) not null default 'a')`);
    await commit((transaction) => transaction.tables.define(target));
    const columns = columnsOf("bigint", "character varying(9)", "text");
    await commit((transaction) => transaction.tables.define({ ...target, columns }));
    await sql("insert into t (c0) values (1)");
    expect(await rows()).toEqual(["1|7|it's|a"]);
    expect((await sql("show full columns from t")).slice(1)).toMatchObject([
      { Type: expect.stringMatching(/^bigint/), Null: "NO", Comment: "mine, all" },
      { Type: "varchar(9)", Null: "NO" },
      { Type: "longtext", Null: "NO" },
    ]);
  });

  test("ON UPDATE CURRENT_TIMESTAMP overwrites no time when a column is filled or cleared, or a label renamed", async () => {
    const mood = (label: string) => [
      { kind: "enum" as const, id: "7", schema: "public", name: "public.mood", labels: [{ id: "1", label }] },
    ];
    const columns = [
      column(1, "id", "integer"),
      column(2, "at", "timestamp(0) without time zone"),
      column(3, "mood", "public.mood"),
      column(4, "secret", "text"),
    ];
    const { target, commit, sql } = await setUp(flavor, columns, { types: mood("ok") });
    await sql(
      `create table t (id int primary key, at datetime null on update current_timestamp, mood text, secret text)`,
    );
    await commit(async (transaction) => {
      await transaction.tables.define(target);
      await write(transaction, "insert", target, ["1", "2001-02-03 04:05:06", "ok", "s"]);
    });
    const later = { ...target, types: mood("fine"), columns: [...columns, column(5, "note", "text", { fill: "n" })] };
    await commit((transaction) => transaction.tables.define(later));
    await commit((transaction) => transaction.tables.clear(later, [4], false));
    expect(await sql("select cast(at as char) as at, mood, secret, note from t")).toEqual([
      { at: "2001-02-03 04:05:06", mood: "fine", secret: null, note: "n" },
    ]);
  });

  test("a wide table is made, and a row larger than a packet is rejected", async () => {
    const texts = Array.from({ length: 100 }, (_, index) => column(index + 2, `c${index}`, "character varying(255)"));
    const { target, commit, value } = await setUp(flavor, [column(1, "id", "integer"), ...texts]);
    const huge = "x".repeat(Number(await value("select @@max_allowed_packet")));
    await commit(async (transaction) => {
      await transaction.tables.define(target);
      await write(transaction, "insert", target, ["1", ...texts.map(() => "é".repeat(255))]);
      await expect(
        write(transaction, "insert", target, ["2", ...texts.map((_, index) => (index ? null : huge))]),
      ).rejects.toMatchObject({ code: "destination.row-too-large" });
    });
    expect(await value("select count(*) from t")).toBe("1");
  });

  test("a deadlock ends the session, since the whole transaction is gone", async () => {
    const { target, begin, commit, sql, rows } = await setUp(flavor, [
      column(1, "id", "integer"),
      column(2, "v", "integer"),
    ]);
    await commit(async (transaction) => {
      await transaction.tables.define(target);
      await write(transaction, "insert", target, ...Array.from({ length: 50 }, (_, id) => [`${id}`, "0"]));
    });
    const transaction = await begin();
    await write(transaction, "upsert", target, ["0", "1"]);
    // The server keeps the transaction that has changed more.
    await sql("set transaction isolation level read committed; begin; update t set v = 2 where id > 0");
    const outcome = write(transaction, "upsert", target, ["1", "1"]).catch((error) => error);
    await sql("update t set v = 2 where id = 0; rollback");
    expect(await outcome).toMatchObject({ kind: "outage", code: "destination.contention" });
    await expect(transaction.state.commit(null)).rejects.toMatchObject({ kind: "outage" });
    expect((await rows()).filter((row) => !row.endsWith("|0"))).toEqual([]);
  });

  test("check does not warn of the collation of a key that is a domain over uuid", async () => {
    const { target, commit, codes } = await setUp(flavor, [column(1, "id", "public.ref")], {
      types: [{ id: "7", name: "public.ref", schema: "public", kind: "domain", base: "uuid" }],
    });
    await commit((transaction) => transaction.tables.define(target));
    expect(await codes()).toEqual([]);
  });

  test("check names a table that cannot roll back, triggers, and missing rights", async () => {
    const { sql, codes, url, name, target } = await setUp(flavor, [column(1, "id", "integer")]);
    await sql("create table t (id int primary key) engine = MyISAM");
    expect(await codes()).toEqual(["destination.engine"]);
    await sql("alter table t engine = InnoDB; create trigger noted before insert on t for each row set @seen = 1");
    expect(await codes()).toEqual(["destination.triggers-enforced"]);

    await sql(`create user ${name} identified by 'pw'; grant select on ${name}.* to ${name}`);
    cleanUp(() => sql(`drop user ${name}`));
    const reader = createMysqlDestination(newIdentity(), {
      url: Object.assign(new URL(url), { username: name, password: "pw" }).href,
    });
    const check = async () =>
      (await checkDestination(reader, [target], "keep")).findings.filter(({ level }) => level === "error");
    const findings = await check();
    expect(findings.map(({ code }) => code)).toEqual(["destination.privilege", "destination.privilege"]);
    await sql(findings[0].fix);
    expect(await check()).toEqual([]);
  });
});

test.each(ALL_FLAVORS.filter((flavor) => flavor !== "mariadb"))(
  "%s keeps each double of a JSON document",
  async (flavor) => {
    const { target, commit, sql } = await setUp(flavor, [column(1, "k", "integer"), column(2, "v", "jsonb")]);
    await sql("set global local_infile = 1; create table t (k int primary key, v json)");
    const doubles = fc.sample(fc.double({ noNaN: true, noDefaultInfinity: true }), { seed: 5, numRuns: MANY });
    const documents = doubles.map((double, index) =>
      [
        double + 0,
        [index / 7, -(2 ** 53)],
        { 'a"[:': [double + 0, true, null, {}, [], "é\n'\\ 1.5"], b: { c: index / 3 } },
      ].at(index % 3),
    );
    await commit(async (transaction) => {
      await transaction.tables.define(target);
      await write(transaction, "insert", target, ...documents.map((each, index) => [`${index}`, JSON.stringify(each)]));
    });
    const stored = await sql("select cast(v as char) as text from t order by k");
    expect(stored.map(({ text }) => JSON.parse(text))).toEqual(JSON.parse(JSON.stringify(documents)));
  },
);
