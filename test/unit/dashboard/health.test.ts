import { expect, test } from "vitest";
import { obstaclesOf, stagesOf } from "../../../src/dashboard/migration/progress.ts";
import { pipelineLabels, tableLabels } from "../../../src/dashboard/status/health.ts";

const WELL = {
  status: "RUNNING",
  phase: "streaming",
  breaker: "closed",
  backpressure: "flowing",
  lag: { ms: 0, cause: null },
  deadLetters: 0,
  audit: null,
  cutOver: null,
  migration: null,
  warnings: [],
  error: null,
};
const TABLE = { table: "public.a", state: "streaming", deadLetters: 0 };
const status = (fields = {}) => ({ ...WELL, ...fields }) as never;
const heldBy = (code: string) => ({ lag: { cause: { code, message: "waiting for it." } } });
const warned = (code: string, level = "warning") => ({
  warnings: [{ level, code, table: "public.b", tables: ["public.b", "public.a"] }],
});
const at = (stage: string) => ({ migration: { stage } });
const shown = (labels) => labels.map(({ word, tone }) => `${word}/${tone}`).join(", ");

test.each([
  [{}, "running/good", "streaming/good"],
  [warned("pipeline.rule-applied", "info"), "running/good", "streaming/good"],
  [{ status: "PAUSED" }, "paused/warning", "paused/warning"],
  [{ status: "STOPPED" }, "stopped/neutral", "stopped/neutral"],
  [{ status: "STARTING" }, "starting/busy", "starting/busy"],
  [{ status: "FAILED", error: {} }, "failed/error", "failed/error"],
  [{ status: "STOPPED", cutOver: "then" }, "cut over/neutral", "cut over/neutral"],
  [{ error: {} }, "retrying/warning", "retrying/warning"],
  [{ breaker: "halfOpen", error: {} }, "breaker open/error", "breaker open/error"],
  [heldBy("destination.lock-wait"), "waiting/warning", "waiting/warning"],
  [heldBy("destination.slow"), "falling behind/warning", "falling behind/warning"],
  [heldBy("source.backlog"), "catching up/busy", "catching up/busy"],
  [{ ...heldBy("pipeline.stream-held"), ...at("indexes") }, "building indexes/busy", "building indexes/busy"],
  [{ phase: "snapshot", ...heldBy("pipeline.copying") }, "copying/busy", "streaming/good"],
  [{ deadLetters: 2 }, "running/warning, 2 dead letters/warning", "streaming/good"],
  [warned("source.no-key"), "running/warning, 1 warning/warning", "streaming/warning, 1 warning/warning"],
  [
    { audit: { ok: false }, ...warned("pipeline.audit-difference") },
    "running/warning, audit not passed/error, 1 warning/warning",
    "streaming/warning, audit not passed/error",
  ],
])("%j is labelled %s, and its table %s", (fields, pipeline, table) => {
  expect(shown(pipelineLabels(status(fields), true))).toBe(pipeline);
  expect(shown(tableLabels(TABLE as never, status(fields), true))).toBe(table);
  for (const old of [pipelineLabels(status(fields), false), tableLabels(TABLE as never, status(fields), false)])
    expect(shown(old)).toMatch(/^last seen: [^/]+\/neutral(, [^/]+\/neutral)*$/);
});

test("a suspended table says so in every state, and its pipeline counts it", () => {
  const fields = { status: "PAUSED", ...warned("pipeline.table-suspended") };
  expect(shown(tableLabels({ ...TABLE, state: "suspended" } as never, status(fields), true))).toBe("suspended/error");
  expect(shown(pipelineLabels(status(fields), true))).toBe("paused/warning, 2 tables suspended/error");
});

test.each([
  [at("indexes"), true, "done done current ahead ahead ahead ahead ahead"],
  [at("verifying"), true, "done done done done done done current ahead"],
  [{ phase: "snapshot" }, false, "current ahead ahead"],
  [{ ...at("cutting-over"), cutOver: "then" }, false, "done done current"],
  [{ ...at("cut-over"), cutOver: "then" }, false, "done done done"],
])("the stages of %j", (fields, carriesStructure, states) => {
  expect(stagesOf(status(fields), carriesStructure).map(({ state }) => state)).toEqual(states.split(" "));
});

test("each obstacle to a cutover is named", () => {
  expect(obstaclesOf(status())).toEqual([]);
  expect(
    obstaclesOf(status({ status: "PAUSED", deadLetters: 1, ...at("rows"), ...warned("pipeline.table-suspended") })),
  ).toEqual([
    "The pipeline is not running. Resume it.",
    'The stage "Rows" is not finished.',
    "Mend what keeps 2 tables suspended.",
    "Replay or discard 1 dead letter.",
  ]);
  expect(obstaclesOf(status(heldBy("source.lock-wait")))).toEqual(["The pipeline is waiting for it."]);
});
