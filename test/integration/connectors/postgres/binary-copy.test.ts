import fc from "fast-check";
import { expect, test } from "vitest";
import { BinaryCopy } from "../../../../src/connectors/postgres/destination/binary/binary-copy.ts";
import { createPostgresDestination } from "../../../../src/connectors/postgres/destination/destination.ts";
import { encodeRow, type Value } from "../../../../src/domain/row.ts";
import type { Target } from "../../../../src/domain/table.ts";
import { openDatabase } from "../../../contract/database.ts";
import { newIdentity } from "../../../contract/queue-suite.ts";
import { createDatabase } from "../../../support/postgres.ts";

const SEED = 20_261_225;
const COUNT = 1500;

const between = (min: number, max: number, width = 0) =>
  fc.integer({ min, max }).map((value) => String(value).padStart(width, "0"));
const joined = (...parts: (fc.Arbitrary<string> | string)[]) =>
  fc.tuple(...parts.map((part) => (typeof part === "string" ? fc.constant(part) : part))).map((all) => all.join(""));
const or = (usual: fc.Arbitrary<string>, ...edges: string[]) =>
  fc.oneof({ arbitrary: usual, weight: 5 }, fc.constantFrom(...edges));
const digits = (maxLength: number) =>
  fc.string({ unit: fc.constantFrom(..."0009123".split("")), minLength: 1, maxLength });
const fraction = (most: number) => or(joined(".", digits(most)), "");
const decimal = (most: number) => joined(fc.constantFrom("", "-"), digits(most), fraction(most));
const day = or(
  fc
    .date({ min: new Date("0001-01-01"), max: new Date("9999-12-31"), noInvalidDate: true })
    .map((date) => date.toISOString().slice(0, 10)),
  ..."0001-01-01 1900-02-28 1999-12-31 2000-01-01 2000-02-29 2024-02-29 2100-03-01 9999-12-31".split(" "),
);
const clock = joined(between(0, 23, 2), ":", between(0, 59, 2), ":", between(0, 59, 2), fraction(6));
const words = or(
  fc.string({ unit: "binary", maxLength: 9 }).map((value) => value.replaceAll("\0", "")),
  "",
  "\\N",
  "\\.",
  "\\\b\f\n\r\t\v",
);
const json = fc
  .jsonValue({ maxDepth: 2 })
  .map((value) => JSON.stringify(value))
  .filter((value) => !value.includes("\\u0000"));

const listOf = (element: fc.Arbitrary<string>) =>
  fc.array(or(element, "NULL"), { maxLength: 4 }).map((elements) => `{${elements.join()}}`);
const quotedWords = words.map((value) => `"${value.replace(/["\\]/g, "\\$&")}"`);

/** Types that we parse, each with the spellings that we must know. */
const PARSED = {
  boolean: fc.constantFrom("t", "f"),
  smallint: between(-(2 ** 15), 2 ** 15 - 1),
  integer: between(-(2 ** 31), 2 ** 31 - 1),
  bigint: or(
    fc.bigInt({ min: 1n - 2n ** 63n, max: 2n ** 63n - 1n }).map(String),
    ..."0 -1 4294967295 4294967296 -4294967296 9007199254740993".split(" "),
  ),
  numeric: or(decimal(30), "NaN", "-0.00"),
  "numeric(30, 2)": decimal(9),
  real: or(
    fc.float({ min: 2 ** -100, max: 2 ** 100, noNaN: true }).map((value) => value.toPrecision(9)),
    ..."0 -0 -1.5 1e+30".split(" "),
  ),
  "double precision": or(
    fc.double({ min: 1e-3, max: 1e300, noNaN: true }).map((value) => value.toExponential()),
    ..."0 -0 -0.1 1e-300 1.7976931348623157e+308 0.00012345678901234567".split(" "),
  ),
  date: or(day, "infinity", "-infinity"),
  time: clock,
  timestamp: or(joined(day, " ", clock), "infinity", "-infinity"),
  "timestamp(2)": joined(day, " ", clock),
  timestamptz: or(joined(day, " ", clock, "+00"), "infinity", "-infinity"),
  uuid: fc.uuid(),
  "text[]": listOf(or(quotedWords, "a", "NULLs", "nul", '"NULL"', '"{,}"', "é")),
  "bigint[]": listOf(between(-99, 99)),
  "numeric[]": listOf(decimal(5)),
  "uuid[]": listOf(fc.uuid()),
  bytea: fc.uint8Array().map((bytes) => `\\x${Buffer.from(bytes).toString("hex")}`),
};
/** Types that the server parses in either format. */
const PASSED = { text: words, "varchar(12)": words, "char(12)": words, json, jsonb: json };

