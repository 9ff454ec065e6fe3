import { expect, test } from "vitest";
import { amendment, keyFromIndex, removal } from "../../../../src/connectors/postgres/structure/plan/statements.ts";

const amended = (kind: string, wanted: string, present: string) =>
  amendment({ kind, create: wanted, schema: "public", tag: "s" }, { kind, create: present });
const withLabels = (labels: string[]) => ({ kind: "TYPE", create: labels.join(), type: { name: "t", labels } });

test("a function is replaced in place only if its arguments and result stay", () => {
  const create = (result: string, body: string) =>
    `CREATE FUNCTION f() RETURNS ${result}\n    LANGUAGE sql AS $$${body}$$;\n`;
  expect(amended("FUNCTION", create("int", "2"), create("int", "1"))).toEqual([
    expect.stringMatching(/^CREATE OR REPLACE FUNCTION/),
  ]);
  expect(amended("FUNCTION", create("bigint", "1"), create("int", "1"))).toBeNull();
});

test("an index that has only gained a statement is not built again", () => {
  const index = "CREATE INDEX i ON t USING btree (a);\n";
  expect(amended("INDEX", `${index}\nALTER TABLE t CLUSTER ON i;\n`, index)).toEqual(["ALTER TABLE t CLUSTER ON i;"]);
  expect(amended("INDEX", index.replace("(a)", "(a, b)"), index)).toBeNull();
});

test("an enum gains labels in their places, and is another type if it loses one", () => {
  expect(amendment(withLabels(["a", "b", "c", "d"]), withLabels(["c"]))).toEqual([
    "ALTER TYPE t ADD VALUE 'a' BEFORE 'c'",
    "ALTER TYPE t ADD VALUE 'b' BEFORE 'c'",
    "ALTER TYPE t ADD VALUE 'd'",
  ]);
  expect(amendment(withLabels(["a"]), withLabels(["a", "b"]))).toBeNull();
});

test("a keyword in a quoted name or in a comment's text is not taken for the statement's own", () => {
  const create = `COMMENT ON TABLE public."it IS 'odd" IS 'this IS ''it''';\n`;
  expect(removal({ kind: "COMMENT", create })).toBe(`COMMENT ON TABLE public."it IS 'odd" IS NULL`);
});

test("a key that is made of an index keeps its deferral, and the statements that follow it", () => {
  const key = {
    kind: "CONSTRAINT",
    host: { relation: { schema: "s", name: "t", kind: "r" } },
    part: { name: "k", definition: "UNIQUE (a) DEFERRABLE", indexSql: "CREATE UNIQUE INDEX k ON s.t USING btree (a)" },
    create: "ALTER TABLE ONLY s.t\n    ADD CONSTRAINT k UNIQUE (a) DEFERRABLE;\n\nALTER TABLE s.t CLUSTER ON k;\n",
  };
  expect(keyFromIndex(key, "i")).toBe(
    `ALTER TABLE ONLY "s"."t" ADD CONSTRAINT "k" UNIQUE USING INDEX "i" DEFERRABLE;\n\nALTER TABLE s.t CLUSTER ON k;`,
  );
});
