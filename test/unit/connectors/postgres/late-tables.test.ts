import { expect, test } from "vitest";
import { postponeLate } from "../../../../src/connectors/postgres/source/cuts/late-tables.ts";

const relation = (oid: number, name: string, root: number | null = null) => ({ oid, schema: "public", name, root });
const plain = (oid: number, name: string) => ({ table: relation(oid, name), leaves: [relation(oid, name)] });
const followed = (oid: number, name: string, leaves = [oid]) => ({
  shape: { id: String(oid), schema: "public", name },
  basis: JSON.stringify({ version: 1, leaves: leaves.map((leaf) => ({ oid: leaf })) }),
});

const events = { table: relation(10, "events"), leaves: [relation(11, "old", 10), relation(12, "new", 10)] };
const TREES = [plain(1, "items"), plain(2, "fresh"), events];
const FOLLOWED = [followed(1, "items"), followed(10, "events", [11])];

test("a new table and a new partition wait for a later cut, and the rest is shown", () => {
  expect(postponeLate(TREES, new Set([2, 12]), FOLLOWED)).toEqual({
    shown: [plain(1, "items"), { ...events, leaves: [events.leaves[0]] }],
    postponed: [plain(2, "fresh")],
  });
});

test.each([
  ["a followed table", 1, FOLLOWED],
  ["a followed partition", 11, FOLLOWED],
  ["a table that has taken a followed one's name", 2, [followed(3, "fresh")]],
])("no cut is shown without %s", (_, late, tables) => {
  expect(postponeLate(TREES, new Set([late]), tables)).toBeNull();
});
