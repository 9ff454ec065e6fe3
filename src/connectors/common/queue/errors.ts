import type { Side } from "../../../domain/error-catalogue.ts";
import { FlowError } from "../../../domain/errors.ts";

/** The fix for an outage that usually needs nothing from the user. */
export const SEE_BROKER_LOG = "If this repeats, look at the broker's log.";

/** `what` says which messages or which connection were lost. */
export function lostError(side: Side, what: string): FlowError {
  return new FlowError(`${side}.lost`, `${what}.`, SEE_BROKER_LOG);
}

export function historyTrimmedError(): FlowError {
  return lostError("queue", "replay history was dropped while it was being read");
}

/** `server` is a phrase such as "the NATS server". */
export function timeoutError(side: Side, server: string): FlowError {
  return new FlowError(`${side}.timeout`, `${server} stopped answering.`, SEE_BROKER_LOG);
}

/** For work that was still waiting when SyncFlow itself closed the connection. */
export function closedError(side: Side): FlowError {
  const fix = "No action is needed.";
  return new FlowError(`${side}.closed`, "SyncFlow closed its connection to the broker.", fix);
}
