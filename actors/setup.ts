import { fromCallback, setup, type EventObject } from "xstate";
import type { Problem } from "../src/domain/errors.ts";
import type { CutoverReport } from "../src/domain/verification.ts";
import type { PipelineEvent } from "./events.ts";

/** A cutover from its first change to its last. If its owner is lost, the next one undoes it or finishes it. */
export interface OpenCutover {
  readonly begunAt: number;
  readonly freeze: boolean;
  readonly reverse: string | null;
  /** CUT_OVER is stored, so there is no undoing it. */
  readonly stored: boolean;
}

export interface PipelineContext {
  readonly error: Problem | null;
  /** Outages since the last RECOVERED: all of them, and those of the destination alone. */
  readonly failures: number;
  readonly destinationFailures: number;
  /** How often the breaker has opened since the last RECOVERED. */
  readonly openings: number;
  /** Deadlines are state, because a timer would not survive a restart. A closed breaker has no `probeAt`. */
  readonly retryAt: number;
  readonly probeAt: number | null;
  readonly probeFailed: boolean;
  /** What remains to be released: the run, or the run and then the log that the source retains. */
  readonly releasing: "run" | "log" | null;
  /** The time of the cutover, until a start is forced. */
  readonly cutOver: number | null;
  /** The time of the latest cutover, even after a forced start. 0 if there was none. */
  readonly lastCutOver: number;
  /** The result of the latest cutover that stored one, and the time of that cutover. */
  readonly cutoverReport: (CutoverReport & { readonly at: number }) | null;
  /** A cutover is set aside for a forced repair, and must hold again afterwards. */
  readonly repairing: boolean;
  readonly openCutover: OpenCutover | null;
  /** A cutover has left the source frozen. */
  readonly frozen: boolean;
  /** The id of the pipeline that the cutover started as the way back, until a start is forced. */
  readonly reverse: string | null;
  /** A reverse pipeline may have written to the source, after this cutover or an earlier one. */
  readonly hadReverse: boolean;
  /** The application has taken the way back. */
  readonly returned: boolean;
}

/** The part of the context that is reset when a run is left, or has recovered. */
export const NO_FAILURES = {
  error: null,
  failures: 0,
  destinationFailures: 0,
  openings: 0,
  retryAt: 0,
  probeAt: null,
  probeFailed: false,
  releasing: null,
} satisfies Partial<PipelineContext>;

export const INITIAL_CONTEXT: PipelineContext = {
  ...NO_FAILURES,
  cutOver: null,
  lastCutOver: 0,
  cutoverReport: null,
  repairing: false,
  openCutover: null,
  frozen: false,
  reverse: null,
  hadReverse: false,
  returned: false,
};

/** The services that the chart invokes. A service reports by storing a fact, which the chart receives afterwards. */
export interface ServiceInputs {
  /** One run, from connecting to its end. */
  readonly run: { readonly knownOutage: string | null };
  /** Reports RELEASED once the last run has stopped. */
  readonly release: { readonly log: boolean };
  /** Reports RETRY_DUE. */
  readonly retryTimer: { readonly until: number };
  /** Reports PROBE_DUE at `until`. With `watch`, it reports as soon as the destination answers again. */
  readonly probeTimer: { readonly until: number; readonly watch: boolean };
  readonly probe: undefined;
}

/** A placeholder, for which the runtime provides the real service. */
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
    mayStart: ({ context, event }) => context.cutOver === null || "force" in event,
    repairing: ({ context }) => context.repairing,
    cuttingOver: ({ context }) => context.openCutover?.stored === false,
    finishingCutover: ({ context }) => context.openCutover?.stored === true,
    noOpenCutover: ({ context }) => context.openCutover === null,
    frozen: ({ context }) => context.frozen,
    isStage: ({ event }, stage: string) => "stage" in event && event.stage === stage,
    breakerTripped: ({ context }) => context.probeAt !== null,
    hasFailures: ({ context }) => context.failures > 0,
    releasing: ({ context }) => context.releasing !== null,
    copying: ({ event }) => "phase" in event && event.phase === "snapshot",
    streaming: ({ event }) => "phase" in event && event.phase === "streaming",
    isNewError: ({ context, event }) => "error" in event && event.error.code !== context.error?.code,
  },
});
