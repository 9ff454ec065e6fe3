import { expect, test } from "vitest";
import { groupSmallTables } from "../../../../src/flow/tables/small-tables.ts";
import { groupSteps } from "../../../../src/flow/tables/step-groups.ts";

/** Takes and gives steps as `operation table`, with a group's in brackets. */
function arranged(...texts: string[]): string {
  const steps = texts.map((text) => ({ operation: text.split(" ")[0], table: { id: text.split(" ")[1] }, text }));
  return groupSteps(steps)
    .map((step) => step.text ?? `[${step.steps.map(({ text }) => text).join(", ")}]`)
    .join(", ");
}
const copyOf = (table: string) => [`start-copy ${table}`, `snapshot ${table}`, `finish-copy ${table}`];

test("the copies of several tables begin together, and finish together", () => {
  expect(arranged("define a", "define b", ...copyOf("a"), ...copyOf("b"))).toBe(
    "[define a, define b], [start-copy a, start-copy b], snapshot a, snapshot b, [finish-copy a, finish-copy b]",
  );
});

test.each([
  ["a change from the stream", [...copyOf("a"), "update a", ...copyOf("b")]],
  ["a second copy of the table", [...copyOf("a"), ...copyOf("a")]],
  ["rows that were read again before the copy", ["snapshot a", ...copyOf("a")]],
  ["a table that is forgotten", ["define a", "forget a", "define b"]],
  ["rows that a definition follows", ["snapshot a", "define b"]],
])("no step moves past %s", (_, steps) => {
  expect(arranged(...steps)).toBe(steps.join(", "));
});

test("small tables are grouped in their order, and a large one stays apart", () => {
  expect(groupSmallTables([0, 5, 1e6, 7, Infinity, 1, 2], (rows) => rows)).toEqual([
    [0, 5],
    [1e6],
    [7],
    [Infinity],
    [1, 2],
  ]);
  const sizes = (tables: number, rows: number) =>
    groupSmallTables(Array.from({ length: tables }), () => rows).map(({ length }) => length);
  expect(sizes(250, 10)).toEqual([100, 100, 50]);
  expect(sizes(7, 20_000)).toEqual([5, 2]);
});
