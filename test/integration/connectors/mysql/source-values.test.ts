import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { createMysqlSource } from "../../../../src/connectors/mysql/source/source.ts";
import type { LogSink } from "../../../../src/domain/change-stream.ts";
import { decodeRow, eachRow } from "../../../../src/domain/row.ts";
import { newIdentity } from "../../../contract/queue-suite.ts";
import { sourceSuite } from "../../../contract/source-suite.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { ALL_FLAVORS, createMysqlDatabase } from "../../../support/mysql.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { until } from "../../../support/until.ts";

const SEED = 20_240_229;
const ROWS = 150;

/** What is written, and what Postgres must make the same value of. Without `text`, the server's own UTF-8 is that. */
type Sample = { sql: string; text?: string };

const hex = (bytes: Uint8Array | string) => Buffer.from(bytes as Uint8Array).toString("hex");
const pad = (value: number, width = 2) => String(value).padStart(width, "0");
const plain = (value: unknown): Sample => ({ sql: `'${String(value)}'`, text: String(value) });
const digits = (count: number) =>
  fc.string({ unit: fc.constantFrom(..."0000123456789".split("")), minLength: count, maxLength: count });
const fraction = (count: number) => digits(count).map((text) => text && `.${text}`);
const utf8 = (text: string) => `convert(x'${hex(text)}' using utf8mb4)`;
const words = fc
  .string({
    unit: fc.oneof(
      fc.constantFrom(..."\t\n\\ aé€N".split("")),
      fc.string({ unit: "binary", minLength: 1, maxLength: 1 }),
    ),
    maxLength: 20,
  })
  .map((text) => text.replaceAll("\0", ""));
const instants = (min: string, max: string, precision: number, zone = "") =>
  fc
    .tuple(fc.date({ min: new Date(min), max: new Date(max), noInvalidDate: true }), fraction(precision))
    .map(([date, rest]) => {
      const text = date.toISOString().slice(0, 19).replace("T", " ") + rest;
      return { sql: `'${text}'`, text: text + zone };
    });
const bytes = (maxLength: number, padTo = 0) =>
  fc
    .uint8Array({ maxLength })
    .map((value) => ({ sql: `x'${hex(value)}'`, text: `\\x${hex(value).padEnd(2 * padTo, "0")}` }));
const LABELS = Array.from({ length: 300 }, (_, index) => `l${index}é`);
const quoted = (labels: string[]) => labels.map((label) => `'${label}'`).join();
const each = <Item>(items: Item[], make: (item: Item) => [string, fc.Arbitrary<Sample>]) =>
  Object.fromEntries(items.map(make));

const TYPES: Record<string, fc.Arbitrary<Sample>> = {
  year: fc.integer({ min: 1901, max: 2155 }).map(plain),
  point: fc.constant({ sql: "point(0, 0)", text: `\\x${"0000000001010000".padEnd(50, "0")}` }),
  ...Object.fromEntries(
    Object.entries({ tinyint: 8n, smallint: 16n, mediumint: 24n, int: 32n, bigint: 64n }).flatMap(([name, bits]) => [
      [name, fc.bigInt(-(1n << (bits - 1n)), (1n << (bits - 1n)) - 1n).map(plain)],
      [`${name} unsigned zerofill`, fc.bigInt(0n, (1n << bits) - 1n).map(plain)],
    ]),
  ),
  ...each(
    [
      [1, 0],
      [9, 9],
      [10, 1],
      [18, 9],
      [20, 0],
      [27, 11],
      [65, 30],
    ],
    ([precision, scale]) => [
      `decimal(${precision},${scale})`,
      fc
        .tuple(fc.constantFrom("", "-"), digits(precision! - scale!), fraction(scale!))
        .map(([sign, whole, rest]) => plain(`${sign}0${whole}${rest}`)),
    ],
  ),
  float: fc
    .float({ noNaN: true, noDefaultInfinity: true })
    .map((value) => ({ sql: value.toExponential(), text: String(value) })),
  double: fc
    .double({ noNaN: true, noDefaultInfinity: true })
    .map((value) => ({ sql: value.toExponential(), text: String(value) })),
  ...each([1, 9, 64], (size) => [
    `bit(${size})`,
    fc
      .bigInt(0n, (1n << BigInt(size)) - 1n)
      .map((value) => ({ sql: String(value), text: value.toString(2).padStart(size, "0") })),
  ]),
  ...each(["float unsigned", "double unsigned"], (type) => [
    type,
    fc.tuple(fc.nat(9_999_999), fc.nat(11)).map(([whole, shift]) => plain(`${whole}e-${shift}`)),
  ]),
  date: instants("0001-01-01", "9999-12-31", 0).map(({ text }) => plain(text.slice(0, 10))),
  ...each([0, 1, 4, 6], (size) => [`datetime(${size})`, instants("0001-01-01", "9999-12-31", size)]),
  ...each([0, 3, 6], (size) => [`timestamp(${size})`, instants("1970-01-02", "2038-01-18", size, "+00")]),
  ...each([0, 1, 2, 3, 4, 5, 6], (size) => [
    `time(${size})`,
    fc
      .tuple(fc.constantFrom("", "-"), fc.oneof(fc.nat(1), fc.nat(838 * 3600)), fraction(size))
      .map(([sign, seconds, rest]) =>
        plain(
          `${sign}${pad(Math.floor(seconds / 3600))}:${pad(Math.floor(seconds / 60) % 60)}:${pad(seconds % 60)}${rest}`,
        ),
      ),
  ]),
  ...each(
    [
      "varchar(20)",
      "varchar(300)",
      "tinytext",
      "longtext",
      "text charset utf16",
      "text charset utf16le",
      "varchar(20) charset utf32",
    ],
    (type) => [type, words.map((text) => ({ sql: utf8(text), text }))],
  ),
  ...each(["char(20)", "char(255)", "char(40) charset utf16"], (type) => [
    type,
    words.map((text) => ({ sql: utf8(text), text: text.replace(/ +$/, "") })),
  ]),
  "varchar(40) charset latin1": fc.uint8Array({ min: 1, maxLength: 40 }).map((value) => ({ sql: `x'${hex(value)}'` })),
  ...each(
    ["cp1251", "latin2", "koi8r", "swe7", "ucs2", "utf8mb3", "sjis", "cp932", "ujis", "gbk", "big5", "euckr"],
    (charset) => [
      `text charset ${charset}`,
      fc
        .string({ unit: fc.constantFrom(..."a\\\tЖřäé表能ｱ한中丂".split("")) })
        .map((text) => ({ sql: `convert(${utf8(text)} using ${charset})` })),
    ],
  ),
  "binary(5)": bytes(5, 5),
  "varbinary(300)": bytes(300),
  mediumblob: bytes(300),
  [`enum(${quoted(LABELS)}) charset latin1`]: fc.constantFrom(...LABELS).map(plain),
  [`set(${quoted(LABELS.slice(0, 64))})`]: fc.subarray(LABELS.slice(0, 64)).map((labels) => plain(labels.join())),
  json: fc.jsonValue({ maxDepth: 3 }).map((value) => ({ sql: utf8(JSON.stringify(value)) })),
};

