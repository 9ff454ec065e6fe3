import { expect, test } from "vitest";
import { readStatement } from "../../../../src/connectors/mysql/source/ddl/statement.ts";
import { Tokens } from "../../../../src/connectors/mysql/source/ddl/tokens.ts";
import { LoggedReferences } from "../../../../src/connectors/mysql/source/logged-references.ts";
import { nameOf } from "../../../../src/flow/tables/foreign-keys.ts";

const DIALECT = { database: "db", mode: 0, spell: (table) => table, mariadb: false, defaultCollation: () => undefined };
const KEY = "alter table c add foreign key (a) references p (x)";

test.for([
  [["alter table o.c add constraint k foreign key i (a, `b`) references p (x, y)"], ["o.c.a o.p.x", "o.c.b o.p.y"]],
  [["alter table c add column (a int references o.p (x), b text default 'references')"], ["db.c.a o.p.x"]],
  [["alter table c change old a int references p"], ["db.c.a db.p.id"]],
  [
    ["create table c (a int, constraint `foreign` foreign key (a) references p (x) on delete cascade)"],
    ["db.c.a db.p.x"],
  ],
  [["alter table c rename to d, change b a int, add foreign key (a) references p (x)"], ["db.d.a db.p.x"]],
  [[KEY, "alter table c drop foreign key a, drop index a"], ["db.c.a db.p.x"]],
  [[KEY, "alter table c rename column A to b, rename column b to a", "rename table c to d"], ["db.d.b db.p.x"]],
  [
    [KEY, "rename table p to q", "rename table q to r"],
    ["db.c.a db.p.x", "db.c.a db.q.x", "db.c.a db.r.x"],
  ],
  [[KEY, "create or replace table c (a int)"], ["db.c.a (dropped) db.p.x"]],
  [["create table elsewhere.c (a int references db.p (x))"], []],
])("%j", ([statements, expected]) => {
  const references = new LoggedReferences();
  for (const sql of statements!)
    references.follow(
      readStatement(Tokens.of(sql, DIALECT)),
      ({ schema }) => schema !== "elsewhere",
      () => ["id"],
    );
  expect(references.all.map(({ child, parent }) => `${nameOf(child)} ${nameOf(parent)}`)).toEqual(expected);
});
