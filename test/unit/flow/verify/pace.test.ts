import { expect, test } from "vitest";
import { firstRangeRows, nextRangeRows, pauseBeforeSlice } from "../../../../src/flow/verify/pace.ts";

test("ranges grow while they are quick and shrink once they are slow, within limits", () => {
  expect([1, 375, 1200, 3000].map((ms) => nextRangeRows(8000, ms))).toEqual([32_000, 16_000, 8000, 2000]);
  expect([nextRangeRows(400_000, 1), nextRangeRows(600, 60_000)]).toEqual([500_000, 500]);
});

test("only a verify in the background rests, and it waits longer for a table that it could not read", () => {
  expect([0, 1, 2, 3].map((tries) => pauseBeforeSlice(tries, 1800, false))).toEqual([0, 0, 100, 200]);
  expect([0, 1, 2, 3].map((tries) => pauseBeforeSlice(tries, 1800, true))).toEqual([1800, 1800, 5000, 10_000]);
});

test("the ranges of a table with many partitions stay large, since each visits them all", () => {
  expect([undefined, 10, 2000].map((partitions) => firstRangeRows(partitions))).toEqual([5000, 5000, 100_000]);
  expect([100_000, 12_500].map((rows) => nextRangeRows(rows, 3000, 2000))).toEqual([100_000, 50_000]);
});
