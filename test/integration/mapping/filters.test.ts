import { expect, test } from "vitest";
import { encodeValue } from "../../../src/domain/row.ts";
import { compile, shapeOf } from "../../support/mapping.ts";
import { createOracle, USER_TYPES, written } from "./values.ts";

const oracle = await createOracle();
const OPERATORS = { eq: "=", ne: "<>", lt: "<", lte: "<=", gt: ">", gte: ">=" } as const;

/** The column's type, and the type of an SQL literal that is compared with it. */
const TYPES = [
  ["smallint", "bigint"],
  ["bigint", "bigint"],
  ["numeric", "numeric"],
  ["numeric(8,2)", "numeric"],
  ["public.cost", "numeric"],
  ["real", "real"],
  ["double precision", "float8"],
  ["boolean", "boolean"],
  ["date", "date"],
  ["timestamp(2) without time zone", "timestamp"],
  ["timestamp with time zone", "timestamptz"],
  ["time without time zone", "time"],
  ["uuid", "uuid"],
  ["bytea", "bytea"],
  ["public.mood", "mood"],
  ["text", "text"],
  ["character varying(3)", "text"],
  ["character(4)", "bpchar"],
  ["public.citext", "citext"],
] as const;

async function table(type: string) {
  const values = [...(await oracle.stored(type, 120)), null];
  const shape = shapeOf({ v: type }, { types: USER_TYPES });
  const collated = /char|text/.test(type) ? ' collate "C"' : "";
  async function expectSame(condition, predicate: string, parameter: unknown) {
    const rows = await oracle.sql(
      `select written from (select written, written::${type}${collated} as v, n
        from unnest($1::text[]) with ordinality as t(written, n)) as t where ${predicate} order by n`,
      [values, parameter],
    );
    const mapping = compile(shape, { where: [{ column: "v", ...condition }] });
    const kept = values.filter((value) => mapping.matches([encodeValue(value)]));
    expect(kept, JSON.stringify(condition)).toEqual(rows.map((row) => row.written));
  }
  return expectSame;
}

test.each(TYPES)("a filter on %s keeps the rows that Postgres keeps", async (type, literalType) => {
  const expectSame = await table(type);
  const candidates = written(type, 24);
  const valid = await oracle.printed(candidates, literalType);
  const bounds = candidates.filter((_, index) => valid[index] !== null);
  expect(bounds.length).toBeGreaterThan(10);
  for (const value of bounds)
    for (const [op, operator] of Object.entries(OPERATORS))
      await expectSame({ op, value }, `v ${operator} $2::${literalType}`, value);
  await expectSame({ op: "in", value: bounds }, `v = any($2::${literalType}[])`, bounds);
  await expectSame({ op: "notIn", value: bounds }, `v <> all($2::${literalType}[])`, bounds);
  await expectSame({ op: "isNull" }, "(v is null) = $2", true);
  await expectSame({ op: "notNull" }, "(v is null) = $2", false);
});

test.each(["text", "character(4)", "public.citext"])("searches in %s find what Postgres finds", async (type) => {
  const expectSame = await table(type);
  const [text, part] = type === "public.citext" ? ["lower(v::text)", "lower($2)"] : ["v::text", "$2"];
  for (const value of ["", "a", "B", " ", "\\", "%", "😀", "ab"]) {
    await expectSame({ op: "contains", value }, `strpos(${text}, ${part}) > 0`, value);
    await expectSame({ op: "startsWith", value }, `starts_with(${text}, ${part})`, value);
    await expectSame({ op: "endsWith", value }, `right(${text}, length($2)) = ${part}`, value);
  }
});
