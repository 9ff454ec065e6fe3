import { expect, test } from "vitest";
import { openCursor, openKeys, sealCursor, sealKeys } from "../../../../src/flow/capture/cursor-seal.ts";
import type { TablePlan } from "../../../../src/flow/tables/planner.ts";

const hashing = (key: string) =>
  ({
    rows: { hidesKey: true },
    mapping: { columns: { email: { transforms: [{ type: "hash", key }] } } },
  }) as unknown as TablePlan;

test("a cursor into a table with a hashed key can be read only with the hash's secret", () => {
  const sealed = sealCursor(hashing("secret"), "ann@example.org");
  expect(sealed + Buffer.from(sealed.split(":")[1]!, "base64").toString()).not.toContain("example");
  expect(openCursor(hashing("secret"), sealed)).toBe("ann@example.org");
  expect(() => openCursor(hashing("guess"), sealed)).toThrow(/authenticate/);
});

test("hashed keys that wait to be read again are sealed, and others are stored as they are", () => {
  const keys = new Set(["ann@example.org", "sealed1:bob"]);
  const sealed = sealKeys(hashing("secret"), keys);
  expect(sealed.join()).not.toContain("example");
  expect(openKeys(hashing("secret"), sealed)).toEqual(keys);
  // A run whose mapping was edited has no plan yet, and must pass the entry on untouched.
  expect(sealKeys(null, openKeys(null, sealed))).toEqual(sealed);
  const plain = { rows: null } as TablePlan;
  expect(openKeys(plain, sealKeys(plain, new Set(["sealed1:bob"])))).toEqual(new Set(["sealed1:bob"]));
});
