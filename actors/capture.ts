import { stateIn } from "xstate";
import { enteringStages, migrating } from "./migration.ts";
import { chart, NO_FAILURES } from "./setup.ts";
import { reconnectDelay } from "./timing.ts";

const countOutage = chart.assign(({ context, event }) =>
  event.type === "INTERRUPTED"
    ? {
        error: event.error,
        failures: context.failures + 1,
        destinationFailures: context.destinationFailures + (event.side === "destination" ? 1 : 0),
        retryAt: event.at + reconnectDelay(context.failures + 1),
      }
    : {},
);

/** A run exists for exactly as long as the state `live` is active. */
export const capture = chart.createStateConfig({
  initial: "live",
  states: {
    live: {
      invoke: { id: "run", src: "run", input: ({ context }) => ({ knownOutage: context.error?.code ?? null }) },
      initial: "connecting",
      states: {
        connecting: { on: { CONNECTED: [{ guard: "copying", target: "snapshotting" }, { target: "streaming" }] } },
        snapshotting: {
          on: { PHASE_CHANGED: { guard: "streaming", target: "streaming" }, ...enteringStages("migrating") },
        },
        streaming: {
          on: { PHASE_CHANGED: { guard: "copying", target: "snapshotting" }, ...enteringStages("migrating") },
        },
        migrating,
      },
      on: {
        RECOVERED: { guard: "hasFailures", actions: chart.assign(NO_FAILURES) },
        INTERRUPTED: [
          { guard: "tripsBreaker", target: "suspended", actions: countOutage },
          { target: "reconnecting", actions: countOutage },
        ],
      },
    },
    reconnecting: {
      invoke: { id: "retryTimer", src: "retryTimer", input: ({ context }) => ({ until: context.retryAt }) },
      on: { RETRY_DUE: "live" },
    },
    suspended: { on: { PROBE_SUCCEEDED: { guard: stateIn({ running: { breaker: "halfOpen" } }), target: "live" } } },
  },
});
