import { afterEach, expect, test, vi } from "vitest";
import { Throttle } from "../../../src/flow/throttle.ts";
import { rowsWithin } from "../../../src/flow/verify/pace.ts";
import { parseRate } from "../../../src/lib/units.ts";

const { signal } = new AbortController();
afterEach(() => void vi.restoreAllMocks());

test("a rate is a size for each second", () => {
  expect(["20MB/s", "1.5 kb/s", "20MB", "20/s", "/s"].map(parseRate)).toEqual([20 * 2 ** 20, 1536, null, null, null]);
});

test("reads are paid for by a wait, idle time earns nothing, and no wait outlasts the slice", async () => {
  const now = vi.spyOn(performance, "now").mockReturnValue(5000);
  const throttle = new Throttle({ copyRate: "1000B/s" }, signal);
  throttle.count(2000);
  throttle.count(1000);
  expect(throttle.waitMs).toBe(3000);
  expect(await throttle.waitBefore(7000)).toBe(false);
  now.mockReturnValue(60_000);
  expect(await throttle.waitBefore(60_001)).toBe(true);
  throttle.count(500);
  expect(throttle.waitMs).toBe(500);
});

test("without a rate nothing waits, and no read is made smaller", () => {
  const throttle = new Throttle({}, signal);
  throttle.count(1e12);
  expect([throttle.waitMs, rowsWithin(throttle.bytesPerRead)]).toEqual([0, Infinity]);
  expect(rowsWithin(1000, { rows: 10, bytes: 100 })).toBe(100);
});
