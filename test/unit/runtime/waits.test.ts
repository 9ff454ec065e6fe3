import { expect, test } from "vitest";
import type { ErrorCode } from "../../../src/domain/error-catalogue.ts";
import { finding } from "../../../src/domain/errors.ts";
import { waiting, waitsOf } from "../../../src/domain/waits.ts";
import { withScope } from "../../../src/lib/signals.ts";
import { createLogger } from "../../../src/runtime/log.ts";
import { Journal } from "../../../src/runtime/pipeline/journal.ts";
import { type CauseFacts, lagCause, noReport, waitWarnings } from "../../../src/runtime/pipeline/lag-cause.ts";
import { tablesToReport } from "../../../src/runtime/table-metrics.ts";

const wait = (code: ErrorCode, forMs: number) => ({ cause: finding("warning", code, null, "held.", "Wait."), forMs });
const causeOf = (facts: Partial<CauseFacts>) =>
  lagCause({ status: "RUNNING", error: null, retryAt: 0, probeAt: null, waits: [], now: 0, ...facts });

function journal() {
  const lines: Record<string, unknown>[] = [];
  return {
    lines,
    journal: new Journal(
      "shop",
      createLogger((line) => lines.push(JSON.parse(line))),
    ),
  };
}

test("a wait within a scope belongs to the run, and ends with its work", async () => {
  const { signal } = new AbortController();
  const { cause } = wait("source.slow", 0);
  const seen = await withScope(
    (inner) =>
      waiting(
        inner,
        cause,
        Promise.resolve().then(() => waitsOf(signal)),
      ),
    signal,
  );
  expect([seen, waitsOf(signal)]).toMatchObject([[{ cause }], []]);
});

test("a known cause goes before a stage, a short wait is none, and a copy is no warning", () => {
  const waits = [wait("pipeline.waiting", 60_000), wait("source.lock-wait", 11_000), wait("source.cut-waiting", 2000)];
  expect(causeOf({ waits })?.code).toBe("source.lock-wait");
  expect(waitWarnings(waits).map(({ code }) => code)).toEqual(["source.lock-wait"]);
  expect(causeOf({ waits: [wait("source.lock-wait", 900)] })).toBeNull();
  expect(waitWarnings([wait("pipeline.copying", 60_000)])).toEqual([]);
});

test("an outage tells of its next try, and a pipeline without a run says so", () => {
  const error = { code: "source.unreachable" as const, message: "no route.", fix: "" };
  const message = "no route. The next try is in 4 s at the latest.";
  expect(causeOf({ error, retryAt: 3500, waits: undefined })).toEqual({ code: error.code, message });
  expect(causeOf({ status: "PAUSED" })?.code).toBe("pipeline.paused");
  expect(causeOf({ waits: undefined })?.code).toBe("pipeline.waiting");
  expect([9000, 10_000].map((ms) => waitWarnings([noReport(ms)]).length)).toEqual([0, 1]);
});

test("a long wait is logged once, again after five minutes, and when it ends", () => {
  const { lines, journal: log } = journal();
  for (let ms = 0; ms < 400_000; ms += 1000) log.look(() => [wait("source.lock-wait", ms)], ms);
  log.look(() => [], 500_000);
  expect(lines.map(({ level }) => level)).toEqual(["warn", "warn", "info"]);
});

test("a flood of dead letters is counted whole, in a few lines", () => {
  const { lines, journal: log } = journal();
  const code = "destination.row-rejected";
  for (let n = 0; n < 1000; n++) log.deadLettered([{ table: `public.t${n}`, code, count: 2 }], n);
  log.look(() => [], 20_000);
  expect(lines).toHaveLength(7);
  expect(lines.reduce((sum, { count }) => sum + Number(count), 0)).toBe(2000);
  expect(log.errors.get(code)).toBe(2000);
});

test("of too many tables, those that need attention get series", () => {
  const table = (name: string, state = "streaming") => ({ table: name, state, copied: 0, estimated: 0, eventCount: 0 });
  const tables = [table("b"), table("a"), table("x"), table("y", "copying"), table("z", "suspended")];
  expect(tablesToReport(tables, new Map([["x", 1]]), 4).map((each) => each.table)).toEqual(["z", "x", "y", "a"]);
});
