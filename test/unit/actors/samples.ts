import { MIGRATION_STAGES, stamp, type Command, type Fact, type PipelineEvent } from "../../../actors/events.ts";
import { restoreState } from "../../../actors/restore-state.ts";

const policy = { failureThreshold: 3, resetTimeoutMs: 5000 };
const error = { code: "destination.unreachable", message: "refused", fix: "Start it." };

const SAMPLES = {
  start: { type: "START" },
  forcedStart: { type: "START", force: true },
  cutOver: { type: "CUT_OVER" },
  ...Object.fromEntries(MIGRATION_STAGES.map((stage) => [stage, { type: "STAGE_ENTERED", stage } as const])),
  stageLeft: { type: "STAGE_LEFT", phase: "streaming" },
  cutoverBegun: { type: "CUTOVER_BEGUN", freeze: true, reverse: "shop-back" },
  cutoverUndone: { type: "CUTOVER_UNDONE", phase: "streaming" },
  cutoverFinished: { type: "CUTOVER_FINISHED" },
  unfrozen: { type: "UNFROZEN" },
  returned: { type: "RETURNED" },
  stop: { type: "STOP" },
  pause: { type: "PAUSE" },
  resume: { type: "RESUME" },
  owned: { type: "OWNED" },
  released: { type: "RELEASED" },
  connectedToCopy: { type: "CONNECTED", phase: "snapshot" },
  connected: { type: "CONNECTED", phase: "streaming" },
  copying: { type: "PHASE_CHANGED", phase: "snapshot" },
  copied: { type: "PHASE_CHANGED", phase: "streaming" },
  recovered: { type: "RECOVERED" },
  sourceDown: { type: "INTERRUPTED", side: "source", error: { ...error, code: "source.unreachable" }, policy },
  destinationDown: { type: "INTERRUPTED", side: "destination", error, policy },
  retryDue: { type: "RETRY_DUE" },
  probeDue: { type: "PROBE_DUE" },
  probeSucceeded: { type: "PROBE_SUCCEEDED" },
  probeFailed: { type: "PROBE_FAILED", error, policy },
  throttled: { type: "THROTTLED" },
  unthrottled: { type: "UNTHROTTLED" },
  failed: { type: "FAILED", error: { ...error, code: "source.slot-lost" } },
  overLimit: { type: "RETENTION_EXCEEDED", error: { ...error, code: "source.log-released" } },
} satisfies Record<string, Command | Fact>;

export const EVENTS: PipelineEvent[] = Object.values(SAMPLES).map((event) => stamp(event, 0));

/** The state after the named samples, all at time 0. */
export function after(names: string) {
  return restoreState(names.split(" ").map((name) => stamp(SAMPLES[name as keyof typeof SAMPLES], 0)));
}
