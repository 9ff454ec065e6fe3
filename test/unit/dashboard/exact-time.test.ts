import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { formatExactTime, parseExactTime } from "../../../src/dashboard/parts/exact-time.ts";

beforeAll(() => void vi.stubEnv("TZ", "America/New_York"));
afterAll(() => void vi.unstubAllEnvs());

test.each([
  ["2026-01-14T14:30:05.000001Z", "2026-01-14 09:30:05.000001"],
  ["2026-07-14T00:00:00.000000Z", "2026-07-13 20:00:00"],
  ["2026-11-01T05:30:00.500000Z", "2026-11-01 01:30:00.500000"],
  ["2026-11-01T06:30:00.500000Z", "2026-11-01 01:30:00.500000-05:00"],
])("%s is shown as %s, which is read as the same time", (utc, shown) => {
  expect([formatExactTime(utc), parseExactTime(shown)]).toEqual([shown, utc]);
});

test("a time may name its zone", () => {
  for (const text of ["2026-03-14T09:30Z", "2026-03-14 15:15:00+05:45", " 2026-03-14 07:30:00.0-02 "])
    expect(parseExactTime(text)).toBe("2026-03-14T09:30:00.000000Z");
});

test.each(["", "2026-03-14", "2026-03-14 09", "2026-03-14 09:30:", "09:30", "2026-02-30 09:30", "2026-03-08 02:30"])(
  "%j is no time",
  (text) => expect(parseExactTime(text)).toBeNull(),
);
