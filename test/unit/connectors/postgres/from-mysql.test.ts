import { expect, test } from "vitest";
import { Tokens } from "../../../../src/connectors/mysql/source/ddl/tokens.ts";
import { readExpression } from "../../../../src/connectors/mysql/structure/expression.ts";
import { Namespace } from "../../../../src/connectors/postgres/from-mysql/names.ts";
import { ifTranslatable, translate } from "../../../../src/connectors/postgres/from-mysql/translate.ts";

const column = (name: string, type: string, collation?: string) => ({ name, type, native: { type: "", collation } });
const COLUMNS = [
  column("i", "integer"),
  column("f", "real"),
  column("d", "date"),
  column("s", "text", "utf8mb4_general_ci"),
  column("b", "text", "utf8mb4_0900_bin"),
  column("tr", "text", "utf8mb4_turkish_ci"),
];

function translated(sql: string): string | null {
  const expression = readExpression(Tokens.of(sql, { mode: 0 }));
  return ifTranslatable(() => translate(expression, (name) => COLUMNS.find((each) => each.name === name)).sql);
}

test.for([
  ["`i` = 1 or `i` = 2 and not `i`", `(("i" = 1) or (("i" = 2) and (not ("i" <> 0))))`],
  ["`i` - 1 - 2 * -(3)", `(("i"::bigint - 1)::bigint - (2::bigint * (-3)))`],
  ["`s` not in (_utf8mb4'a','B')", `(not (lower(rtrim("s"::text)) in ('a', lower(rtrim('B')))))`],
  ["`b` <> 'it''s'", `("b"::text <> 'it''s')`],
  ["`d` >= DATE'2020-01-01'", `("d" >= '2020-01-01'::date)`],
])("%s is translated", ([sql, wanted]) => expect(translated(sql)).toBe(wanted));

test.for([
  "`s` < 'm'",
  "`s` = 0",
  "`s` = `b`",
  "`s`",
  "`tr` = 'i'",
  "`i` & 1",
  "`d` > '0000-00-00'",
  "`d` + 1",
  "round(`f`,0)",
  "concat(`f`,'')",
  "substr(`s`,-1)",
  "trim(both 'x' from `s`)",
  "`s` regexp '\\\\bword'",
  "regexp_like(`s`,'a','c')",
  "`s` like 'a' escape '|'",
  "unix_timestamp(`d`)",
  "constructor(`i`)",
  "_latin1'Ã©'",
  "`gone` > 0",
])("%s is not guessed at", (sql) => expect(translated(`not (${sql})`)).toBeNull());

test("names that fall together, or that Postgres would cut, stay apart", () => {
  const names = new Namespace("snake", ["taken"]);
  const long = "é".repeat(40);
  const given = ["ByName", "by_name", "Taken", `${long}a`, `${long}b`].map((name) => names.take(name));
  expect(given.slice(0, 3)).toEqual(["by_name", "by_name_2", "taken_2"]);
  expect(new Set(given).size).toBe(5);
  expect(Math.max(...given.map((name) => Buffer.byteLength(name)))).toBe(63);
});