async function setUp(type: string) {
  const database = await createDatabase();
  await database.sql(`create type mood as enum ('calm', '"\\'); create domain small as int check (value < 9);
    create table t (id int primary key, v ${type}, tail text)`);
  const target: Target = {
    id: "1",
    schema: "public",
    name: "t",
    columns: ["id", "v", "tail"].map((name, place) => ({
      id: place + 1,
      name,
      type: ["integer", type, "text"][place]!,
    })),
    key: [0],
    primaryKey: [0],
    types: [],
    mode: "mirror",
    keepsRows: false,
  };
  // Some values have more digits than their column, to show that both formats round them alike.
  const run = await openDatabase(createPostgresDestination(newIdentity(), { url: database.url, unfit: "replace" }), 1);
  const oid = await database.value(
    "select atttypid::int from pg_attribute where attrelid = 't'::regclass and attnum = 2",
  );
  await run.commit(() => run.tables.define(target));
  return {
    ...database,
    converts(value: Value) {
      const copy = BinaryCopy.of([oid as number], [encodeRow([value])], Infinity)!;
      Array.from(copy.binary());
      return [...copy.text()].length === 0;
    },
    async write(kind: "insert" | "upsert", values: readonly Value[]) {
      await run.state.begin();
      const rows = values.map((value, id) => encodeRow([String(id), value, "end"]));
      await run
        .write({ kind, target, rows: [Buffer.concat(rows.slice(0, 70)), ...rows.slice(70)], count: rows.length })
        .finally(() => run.state.commit(null));
    },
    /** The server's own reading of the texts is the oracle. */
    async expectStored(values: readonly Value[], as = type) {
      const texts = (from: string, params?: unknown[]) => database.value(`select array(${from})`, params);
      expect(await texts("select v::text || tail from t order by id")).toEqual(
        await texts(`select v::${as}::text || 'end' from unnest($1::text[]) v`, [values]),
      );
    },
  };
}

test.each(Object.entries({ ...PARSED, ...PASSED }))("%s in binary is what its text would be", async (type, usual) => {
  const table = await setUp(type);
  const values = fc.sample(fc.option(usual, { freq: 20 }), { seed: SEED, numRuns: COUNT });
  expect(values.filter((value) => !table.converts(value))).toEqual([]);
  await table.write("insert", values);
  await table.expectStored(values);
  await table.write("upsert", values.toReversed());
  await table.expectStored(values.toReversed());
});

test.each(Object.entries(PARSED))("a damaged %s is converted only if the server reads it so", async (type, usual) => {
  const table = await setUp(type);
  const damaged = fc
    .tuple(usual, fc.nat(), fc.constantFrom(..."0123469-+.: eE\\".split(""), ""), fc.nat(1))
    .map(([value, place, put, cut]) => {
      const at = place % (value.length + 1);
      return value.slice(0, at) + put + value.slice(at + cut);
    });
  const values = fc.sample(damaged, { seed: SEED, numRuns: 4 * COUNT });
  const converted = values.filter((value) => table.converts(value));
  expect(converted.length).toBeGreaterThan(100);
  expect(converted.length).toBeLessThan(values.length);
  await table.write("insert", converted);
  await table.expectStored(converted);
});

test.each([
  ["smallint", "32768"],
  ["integer", "-2147483649"],
  ["bigint", "9223372036854775808"],
  ["bigint", "18446744073709551617"],
  ["real", "1e39"],
  ["real", "12e"],
  ["double precision", "1e-400"],
  ["double precision", "1e+"],
  ["date", "1900-02-29"],
  ["date", "2023-04-31"],
  ["date", "0000-01-01"],
  ["varchar(2)", "abc"],
  ["numeric(3, 1)", "100"],
  ["mood", "wild"],
  ["small", "9"],
  ["jsonb", "{"],
])("%s rejects %s among many rows, and keeps none of them", async (type, bad) => {
  const table = await setUp(type);
  const nulls = Array.from({ length: 20_000 }, () => null);
  await expect(table.write("insert", [...nulls.slice(0, 200), bad, ...nulls])).rejects.toMatchObject({
    kind: "rejected",
  });
  await table.write("insert", nulls.slice(0, 300));
  await table.expectStored(nulls.slice(0, 300));
});

test.each([
  ["bigint", "1", "-9223372036854775808"],
  ["numeric", "1", "-Infinity"],
  ["numeric", "1", "1e5"],
  ["real", "1", "7.038531e-26"],
  ["double precision", "1", "NaN"],
  ["double precision", "1", "5e-324"],
  ["date", "2000-01-01", "0044-03-15 BC"],
  ["timestamptz", "2000-01-01 00:00:00+00", "2000-01-01 00:00:00+00:30"],
  ["time", "00:00:00", "24:00:00"],
  ["text[]", "{a}", "{nUll}"],
  ["text[]", "{a}", "{{a},{b}}"],
  ["integer[]", "{1}", "[0:1]={1,2}"],
  ["mood", "calm", '"\\'],
  ["small", "1", "+8"],
])("%s takes %s and then %s in one write", async (type, usual, rare) => {
  const table = await setUp(type);
  for (const place of [0, 30, 199]) {
    const values = Array.from({ length: 200 }, (_, index) => (index === place ? rare : usual));
    await table.write(place === 0 ? "insert" : "upsert", values);
    await table.expectStored(values);
  }
});

test.each(["real", "bigint"])("an integer column that has just become %s gets the same numbers", async (type) => {
  const table = await setUp("integer");
  const values = Array.from({ length: 200 }, (_, index) => String(index));
  await table.write("insert", values);
  await table.sql(`truncate t; alter table t alter v type ${type}; select pg_sleep(0.11)`);
  await table.write("insert", values);
  await table.expectStored(values, type);
});

test("an array that outgrows the buffer goes as text", async () => {
  const table = await setUp("bigint[]");
  const values = Array.from({ length: 200 }, (_, index) => `{${"1,".repeat(index === 150 ? 40_000 : 1)}2}`);
  await table.write("insert", values);
  await table.expectStored(values);
});

test("a trigger for each statement fires once for many rows", async () => {
  const table = await setUp("integer");
  await table.sql(`create table calls ();
    create function note() returns trigger language plpgsql as 'begin insert into calls default values; return null; end';
    create trigger noting after insert on t execute function note(); alter table t enable always trigger noting`);
  await table.write(
    "insert",
    Array.from({ length: 200 }, () => "1"),
  );
  expect(await table.value("select count(*)::int from calls")).toBe(1);
});
