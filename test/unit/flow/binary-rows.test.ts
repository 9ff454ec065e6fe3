import { expect, test } from "vitest";
import { BinaryRows } from "../../../src/flow/delivery/binary-rows.ts";

test("a table that needs text keeps no other from the binary form", () => {
  const rows = new BinaryRows();
  rows.note("odd", false);
  expect(["odd", "new"].map((id) => rows.payOff(id))).toEqual([false, true]);
});

test("once most tables have needed text, a new one gets it too", () => {
  const rows = new BinaryRows();
  rows.note("plain", true);
  for (const id of ["a", "b", "c", "d"]) rows.note(id, false);
  expect(["plain", "new"].map((id) => rows.payOff(id))).toEqual([true, false]);
});
