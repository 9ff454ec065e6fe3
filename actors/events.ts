import type { DefinitionChange } from "../src/domain/edit-plan.ts";
import type { Side } from "../src/domain/error-catalogue.ts";
import type { Problem } from "../src/domain/errors.ts";
import type { Phase } from "../src/domain/pipeline-flow.ts";
import type { CutoverReport } from "../src/domain/verification.ts";

/**
 * The chart has no stored snapshots: every start replays the whole event log through the current chart. So a change to
 * the chart must lead each released log to the states that it led to before, which test/unit/actors checks.
 *
 * - To add behaviour, add an event type, or an optional field whose absence means the old behaviour.
 * - Never remove an event type, or change what a stored event does.
 * - Raise this version with either addition. An older build then refuses the log, where it would otherwise skip what
 *   it does not know and restore a wrong state.
 */
export const EVENT_VERSION = 5;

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
  readonly report?: CutoverReport;
}

/** The work of a migration, beside copying and streaming. */
export const MIGRATION_STAGES = [
  "preparing",
  "indexing",
  "constraining",
  "analyzing",
  "refreshing",
  "verifying",
] as const;
export type MigrationStage = (typeof MIGRATION_STAGES)[number];

/** What happened to the pipeline. `needsOwner` tells which of these only its owner may store. */
export type Fact =
  | CutOver
  | { readonly type: "STAGE_ENTERED"; readonly stage: MigrationStage }
  | { readonly type: "STAGE_LEFT"; readonly phase: Phase }
  /** Comes before a cutover changes anything. `reverse` is the id of the pipeline that it will make. */
  | { readonly type: "CUTOVER_BEGUN"; readonly freeze: boolean; readonly reverse: string | null }
  /** The cutover was refused or interrupted, and all that it had changed is put back. */
  | { readonly type: "CUTOVER_UNDONE"; readonly phase: Phase }
  /** All that follows CUT_OVER is done, so the application may use the destination. */
  | { readonly type: "CUTOVER_FINISHED" }
  | { readonly type: "UNFROZEN" }
  /** The reverse pipeline was cut over, so the application is at the source again. */
  | { readonly type: "RETURNED" }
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
  return !["START", "STOP", "PAUSE", "RESUME", "CUT_OVER", "EDITED", "UNFROZEN", "RETURNED"].includes(event.type);
}
