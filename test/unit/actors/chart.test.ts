import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { createActor, fromCallback } from "xstate";
import { getShortestPaths, getStateNodes } from "xstate/graph";
import { stamp } from "../../../actors/events.ts";
import { pipelineMachine, stageOf } from "../../../actors/pipeline.ts";
import { withoutServices, restoreState } from "../../../actors/restore-state.ts";
import { after, EVENTS } from "./samples.ts";

function liveActor(snapshot?) {
  const active: string[] = [];
  const tracked = (name) =>
    fromCallback(() => {
      active.push(name);
      return () => void active.splice(active.indexOf(name), 1);
    });
  const names = ["run", "release", "retryTimer", "probeTimer", "probe"];
  const machine = pipelineMachine.provide({ actors: Object.fromEntries(names.map((name) => [name, tracked(name)])) });
  return { actor: createActor(machine, { snapshot }).start(), active };
}

function expectedServices(state) {
  if (stageOf(state) === "stopped") return [];
  if (stageOf(state) !== "running") return ["release"];
  const { capture, breaker } = state.value.running;
  if (breaker !== "closed") return [breaker === "open" ? "probeTimer" : "probe"];
  return [capture === "reconnecting" ? "retryTimer" : "run"];
}

const paths = getShortestPaths(pipelineMachine, {
  events: EVENTS,
  serializeState: ({ value, context }) =>
    JSON.stringify([value, context.releasing, context.error?.code, Math.min(context.destinationFailures, 3)]),
}).map((path) => ({ state: path.state, events: path.steps.slice(1).map((step) => step.event) }));

describe("on every generated path", () => {
  test("the paths reach every state of the chart", () => {
    const reached = new Set(paths.flatMap(({ state }) => state._nodes.map((node) => node.id)));
    expect(getStateNodes(pipelineMachine).filter((node) => !reached.has(node.id))).toEqual([]);
  });

  test("exactly the service that the state needs is active, whatever comes next", () => {
    for (const { events } of paths)
      for (const next of EVENTS) {
        const { actor, active } = liveActor();
        for (const event of [...events, next]) actor.send(event);
        expect(active, JSON.stringify(actor.getSnapshot().value)).toEqual(expectedServices(actor.getSnapshot()));
      }
  });

  test("capture is suspended if and only if the breaker is not closed", () => {
    for (const { state } of paths.filter((path) => stageOf(path.state) === "running"))
      expect(state.value.running.capture === "suspended").toBe(state.value.running.breaker !== "closed");
  });

  test("a restored chart starts nothing until it is owned, and then all that it needs", () => {
    for (const { state } of paths) {
      const { actor, active } = liveActor(withoutServices(state));
      expect(active).toEqual([]);
      actor.send(stamp({ type: "OWNED" }, 0));
      const atRest = stageOf(state) !== "running" && state.context.releasing === null;
      expect(active).toEqual(atRest ? [] : expectedServices(actor.getSnapshot()));
      expect(stageOf(actor.getSnapshot())).toBe(stageOf(state));
      expect(actor.getSnapshot().context).toEqual(state.context);
    }
  });

  test("STOP leads to stopped, and only through a release", () => {
    for (const { state } of paths.filter((path) => stageOf(path.state) !== "stopped")) {
      const stopping = restoreState([stamp({ type: "STOP" }, 0)], state);
      expect(stopping.value).toBe("stopping");
      expect(restoreState([stamp({ type: "RELEASED" }, 0)], stopping).value).toBe("stopped");
    }
  });
});

test("after a cutover only a forced start leads back to a run", () => {
  for (const detour of ["", " overLimit released", " overLimit stop released"]) {
    const cutOver = `start released cutOver released${detour}`;
    expect(after(`${cutOver} start`).value).toBe(after(cutOver).value);
    expect(after(`${cutOver} forcedStart released stop released start`).value).toBe("starting");
  }
});

test("replaying any stored log gives the live state", () => {
  fc.assert(
    fc.property(fc.array(fc.nat(), { minLength: 30, maxLength: 80 }), (choices) => {
      const { actor } = liveActor();
      const log = choices.map((choice, turn) => {
        // Ways out of `running` are made rare, so that logs get deep into its regions.
        const leaves = (event) => ["STOP", "PAUSE", "CUT_OVER", "FAILED", "RETENTION_EXCEEDED"].includes(event.type);
        const accepted = EVENTS.filter((event) => actor.getSnapshot().can(event));
        const weighted = accepted.flatMap((event) => Array.from({ length: leaves(event) ? 1 : 6 }, () => event));
        const event = { ...weighted[choice % weighted.length], at: turn * 1000 };
        actor.send(event);
        return JSON.stringify(event);
      });
      const restored = restoreState(log.map((line) => JSON.parse(line)));
      expect([restored.value, restored.context]).toEqual([actor.getSnapshot().value, actor.getSnapshot().context]);
    }),
    { seed: 1, numRuns: 100 },
  );
});

test.for([[], ["RELEASED"], ["RELEASED", "PAUSE", "RELEASED"], ["STOP"], ["STOP", "RELEASED"]])(
  "a cutover holds again when the owner of a forced repair is gone (%j)",
  (between) => {
    const start = [
      { type: "CUT_OVER", since: 7 },
      { type: "START", force: true, forRepair: true },
    ];
    const events = [...start, ...[...between, "OWNED", "RELEASED"].map((type) => ({ type }))];
    const state = restoreState(events.map((event) => stamp(event, 9)));
    expect([stageOf(state), state.context.cutOver]).toEqual(["stopped", 7]);
  },
);

test("a cutover stays open through any state until it is undone or finished", () => {
  const begun = "start released connected cutoverBegun";
  for (const detour of ["", " owned", " sourceDown", " stop released", " failed"]) {
    expect(after(`${begun}${detour} cutoverFinished`).context.openCutover).toMatchObject({ stored: false });
    expect(after(`${begun}${detour} cutoverUndone`).context).toMatchObject({ openCutover: null, frozen: false });
  }
  expect(after(`${begun} verifying stageLeft`).value).toEqual(after(begun).value);
  expect(after(`${begun} cutoverUndone`).value).toEqual(after("start released connected").value);
  expect(after(`${begun} cutOver owned cutoverUndone`).context.openCutover).toMatchObject({ stored: true });
  const finished = `${begun} cutOver released cutoverFinished`;
  expect(after(finished).context).toMatchObject({ openCutover: null, frozen: true, reverse: "shop-back" });
  expect(after(`${finished} returned forcedStart`).context).toMatchObject({
    frozen: false,
    reverse: null,
    hadReverse: true,
  });
});
