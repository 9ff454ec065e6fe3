import { beforeAll, expect, test } from "vitest";
import { Connection } from "../../../../src/connectors/postgres/connection.ts";
import { binaryFormsOf, binaryToText } from "../../../../src/values/binary.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

const TYPES = [
  { kind: "enum", name: "public.mood", labels: [] },
  { kind: "domain", name: "public.price", base: "numeric(9,2)" },
];
const CREATE_TYPES = `create type mood as enum ('calm', '"\\'); create domain price as numeric(9,2)`;
const WORDS = ["", " ", "NULL", "null", "a b", "\u00a0", "é😀", '{,}"', "\\N", "\\.", "\\\b\f\n\r\t\v"];
const INFINITIES = ["infinity", "-infinity"];
const MOMENTS = [...INFINITIES, "4713-01-01 00:00:00.5 BC", "0001-01-01", "294276-12-31 23:59:59.999999"];
const FLOATS = ["0", "-0", "NaN", ...INFINITIES, "1e15", "1e-4", "1e-5", "1e23", "123456", "1234567"];

/** For each type: an expression for a random value, and the values at its edges. */
const VALUES: Record<string, readonly [random: string, ...edges: string[]]> = {
  boolean: ["random() < 0.5"],
  smallint: ["random() * 65535 - 32768", "-32768", "32767"],
  integer: ["random() * 4e9 - 2e9", "-2147483648", "2147483647"],
  bigint: ["random() * 18e18 - 9e18", "0", "-9223372036854775808", "9223372036854775807"],
  real: ["(random() - 0.5) * 10 ^ (random() * 70 - 35)", ...FLOATS, "1e-45", "3.4028235e38"],
  "double precision": ["(random() - 0.5) * 10 ^ (random() * 600 - 300)", ...FLOATS, "5e-324"],
  numeric: [
    "round(((random() - 0.5) * 10 ^ (random() * 40 - 20))::numeric, (random() * 30)::int)",
    ..."0 0.000 NaN infinity -infinity 10000 1e100 -1e-100 0.00010000".split(" "),
  ],
  text: ["md5(random()::text)", ...WORDS],
  "character varying(12)": ["left(md5(random()::text), 5)", ...WORDS],
  "character(12)": ["left(md5(random()::text), 5)", ...WORDS],
  json: ["json_build_object('a', random())", ' { "a" : "\\n" } ', "null"],
  jsonb: ["jsonb_build_array(random(), 'é')", '"\\t"', "null"],
  bytea: ["sha256(random()::text::bytea)", "", "\\x00ff5c"],
  uuid: ["md5(random()::text)"],
  date: ["date '2000-01-01' + (random() * 4e6 - 2e6)::int", ...INFINITIES, "0001-12-31 BC", "5874897-12-31"],
  "time without time zone": ["time '00:00' + random() * interval '1 day'", "00:00", "24:00", "00:00:00.000001"],
  "timestamp without time zone": ["to_timestamp(random() * 4e11 - 1e11)", ...MOMENTS],
  "timestamp with time zone": ["to_timestamp(random() * 4e9)", ...MOMENTS],
};

let connection: Connection;
let service;
beforeAll(async () => {
  const database = await createDatabase();
  await database.sql(CREATE_TYPES);
  connection = await Connection.open({ url: database.url, side: "source", name: "test" });
  cleanUp(() => connection.close());
  service = await startService();
});

/** The server's own text of the same rows is the oracle. */
async function expectSameText(type: string, select: string) {
  await connection.script(`select setseed(0.5); drop table if exists t; create table t as ${select}`);
  const copy = async (format: string) => {
    const runs: Buffer[] = [];
    const take = async ({ bytes }) => void runs.push(Buffer.from(bytes));
    await connection.copyOut(`copy (select v, 1 from t) to stdout (format ${format})`, { maxRows: 70, take });
    return runs;
  };
  const shape = { columns: [{ type }, { type: "integer" }], types: TYPES };
  const printed = (await copy("binary")).map((run) => binaryToText(shape, run));
  expect(printed.join("").split("\n")).toEqual((await copy("text")).join("").split("\n"));
}

