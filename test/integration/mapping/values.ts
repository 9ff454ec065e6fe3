import fc from "fast-check";
import type { UserType } from "../../../src/domain/table.ts";
import { createDatabase } from "../../support/postgres.ts";

const MOODS = ["sad", "ok", "happy", "Ébloui"];

export const USER_TYPES: UserType[] = [
  {
    id: "1",
    schema: "public",
    name: "public.mood",
    kind: "enum",
    labels: MOODS.map((label) => ({ id: label, label })),
  },
  { id: "2", schema: "public", name: "public.price", kind: "domain", base: "numeric(12,2)" },
  { id: "3", schema: "public", name: "public.cost", kind: "domain", base: "public.price" },
  { id: "4", schema: "public", name: "public.citext", kind: "extension", extension: "citext" },
];

/** A session as SyncFlow sets it up, in which `printed(text, type…)` casts step by step, and is NULL on an error. */
export async function createOracle() {
  const database = await createDatabase();
  await database.sql(`
    set timezone = 'UTC'; set datestyle = 'ISO'; set extra_float_digits = 3;
    create extension citext;
    create type mood as enum (${MOODS.map((label) => `'${label}'`).join()});
    create domain price as numeric(12,2);
    create domain cost as price;
    create function printed(value text, variadic types text[]) returns text language plpgsql as $$
    declare result text;
    begin
      execute format('select concat(%L::text::%s)', value, array_to_string(types, '::')) into result;
      return result;
    exception when data_exception or feature_not_supported then return null;
    end $$`);
  async function printed(values: readonly string[], ...types: string[]): Promise<(string | null)[]> {
    const query =
      "select printed(value, variadic $2) from unnest($1::text[]) with ordinality as v(value, n) order by n";
    return (await database.sql(query, [values, types])).map((row) => row.printed);
  }
  /** Values of the type, as a source would send them. */
  async function stored(type: string, count: number) {
    return (await printed(written(type, count), type)).filter((value) => value !== null);
  }
  return { sql: database.sql, printed, stored };
}

const joined = (...parts: fc.Arbitrary<string>[]) => fc.tuple(...parts).map((texts) => texts.join(""));
const padded = (min: number, max: number, width = 2) =>
  fc.integer({ min, max }).map((value) => String(value).padStart(width, "0"));
const digits = (maxLength: number) =>
  fc.string({ unit: fc.constantFrom(..."0014559".split("")), minLength: 1, maxLength });
const oneOf = (...texts: string[]) => fc.constantFrom(...texts);

const integers = fc.oneof(
  fc.integer({ min: -20, max: 20 }).map(String),
  fc.integer({ min: -33_000, max: 33_000 }).map(String),
  fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n }).map(String),
  oneOf("2147483647", "2147483648", "-2147483648", "9007199254740992", "9007199254740993", "+007", "-0"),
);
const specials = oneOf("NaN", "Infinity", "-Infinity", "inf", "-0.0", "0", "1.0", "1.00", "-0.1", "-0.12", ".5");
const decimals = fc.oneof(
  specials,
  integers,
  joined(oneOf("", "-"), digits(4), oneOf("."), digits(4), oneOf("", "", "e2", "E-3")),
  joined(oneOf("", "-"), digits(25), oneOf("."), digits(25)),
);
const floats = fc.oneof(
  decimals,
  fc.double().map(String),
  fc.float().map(String),
  fc.integer({ min: -149, max: 127 }).map((power) => String(2 ** power)),
  joined(digits(3), oneOf("e"), padded(5, 25)),
  oneOf("1e23", "2.5", "3.5", "-0.5", "100000.5", "1e15", "1e-5", "0.0001", "1e400", "1e-400"),
);
const clock = fc.oneof(
  joined(
    padded(0, 23),
    oneOf(":"),
    padded(0, 59),
    oneOf(":"),
    padded(0, 59),
    oneOf("", ".5", ".9995", ".000001", ".1234567"),
  ),
  oneOf("00:00", "24:00:00", "23:59:59.9999999", "12:00:00", "25:00:00"),
);
const day = joined(
  fc.oneof(padded(1, 4713, 4), padded(1999, 2000), padded(9990, 294_000)),
  oneOf("-"),
  padded(1, 12),
  oneOf("-"),
  padded(1, 31),
);
const dates = fc.oneof(
  { weight: 6, arbitrary: joined(day, oneOf("", "", "", " BC")) },
  oneOf("infinity", "-infinity", "2000-02-29", "1900-02-29", "0000-01-01", "0001-02-29 BC", "5874897-12-31"),
);
const zone = oneOf("", "Z", "+00", "-08", "+05:30", "-0330", "+14:00", "+00:53:28");
const timestamps = fc.oneof(
  dates,
  joined(day, oneOf(" ", "T"), clock, zone, oneOf("", "", "", " BC")),
  joined(oneOf("1999-12-31T", "2000-01-01 "), clock, zone),
);
const texts = fc.string({ unit: oneOf("a", "b", "B", " ", "\t", "\\", "N", "%", "é", "\uff5e", "😀"), maxLength: 4 });

const WRITTEN: [RegExp, fc.Arbitrary<string>][] = [
  [/int/, integers],
  [/numeric|cost/, decimals],
  [/real|double/, floats],
  [/boolean/, oneOf("true", "f", "YES", "no", "on", "off", "1", "0", "o", "2")],
  [/date/, dates],
  [/timestamp/, timestamps],
  [/time/, clock],
  [
    /uuid/,
    fc.oneof(
      fc.uuid(),
      fc.uuid().map((id) => `{${id.toUpperCase().replaceAll("-", "")}}`),
      oneOf("12"),
    ),
  ],
  [/bytea/, oneOf("\\x", "\\x00", "\\xFF", "\\x0a00", "\\x0", "é")],
  [
    /json/,
    fc.oneof(
      fc.json({ maxDepth: 2 }),
      oneOf('{"bb":1.50,"a":[1e2, -0],"a":"\\u00e9\\n","é":{}}', "{", "12345678901234567890.1"),
    ),
  ],
  [/mood/, oneOf(...MOODS)],
  [/char|text/, texts],
];

/** What a person might write for the type. Some of it is not valid. */
export function written(type: string, count: number) {
  return fc.sample(WRITTEN.find(([name]) => name.test(type))![1], { seed: 20_260, numRuns: count });
}
