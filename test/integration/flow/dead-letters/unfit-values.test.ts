import { beforeAll, expect, test } from "vitest";
import { tablesOf } from "../../../../src/domain/findings.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { startService } from "../../../support/service.ts";

let service;
beforeAll(async () => void (service = await startService()));

/** The source's type, the destination's, a value that fits, one that Postgres would change, and what it makes of it. */
const NARROWER = [
  ["numeric", "numeric(6,2)", "1.500", "1.005", "1.01"],
  ["numeric", "price", "1.5", "1.005", "1.01"],
  ["numeric[]", "numeric(6,2)[]", "{1.5,NULL}", "{1,1.005}", "{1.00,1.01}"],
  ["float8", "real", "0.5", "16777217", "1.6777216e+07"],
  ["bigint", "float8", "12", "9007199254740993", "9.007199254740992e+15"],
  ["text", "varchar(3)", "abc", "abc ", "abc"],
  ["timestamp", "timestamp(0)", "2025-01-01 10:00", "2025-01-01 10:00:00.6", "2025-01-01 10:00:01"],
  ["timestamp", "date", "2025-01-01", "2025-01-01 10:00", "2025-01-01"],
  ["time", "time(1)", "10:00:00.5", "10:00:00.56", "10:00:00.6"],
  ["interval", "interval day", "2 days", "2 days 1 hour", "2 days"],
];

function narrowerPair(unfit?: string) {
  const tables = (side: number) =>
    NARROWER.map((types, n) => `create table t${n} (id int primary key, v ${types[side]});`).join("");
  const rows = NARROWER.map(([, , fits, changes], n) => `insert into t${n} values (1, '${fits}'), (2, '${changes}');`);
  return postgresPair(service, {
    atSource: tables(0) + rows.join(""),
    atDestination: `create domain price as numeric(6,2); ${tables(1)}`,
    definition: { destination: { unfit }, settings: { maxAttempts: 1 } },
  });
}

test("a value that a narrower column would change is a dead letter, in the copy and in the stream", async () => {
  const { destination, pipeline, write } = await narrowerPair();
  await write(NARROWER.map(([, , , changes], n) => `update t${n} set v = '${changes}' where id = 1;`).join(""));
  const letters = await pipeline.items("/dead-letters");
  expect(letters.map(({ error }) => error.code)).toEqual(Array(NARROWER.length * 2).fill("destination.value-unfit"));
  for (const [n, [, type, fits]] of NARROWER.entries())
    expect(await destination.sql(`select id, v = '${fits}'::${type} as kept from t${n}`)).toEqual([
      { id: 1, kept: true },
    ]);

  await destination.sql("alter table t0 alter v type numeric");
  await pipeline.call("POST", "/dead-letters/replay?table=public.t0");
  await expect.poll(() => destination.value("select string_agg(v::text, ' ') from t0")).toBe("1.005 1.005");
});

test("with unfit: replace it is rounded and counted", async () => {
  const { destination, pipeline } = await narrowerPair("replace");
  for (const [n, types] of NARROWER.entries())
    expect(await destination.value(`select v::text from t${n} where id = 2`)).toBe(types[4]);
  const { deadLetters, warnings } = await pipeline.status();
  expect(deadLetters).toBe(0);
  const replaced = warnings.filter(({ code }) => code === "destination.values-replaced");
  expect(replaced.flatMap(tablesOf)).toHaveLength(NARROWER.length);
});

test("the delete of a key that does not fit leaves the row that it would round to", async () => {
  const { destination, write } = await postgresPair(service, {
    atSource: "create table t (id numeric primary key); insert into t values (1), (1.001)",
    atDestination: "create table t (id numeric(6,2) primary key)",
  });
  await write("delete from t where id = 1.001");
  expect(await destination.sql("select id from t")).toEqual([{ id: "1.00" }]);
});

test.for([
  ["reject", [{ id: 1, day: "2025-04-03" }], 2],
  ["replace", [1, 2, 3].map((id) => ({ id, day: id === 1 ? "2025-04-03" : null })), 0],
] as const)(
  "with unfit: %s, a date that can be read two ways is never guessed at",
  async ([unfit, rows, deadLetters]) => {
    const mappings = [{ table: "public.t", columns: { day: { transforms: [{ type: "cast", to: "date" }] } } }];
    const { destination, pipeline, write } = await postgresPair(service, {
      atSource:
        "create table t (id int primary key, day text); insert into t values (1, '2025-04-03'), (2, '03/04/2025')",
      definition: { mappings, destination: { unfit }, settings: { maxAttempts: 1 } },
    });
    await write("insert into t values (3, '04/03/2025')");
    expect(await destination.sql("select id, day::text from t order by id")).toEqual(rows);
    expect(await pipeline.status()).toMatchObject({ deadLetters });
  },
);

test("a generated column that is computed from a masked one does not reach the destination", async () => {
  const { destination } = await postgresPair(service, {
    atSource: `create table t (id int primary key, card text, digits text generated always as (replace(card, ' ', '')) stored,
      twice int generated always as (id * 2) stored); insert into t values (1, '4111 1111')`,
    definition: { mappings: [{ table: "public.t", columns: { card: { transforms: [{ type: "mask" }] } } }] },
  });
  expect(await destination.sql("select * from t")).toEqual([{ id: 1, card: "*********", twice: 2 }]);
});
