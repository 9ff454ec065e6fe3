import { describe, expect, test } from "vitest";
import {
  cutIsDue,
  emptyFrameIsDue,
  howToReread,
  pauseAfterFailedCut,
  sliceMs,
} from "../../../../src/flow/capture/decisions.ts";
import { awaitingRecopy, STREAMING } from "../../../../src/flow/tables/copy-state.ts";

describe("a cut", () => {
  const idle = {
    paused: false,
    requested: false,
    postponed: false,
    taskWaits: false,
    stalledForMs: null,
    tablesNeed: null,
    throttled: false,
    awaited: false,
    sinceLastCutMs: 0,
  };
  const stalled = { tablesNeed: "copy", taskWaits: true, awaited: true, stalledForMs: 4000 };

  test.each([
    ["is not taken while nothing needs one", { awaited: true, sinceLastCutMs: 60_000 }, false],
    ["is taken at once on request", { requested: true }, true],
    ["leaves a break after one that left tables out", { requested: true, postponed: true }, false],
    ["is taken for those tables after that break", { requested: true, postponed: true, sinceLastCutMs: 2000 }, true],
    ["does not keep a copy waiting for that break", { requested: true, postponed: true, tablesNeed: "copy" }, true],
    ["is taken at once for a copy", { tablesNeed: "copy" }, true],
    ["waits for a copy's rate", { tablesNeed: "copy", throttled: true, taskWaits: true }, false],
    [
      "does not wait for a copy's rate after a schema change",
      { tablesNeed: "copy", throttled: true, requested: true },
      true,
    ],
    ["waits half a second for more keys to read again", { tablesNeed: "rereads", sinceLastCutMs: 500 }, false],
    ["reads keys again after that", { tablesNeed: "rereads", sinceLastCutMs: 501 }, true],
    ["reads keys again at once if someone waits to catch up", { tablesNeed: "rereads", awaited: true }, true],
    ["is taken at once for a task", { taskWaits: true }, true],
    ["waits half as long as the tables have been unreadable", { ...stalled, sinceLastCutMs: 1999 }, false],
    ["tries them again after that", { ...stalled, sinceLastCutMs: 2000 }, true],
    ["tries them at least every 15 seconds", { ...stalled, stalledForMs: 1e9, sinceLastCutMs: 15_000 }, true],
    ["follows the catalog at once meanwhile", { ...stalled, requested: true }, true],
    ["is never taken during a pause", { paused: true, requested: true, tablesNeed: "copy", awaited: true }, false],
  ])("%s", (_, facts, due) => expect(cutIsDue({ ...idle, ...facts })).toBe(due));

  test("copies for five times as long as it took to take, from 2 to 10 seconds", () => {
    expect([0, 400, 1000, 2000, 60_000].map(sliceMs)).toEqual([2000, 2000, 5000, 10_000, 10_000]);
  });
});

describe("after a failed cut", () => {
  test.each(["source.connection-limit", "source.no-free-slot"])(
    "%s is waited out for a minute, ever more slowly",
    (code) => {
      const pauses = [0, 1000, 7000, 60_000, 60_001].map((failingForMs) => pauseAfterFailedCut(code, failingForMs, 0));
      expect(pauses).toEqual([250, 500, 2000, 2000, null]);
    },
  );

  test("jitter at most doubles the pause", () => {
    expect(pauseAfterFailedCut("source.no-free-slot", 0, 1)).toBe(500);
  });

  test("any other error ends the run", () => {
    expect(pauseAfterFailedCut("source.slot-lost", 0, 0)).toBeNull();
  });
});

describe("an empty frame", () => {
  const LITTLE = 256n * 1024n;

  test.each([
    ["is never sent while the log stands still", 0n, 60_000, true, false],
    ["is sent at once if the source waits for it", 1n, 0, true, true],
    ["waits 15 seconds on a quiet server", LITTLE, 15_000, false, false],
    ["is sent after that", 1n, 15_001, false, true],
    ["waits 2 seconds on a busy server", LITTLE + 1n, 2000, false, false],
    ["is sent after those", LITTLE + 1n, 2001, false, true],
  ])("%s", (_, bytes, sinceMs, urgent, due) => expect(emptyFrameIsDue(bytes, sinceMs, urgent)).toBe(due));
});

describe("a row that its change did not fully describe", () => {
  const usual = { copy: STREAMING, hasKey: true, listedKeys: 0 };

  test.each([
    ["is listed by its key", { listedKeys: 49_999 }, "list-key"],
    ["is listed during a copy too, which may have passed it", { copy: { name: "copying" } }, "list-key"],
    ["is left to a first copy that has yet to begin", { copy: { name: "awaitingFirstCopy" } }, "covered"],
    ["is left to a recopy that has yet to begin", { copy: awaitingRecopy(1), hasKey: false }, "covered"],
    ["needs a recopy if the table has no key", { hasKey: false }, "recopy"],
    ["needs a recopy once 50,000 keys are listed", { listedKeys: 50_000 }, "recopy"],
  ])("%s", (_, facts, how) => expect(howToReread({ ...usual, ...facts })).toBe(how));
});
