import { expect, test } from "vitest";
import { assignmentsFor } from "../../../src/flow/merge/assignments.ts";
import { asTenant, withTenantColumn } from "../../../src/flow/merge/tenant-target.ts";
import { firstUnion, unionOf } from "../../../src/flow/merge/union.ts";
import { widestType } from "../../../src/values/widest-type.ts";

function tenant(columns: Record<string, string>, more = {}) {
  const list = Object.entries(columns).map(([name, type], at) => ({ id: at + 1, name, type }));
  const shape = { id: "1", schema: "$&", name: "t", columns: list, key: [0], primaryKey: [0], types: [], ...more };
  return asTenant({ mode: "mirror", keepsRows: false, ...shape }, { column: "tenant", value: "eu-{schema}" }, shape);
}
const union = (first, second) => unionOf(firstUnion(withTenantColumn(first)), withTenantColumn(second), false);

test.each([
  ["integer", "bigint", "bigint"],
  ["integer", "numeric(6,2)", "numeric(12,2)"],
  ["numeric", "numeric(6,2)", "numeric"],
  ["character varying(5)", "character varying(9)", "character varying(9)"],
  ["uuid", "character varying(9)", "text"],
  ["smallint[]", "bigint[]", "bigint[]"],
  ["timestamp(3) with time zone", "timestamp with time zone", "timestamp with time zone"],
  ["timestamp without time zone", "timestamp with time zone", null],
  ["bigint", "double precision", null],
  ["boolean", "text", null],
])("%s and %s are held by %s", (one, other, widest) => {
  expect([widestType(one, other), widestType(other, one)]).toEqual([widest, widest]);
});

test("a schema's name goes into the value as it is", () => {
  expect(tenant({ id: "integer" }).tenant.value).toBe("eu-$&");
});

test("columns are matched by name, and those that no type holds are listed", () => {
  const { table, clashes } = union(
    tenant({ id: "integer", a: "date" }),
    tenant({ id: "bigint", b: "text", a: "json" }),
  );
  expect(table.columns.map(({ name, type }) => `${name} ${type}`)).toEqual([
    "tenant text",
    "id bigint",
    "a json",
    "b text",
  ]);
  expect(clashes.map(({ held }) => held.name)).toEqual(["a"]);
});

test("another key or mode, or a key that would be respelled, is refused", () => {
  const others = [
    tenant({ no: "integer" }),
    tenant({ id: "numeric(9,2)" }),
    tenant({ id: "integer" }, { mode: "append" }),
  ];
  for (const other of others) expect(() => union(tenant({ id: "integer" }), other)).toThrow(/cannot share/);
});

test("a history keeps a dropped column's values, and other modes do not", () => {
  const emptied = (mode: string) =>
    assignmentsFor(tenant({ id: "integer", a: "text" }, { mode }), tenant({ id: "integer" }, { mode }));
  expect(emptied("append")).toEqual([]);
  expect(emptied("mirror")).toMatchObject([{ column: { name: "a" }, value: null }]);
});
