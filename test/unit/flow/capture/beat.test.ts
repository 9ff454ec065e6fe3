import { expect, test } from "vitest";
import { BEAT_MS, untilNextBeatMs } from "../../../../src/flow/capture/beat.ts";

const waitAfter = (sinceLastFrameMs: number, pressing = false) => untilNextBeatMs({ sinceLastFrameMs, pressing });

test("a change after a quiet moment goes out at once", () => {
  expect([waitAfter(BEAT_MS), waitAfter(60_000)]).toEqual([0, 0]);
});

test("under load a frame stays open for the rest of the beat", () => {
  expect([waitAfter(0), waitAfter(4)]).toEqual([BEAT_MS, BEAT_MS - 4]);
});

test("a frame does not wait again when its timer has fired", () => {
  for (const since of [0, 0.3, 4.5, 7.99]) expect(waitAfter(since + waitAfter(since))).toBe(0);
});

test("a frame that someone waits for is never held", () => {
  expect(waitAfter(0, true)).toBe(0);
});