test.each(Object.entries(VALUES))("%s and its arrays are printed as the server prints them", async (type, values) => {
  const [random, ...edges] = values;
  const all = `select (${random})::${type} as v from generate_series(1, 500)
    ${edges.map((edge) => `union all select $e$${edge}$e$`).join(" ")} union all select null`;
  await expectSameText(type, all);
  await expectSameText(
    `${type}[]`,
    `with one as (${all}) select array[v, null] as v from one union all select array[[v], [v]] from one
     union all select array_fill(v, '{2,1,3}', '{-1,1,7}') from one union all select '{}' union all select null`,
  );
});

test("an enum, a domain, and no rows at all", async () => {
  await expectSameText("public.mood", "select unnest(enum_range(null::mood)) as v");
  await expectSameText("public.price", "select 1.5::price as v");
  await expectSameText("text", "select '' as v where false");
});

test.each([
  ["text", "repeat(e'é😀\\n', 320000)"],
  ["jsonb", "to_jsonb(repeat(e'é😀\\n', 320000))"],
  ["bytea", "convert_to(repeat('abc', 750000), 'UTF8')"],
])("a long %s is printed in pieces that join up", (type, value) => expectSameText(type, `select ${value} as v`));

function rowOf(value: Buffer): Buffer {
  const head = Buffer.of(0, 1, 0, 0, 0, 0);
  head.writeInt32BE(value.length, 2);
  return Buffer.concat([head, value]);
}

test("a byte that is not UTF-8 stays, so that the destination rejects it as it does in text", () => {
  expect(binaryToText({ columns: [{ type: "text" }], types: [] }, rowOf(Buffer.of(0xff)))).toEqual(Buffer.of(0xff, 10));
});

test.each(["public.mood[]", "public.price[]", "interval", "money"])("a table with %s has no binary form", (type) => {
  expect(binaryFormsOf({ columns: [{ type: "integer" }, { type }], types: TYPES })).toBeNull();
});

const SOURCE = `create table t (id int primary key, amount numeric(9,2), tags text[], at timestamptz);
  insert into t select n, n / 4.0, array['a\tb', null], to_timestamp(n) from generate_series(1, 3000) n`;
const prepared = (columns: string) => `create table t (${columns}, tags text[], at timestamptz)`;

test("copied rows that were queued in binary form are listed as text", async () => {
  const { pipeline, expectSame } = await postgresPair(service, { atSource: SOURCE });
  await expectSame();
  const [first] = await pipeline.items("/changes?limit=1");
  expect(first.after).toEqual({ id: "1", amount: "0.25", tags: '{"a\tb",NULL}', at: "1970-01-01 00:00:01+00" });
});

test.each(["id real primary key, amount text", "amount numeric, id bigint primary key"])(
  "a prepared table with %s gets the same values",
  async (columns) => {
    const { source, destination } = await postgresPair(service, { atSource: SOURCE, atDestination: prepared(columns) });
    const rows = "select id::text, amount::text, tags, at from t order by t.id";
    expect(await destination.sql(rows)).toEqual(await source.sql(rows));
  },
);

test.each([
  ["a check", "numeric(9,2) check (amount <> 0.25)"],
  ["a narrower type", "numeric(9,1)"],
])("a copied row that %s keeps out is a dead letter", async (_, amount) => {
  const { destination, pipeline } = await postgresPair(service, {
    atSource: `${SOURCE}; update t set amount = id where id > 1`,
    atDestination: prepared(`id int primary key, amount ${amount}`),
  });
  expect(await pipeline.items("/dead-letters?status=pending")).toMatchObject([{ row: { id: "1", amount: "0.25" } }]);
  expect(await destination.value("select count(*)::int from t")).toBe(2999);
});

test("small tables and partitions are read together, each in the form that it has", async () => {
  const { expectSame } = await postgresPair(service, {
    atSource: `${SOURCE}; create table a_empty (id int); create table b_text as select 1 as id, interval '1 day' as span;
      create table c_keyless as select amount, tags from t; create table d_one as select null::int as id;
      create table parted (id int primary key, note text) partition by hash (id);
      create table p0 partition of parted for values with (modulus 2, remainder 0);
      create table p1 (note text, id int not null); alter table parted attach partition p1 for values with (modulus 2, remainder 1);
      insert into parted select n, n || e'\\n' from generate_series(1, 30000) n; analyze`,
    atDestination: "create table c_keyless (tags text[], amount numeric(9,2))",
  });
  expect(await expectSame()).toMatchObject({ eventCount: 36002 });
});
