import { expect, test } from "vitest";
import { shapeNamed } from "../../../src/domain/table.ts";
import { wayBack } from "../../../src/flow/migration/way-back.ts";
import { Planner } from "../../../src/flow/tables/planner.ts";

const CAPABILITIES = { takes: "sets", atomicWrites: true, transactionalDdl: true, unloggedColumns: "compute" } as const;
const ORDERS = {
  ...shapeNamed({ schema: "shop", name: "Orders" }),
  columns: ["id", "DueOn"].map((name, index) => ({ id: index + 1, name, type: "text" })),
  key: [0],
  primaryKey: [0],
};

function turn({ source = {}, destination = {}, mapping }: Record<string, object>) {
  const definition = {
    id: "move",
    source: { url: "old", ...source },
    destination: { url: "new", ...destination },
    mappings: mapping && [{ table: 'shop."Orders"', ...mapping }],
  };
  return wayBack(definition, new Planner(definition, CAPABILITIES), [ORDERS]).definition;
}

test("the way back has the same choice of tables and the same structure, and no copy", () => {
  const choice = { tables: ["shop.*"], exclude: ["shop.logs"] };
  expect(turn({ source: choice, destination: { structure: "full" } })).toEqual({
    source: { url: "new", snapshot: "never", ...choice },
    destination: { url: "old", structure: "full" },
  });
});

test("a schema and new names are undone", () => {
  expect(turn({ destination: { schema: "public", names: "snake" } })).toEqual({
    source: { url: "new", snapshot: "never", tables: ['"public".*'] },
    destination: { url: "old", schema: "shop" },
    mappings: [{ table: "public.orders", to: 'shop."Orders"', columns: { due_on: { to: "DueOn" } } }],
  });
  expect(turn({ source: { tables: ["shop.*"] }, mapping: { to: "crm.sales" } }).source.tables).toEqual([
    "shop.*",
    "crm.sales",
  ]);
});

test.for([
  { mode: "soft-delete" },
  { ignore: ["delete"] },
  { where: [{ column: "id", op: "notNull" }] },
  { columns: { DueOn: { drop: true } } },
  { columns: { DueOn: { transforms: [{ type: "trim" }] } } },
])("a mapping that loses something is refused: %j", (mapping) => {
  expect(() => turn({ mapping })).toThrow(expect.objectContaining({ code: "pipeline.not-reversible" }));
});
