import { expect, test } from "vitest";
import { MB, outcomeOf, planRound } from "../../../../src/connectors/postgres/source/wal/round-plan.ts";

const after = (megabytes, outcome = "plain", long = false) => ({ bytes: megabytes * MB, outcome, long });

test.each([
  ["a small backlog is left to the WAL sender", null, 7, 0, null],
  ["the first round is short", null, 5000, 0, 6],
  ["rounds grow", after(6), 5000, 6, 24],
  ["up to a limit", after(96), 5000, 0, 128],
  ["a round outweighs what it reads again", after(24), 5000, 200, 400],
  ["no small rest is left over", after(24), 130, 30, 130],
  ["a round reaches for a large transaction's commit", after(6, "outlasted"), 5000, 6, 1024],
  ["but only once", after(1024, "outlasted", true), 5000, 1030, null],
  ["and again for the next one", after(1024, "inside", true), 5000, 100, 1024],
  ["too much would be read again", after(128), 20, 100, null],
])("%s", (_, previous, remaining, reread, megabytes) => {
  const plan = planRound({ previous, remaining: remaining * MB, reread: reread * MB, streams: true });
  expect(plan && plan.bytes / MB).toBe(megabytes);
});

test("a round's end tells whether it fell in a large transaction", () => {
  const end = (committed, ...open) => ({ committed, open: new Map(open) });
  expect(outcomeOf(end(false), null, true)).toBe("plain");
  expect(outcomeOf(end(false), null, false)).toBe("outlasted");
  expect(outcomeOf(end(false, [7, 0]), null, true)).toBe("outlasted");
  expect(outcomeOf(end(true, [7, MB]), end(true, [6, MB]), true)).toBe("plain");
  expect(outcomeOf(end(true, [7, MB]), end(true, [7, MB]), true)).toBe("outlasted");
  expect(outcomeOf(end(true, [7, 50 * MB]), null, true)).toBe("inside");
});
