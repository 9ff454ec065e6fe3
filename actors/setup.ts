import { fromCallback, setup, type EventObject } from "xstate";
import type { Problem } from "../src/domain/errors.ts";
import type { PipelineEvent } from "./events.ts";

export interface PipelineContext {
  readonly error: Problem | null;
  /** Outages since a run last showed that it works: all of them, and those of the destination. */
  readonly failures: number;
  readonly destinationFailures: number;
  readonly openings: number;
  /** Deadlines are kept here, since a timer does not survive a restart. `probeAt` is null while the breaker is closed. */
  readonly retryAt: number;
  readonly probeAt: number | null;
  readonly probeFailed: boolean;
  /** What has still to be let go: the run, or the run and then the source's log. */
  readonly releasing: "run" | "log" | null;
}

export const FRESH: PipelineContext = {
  error: null,
  failures: 0,
  destinationFailures: 0,
  openings: 0,
  retryAt: 0,
  probeAt: null,
  probeFailed: false,
  releasing: null,
};

/** What the chart invokes. A service never sends to the chart: it has a fact stored, which is then sent. */
export interface ServiceInputs {
  /** One run, from connecting to its end. */
  readonly run: { readonly knownOutage: string | null };
  /** Reports RELEASED once the last run has stopped. */
  readonly release: { readonly log: boolean };
  /** Reports RETRY_DUE. */
  readonly retryTimer: { readonly until: number };
  /** Reports PROBE_DUE; with `watch`, as soon as the destination is seen to be back. */
  readonly probeTimer: { readonly until: number; readonly watch: boolean };
  readonly probe: undefined;
}

const provided = <Name extends keyof ServiceInputs>() => fromCallback<EventObject, ServiceInputs[Name]>(() => {});

export const chart = setup({
  types: {} as { context: PipelineContext; events: PipelineEvent },
  actors: {
    run: provided<"run">(),
    release: provided<"release">(),
    retryTimer: provided<"retryTimer">(),
    probeTimer: provided<"probeTimer">(),
    probe: provided<"probe">(),
  },
  guards: {
    tripsBreaker: ({ context, event }) =>
      event.type === "INTERRUPTED" &&
      event.side === "destination" &&
      context.destinationFailures + 1 >= event.policy.failureThreshold,
    breakerTripped: ({ context }) => context.probeAt !== null,
    troubled: ({ context }) => context.failures > 0,
    releasing: ({ context }) => context.releasing !== null,
    copying: ({ event }) => "phase" in event && event.phase === "snapshot",
    streaming: ({ event }) => "phase" in event && event.phase === "streaming",
    newCause: ({ context, event }) => "error" in event && event.error.code !== context.error?.code,
  },
});
