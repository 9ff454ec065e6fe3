import { expect, test } from "vitest";
import { Freshness } from "../../../../src/flow/run/freshness.ts";

function freshness(state: string, warnings: { code: string }[] = []) {
  const recorded: (number | null)[] = [];
  const scope = new AbortController();
  const progress = {
    phase: state === "copying" ? "snapshot" : "streaming",
    hasSuspended: /suspended|resumed/.test(state),
  };
  const tables = {
    suspended: new Set(/suspended|failed/.test(state) ? ["items"] : []),
    needOfCut: () => (state === "new" ? "copy" : null),
  };
  const parts = {
    source: { warnings: () => warnings },
    store: { record: async (time) => (recorded.push(time), null) },
    run: { progress, tables, delivery: { betweenBatches: (work) => work() } },
    signal: scope.signal,
  };
  return { recorded, scope, freshness: new Freshness(parts) };
}

test.each([
  ["streaming", [], [5]],
  ["suspended", [], []],
  ["failed a moment ago", [], []],
  ["resumed a moment ago", [], []],
  ["new", [], []],
  ["streaming", [{ code: "source.identity-waiting" }], []],
])("with a table that is %s and the warnings %j, the times written are %j", async (state, warnings, expected) => {
  const { recorded, freshness: subject } = freshness(state, warnings);
  await subject.proven(5);
  await subject.proven(4);
  expect(recorded).toEqual(expected);
});

test("a copy withdraws the time", async () => {
  const { recorded, scope, freshness: subject } = freshness("copying");
  const running = subject.run().catch(() => {});
  await subject.proven(5);
  scope.abort();
  await running;
  expect(recorded).toEqual([null]);
});
