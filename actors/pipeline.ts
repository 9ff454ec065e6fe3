import type { SnapshotFrom } from "xstate";
import { backpressure } from "./backpressure.ts";
import { breaker } from "./breaker.ts";
import { capture } from "./capture.ts";
import { cutoverFacts, storeCutover } from "./migration.ts";
import { chart, INITIAL_CONTEXT, NO_FAILURES, type PipelineContext } from "./setup.ts";

const leaveRun = chart.assign({ ...NO_FAILURES, releasing: "run" });
const released = chart.assign({ releasing: null });
const fail = (releasing: "run" | "log") =>
  chart.assign(({ event }) => ({ ...NO_FAILURES, error: "error" in event ? event.error : null, releasing }));
const noteCutover = chart.assign(({ event }) => {
  const time = event.type === "CUT_OVER" ? (event.since ?? event.at) : "cutOver" in event ? event.cutOver : undefined;
  return time === undefined ? {} : { cutOver: time, lastCutOver: time, repairing: false };
});

// XState does not wait for an invoked service to clean up. So every transition out of `running` leads to a state that
// invokes `release`, which waits until the run has stopped.
const release = {
  id: "release",
  src: "release",
  input: ({ context }: { context: PipelineContext }) => ({ log: context.releasing === "log" }),
} as const;

const START = {
  guard: "mayStart",
  target: "starting",
  actions: chart.assign(({ event }) => ({
    ...NO_FAILURES,
    releasing: "run",
    cutOver: null,
    reverse: null,
    returned: false,
    repairing: "forRepair" in event,
  })),
} as const;
const ABANDON_REPAIR = {
  guard: "repairing",
  target: "stopping",
  reenter: true,
  actions: [leaveRun, chart.assign(({ context }) => ({ cutOver: context.lastCutOver, repairing: false }))],
} as const;
const CUT_OVER = { target: "stopping", actions: [leaveRun, noteCutover, storeCutover] } as const;
const STOP = { target: "stopping", actions: leaveRun } as const;
const FAILED = { target: "failed", actions: [fail("run"), noteCutover] } as const;
const RETENTION_EXCEEDED = { guard: "isNewError", target: "failed", reenter: true, actions: fail("log") } as const;

/** A restored state has no running services. The event OWNED re-enters the state, which starts its service. */
export const pipelineMachine = chart.createMachine({
  id: "pipeline",
  context: INITIAL_CONTEXT,
  initial: "stopped",
  on: cutoverFacts,
  states: {
    stopped: {
      on: { START, OWNED: ABANDON_REPAIR, CUT_OVER: { actions: noteCutover }, RETENTION_EXCEEDED },
    },
    starting: {
      invoke: release,
      on: {
        RELEASED: { target: "running", actions: released },
        OWNED: [ABANDON_REPAIR, { target: "starting", reenter: true }],
        STOP,
        CUT_OVER,
        FAILED,
      },
    },
    running: {
      type: "parallel",
      states: { capture, breaker, backpressure },
      on: {
        PAUSE: { target: "paused", actions: leaveRun },
        OWNED: [
          ABANDON_REPAIR,
          { guard: "breakerTripped", target: [".capture.suspended", ".breaker.open"], reenter: true },
          { target: "running", reenter: true },
        ],
        STOP,
        CUT_OVER,
        FAILED,
        RETENTION_EXCEEDED,
      },
    },
    paused: {
      invoke: release,
      on: {
        RELEASED: { guard: "releasing", actions: released },
        OWNED: [ABANDON_REPAIR, { guard: "releasing", target: "paused", reenter: true }],
        RESUME: { target: "running", actions: released },
        STOP,
        CUT_OVER,
        RETENTION_EXCEEDED,
      },
    },
    stopping: {
      invoke: release,
      on: {
        RELEASED: { target: "stopped", actions: released },
        OWNED: [ABANDON_REPAIR, { target: "stopping", reenter: true }],
        CUT_OVER: { actions: noteCutover },
      },
    },
    failed: {
      invoke: release,
      on: {
        RELEASED: { guard: "releasing", actions: released },
        OWNED: [ABANDON_REPAIR, { guard: "releasing", target: "failed", reenter: true }],
        START,
        STOP,
        CUT_OVER,
        RETENTION_EXCEEDED,
      },
    },
  },
});

export type PipelineState = SnapshotFrom<typeof pipelineMachine>;

export type Stage = "stopped" | "starting" | "running" | "paused" | "stopping" | "failed";

export function stageOf({ value }: PipelineState): Stage {
  return typeof value === "string" ? value : "running";
}