describe.for(ALL_FLAVORS)("%s", (flavor) => {
  sourceSuite(async () => {
    const { url, sql } = await createMysqlDatabase(flavor);
    return { source: createMysqlSource(newIdentity(), { url }), sql };
  });

  test("the binlog and a copy give every value as it was written, and as Postgres prints it", async () => {
    const [database, postgres] = [await createMysqlDatabase(flavor), await createDatabase()];
    const types = Object.keys(TYPES);
    const columns = types.map((type, place) => `c${place} ${type} null`);
    await database.sql(
      `set time_zone = '+00:00', sql_mode = ''; create table t (id int primary key, ${columns.join()}) charset utf8mb4`,
    );

    const closing = new AbortController();
    cleanUp(() => closing.abort());
    const session = await createMysqlSource(newIdentity(), { url: database.url }).connect(1, closing.signal);
    const stream = await session.stream(await session.startOver(), []);
    stream.follow(await session.tables());
    const samples = fc.sample(fc.tuple(...Object.values(TYPES).map((values) => fc.option(values, { freq: 12 }))), {
      seed: SEED,
      numRuns: ROWS,
    });
    await database.sql(
      `insert into t values ${samples.map((row, id) => `(${id}, ${row.map((value) => value?.sql ?? "null").join()})`).join()}`,
    );

    const cut = (await until("a cut", () => session.cut()))!;
    const [streamed, copied]: unknown[][][] = [[], []];
    const sink = {
      full: false,
      begin() {},
      commit() {},
      change: (_table, _operation, { bytes: row, afterEnd }) =>
        void streamed!.push(decodeRow(row.subarray(0, afterEnd))),
    } as Partial<LogSink> as LogSink;
    while (stream.inTransaction || stream.point < cut.point) await stream.read(sink, cut.point);
    const take = async ({ bytes: rows }) => void copied!.push(...Array.from(eachRow(rows), decodeRow));
    await cut.copy(cut.tables[0]!, null, { maxRows: 40, take });
    expect(copied).toHaveLength(ROWS);

    const own = await database.sql(
      `select ${types.map((_, place) => `hex(convert(c${place} using utf8mb4)) as c${place}`).join()} from t order by id`,
    );
    await postgres.sql("set timezone = 'UTC'");
    for (const [place, type] of types.entries()) {
      const written = samples.map(
        (row, id) => row[place] && (row[place].text ?? Buffer.from(own[id][`c${place}`], "hex").toString()),
      );
      const cast = cut.tables[0]!.shape.columns[place + 1]!.type;
      const printed = await postgres.sql(`select value::${cast}::text as text from unnest($1::text[]) value`, [
        written,
      ]);
      for (const rows of [streamed!, copied!])
        expect
          .soft(
            rows.map((row) => row[place + 1]),
            type.slice(0, 40),
          )
          .toEqual(printed.map(({ text }) => text));
    }
  });
});
