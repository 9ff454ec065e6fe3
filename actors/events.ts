import type { DefinitionChange } from "../src/domain/edit-plan.ts";
import type { Side } from "../src/domain/error-catalogue.ts";
import type { Problem } from "../src/domain/errors.ts";
import type { Phase } from "../src/domain/pipeline-flow.ts";

/**
 * The chart has no stored snapshots: every start replays the whole event log through the current chart. So a change to
 * the chart must lead each released log to the states that it led to before, which test/unit/actors checks.
 *
 * - To add behaviour, add an event type, or an optional field whose absence means the old behaviour.
 * - Never remove an event type, or change what a stored event does.
 * - Raise this version with either addition. An older build then refuses the log, where it would otherwise skip what
 *   it does not know and restore a wrong state.
 */
export const EVENT_VERSION = 3;

export interface BreakerPolicy {
  readonly failureThreshold: number;
  readonly resetTimeoutMs: number;
}

/** What a user asks for. Any node may store a command. */
export type Command =
  /** After a cutover, it needs `force`. With `forRepair`, the cutover holds again when the repair's owner is gone. */
  | { readonly type: "START"; readonly force?: true; readonly forRepair?: true }
  | { readonly type: "STOP" }
  | { readonly type: "PAUSE" }
  | { readonly type: "RESUME" };

/** The application has moved to the destination. Any node may store this. `since` is set if that happened earlier. */
interface CutOver {
  readonly type: "CUT_OVER";
  readonly since?: number;
}

/** What happened to the pipeline. Only its owner may store a fact, except for a cutover and an edit. */
export type Fact =
  | CutOver
  /** It is stored together with the new definition, and changes no state. */
  | { readonly type: "EDITED"; readonly changes: readonly DefinitionChange[] }
  /** A node took the pipeline over, or restarted. Any earlier run has lost its connections. */
  | { readonly type: "OWNED" }
  /** The last run has stopped, and can write no more. */
  | { readonly type: "RELEASED" }
  | { readonly type: "CONNECTED"; readonly phase: Phase }
  | { readonly type: "PHASE_CHANGED"; readonly phase: Phase }
  | { readonly type: "RECOVERED" }
  /** Holds the policy that applied at the time, so that new settings cannot change the state that the log restores. */
  | { readonly type: "INTERRUPTED"; readonly side: Side; readonly error: Problem; readonly policy: BreakerPolicy }
  | { readonly type: "RETRY_DUE" }
  | { readonly type: "PROBE_DUE" }
  | { readonly type: "PROBE_SUCCEEDED" }
  | { readonly type: "PROBE_FAILED"; readonly error: Problem; readonly policy: BreakerPolicy }
  | { readonly type: "THROTTLED" }
  | { readonly type: "UNTHROTTLED" }
  /** `cutOver` is the time of a cutover that the destination has seen. It is in effect from then on. */
  | { readonly type: "FAILED"; readonly error: Problem; readonly cutOver?: number }
  /** The source retains more log than `maxRetained` allows, so the pipeline's slot is to be released. */
  | { readonly type: "RETENTION_EXCEEDED"; readonly error: Problem };

/** An event as it is stored. `at` is in milliseconds since 1970, and is the only clock that the chart reads. */
export type PipelineEvent = (Command | Fact) & { readonly version: number; readonly at: number };

export function stamp(event: Command | Fact, at: number): PipelineEvent {
  return { ...event, version: EVENT_VERSION, at };
}

export function needsOwner(event: Command | Fact): boolean {
  return !["START", "STOP", "PAUSE", "RESUME", "CUT_OVER", "EDITED"].includes(event.type);
}
