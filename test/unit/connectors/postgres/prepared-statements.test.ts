import { expect, test } from "vitest";
import { PreparedStatements } from "../../../../src/connectors/postgres/prepared-statements.ts";

test("the statement that was unused for longest makes room", () => {
  const prepared = new PreparedStatements();
  const names = Array.from({ length: 1500 }, (_, index) => prepared.add(`select ${index}`));
  expect(prepared.nameOf("select 0")).toBe(names[0]);
  expect(names).not.toContain(prepared.add("select 1500"));
  expect(prepared.obsolete).toEqual([names[1]]);
  expect(prepared.nameOf("select 1")).toBeUndefined();
});

test("long statements are bounded by their text", () => {
  const prepared = new PreparedStatements();
  const names = ["a", "b", "c"].map((letter) => prepared.add(letter.repeat(400_000)));
  expect(prepared.obsolete).toEqual([names[0]]);
});

test("two connections give one statement different names", () => {
  expect(new PreparedStatements().add("select 1")).not.toBe(new PreparedStatements().add("select 1"));
});
