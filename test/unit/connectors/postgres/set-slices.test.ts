import fc from "fast-check";
import { expect, test } from "vitest";
import { sliceSet } from "../../../../src/connectors/postgres/destination/rows/set-slices.ts";

const row = fc.nat(30).map((length) => `${"x".repeat(length)}\n`);
const runs = fc.array(fc.array(row, { minLength: 1 }));

test("the slices hold the set's rows in order, and each ends at the first row that fills it", () => {
  fc.assert(
    fc.property(runs, fc.integer({ min: 1, max: 8 }), fc.integer({ min: 1, max: 100 }), (texts, mostRows, bytes) => {
      const set = { rows: texts.map((run) => Buffer.from(run.join(""))), count: texts.flat().length };
      const slices = sliceSet(set, mostRows, bytes);
      const lines = slices.map(({ rows }) => rows.flatMap((run) => String(run).match(/.*\n/g)!));
      expect(lines.flat()).toEqual(texts.flat());
      expect(slices.map(({ count }) => count)).toEqual(lines.map(({ length }) => length));
      const isFull = (rows: string[]) => rows.length >= mostRows || rows.join("").length >= bytes;
      expect(lines.slice(0, -1).every(isFull)).toBe(true);
      expect(lines.some((rows) => isFull(rows.slice(0, -1)))).toBe(false);
    }),
  );
});
