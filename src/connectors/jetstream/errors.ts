import { JetStreamApiError } from "@nats-io/jetstream";
import {
  AuthorizationError,
  PermissionViolationError,
  RequestError,
  TimeoutError,
  UserAuthenticationExpiredError,
} from "@nats-io/transport-node";
import type { Side } from "../../domain/error-catalogue.ts";
import { type Finding, finding, FlowError, messageOf } from "../../domain/errors.ts";
import { SEE_BROKER_LOG, timeoutError } from "../common/queue/errors.ts";
import { CREDENTIALS_FORM } from "./credentials.ts";

// JetStream's error codes.
const BAD_REQUEST = 400;
const STREAM_NOT_FOUND = 10059;
const MESSAGE_NOT_FOUND = 10037;
const REPLICAS_NEED_CLUSTER = 10074;
const NO_SPACE = new Set([10002, 10023, 10028, 10047, 10077]);
const NO_LEADER = new Set([10005, 10008, 10009, 10118]);

/** How long the server may send nothing while a run waits for a confirmation or a chunk. */
export const SILENCE_TIMEOUT_SECONDS = 6;

/** For `catch`: turns a missing stream or message into undefined. */
export function ignoreNotFound(error: unknown): undefined {
  if (error instanceof JetStreamApiError && [STREAM_NOT_FOUND, MESSAGE_NOT_FOUND].includes(error.code))
    return undefined;
  throw error;
}

export function isOutOfSpace(error: unknown): boolean {
  return error instanceof JetStreamApiError && NO_SPACE.has(error.code);
}

/** Whether a cluster may fail like this while it elects a leader. */
export function isElection(error: unknown): boolean {
  return error instanceof TimeoutError || (error instanceof JetStreamApiError && NO_LEADER.has(error.code));
}

export function silentServerError(): FlowError {
  return timeoutError("queue", "the NATS server");
}

export const PACED = finding(
  "warning",
  "queue.throttled",
  null,
  "changes wait for their turn, so that the embedded nats-server stays within nats.max-memory.",
  "Raise nats.max-memory if the machine has memory to spare.",
);

export function slowServer(side: Side, address: string): Finding {
  const message = `the NATS server at ${address} is slow to confirm what it is sent.`;
  return finding("warning", `${side}.slow`, null, message, "Look at its load and disks, and at the network to it.");
}

export function dataDirFullError(): FlowError {
  return new FlowError(
    "queue.full",
    "the embedded nats-server has no room on the disk that holds data-dir.",
    "Free some space there, or lower replay.max-bytes. Replay history may be dropped to make room.",
  );
}

export function unusableFileError(what: string): FlowError {
  return new FlowError("queue.authentication", `nats.credentials ${what}.`, CREDENTIALS_FORM);
}

export function refusedError(code: number, description: string): FlowError {
  if (NO_SPACE.has(code)) {
    const fix =
      "Give JetStream more storage, raise the stream's max_bytes if it has one, or lower replay.max-bytes. Replay history is dropped to make room.";
    return new FlowError("queue.full", `JetStream has no room: ${description}.`, fix);
  }
  if (code === REPLICAS_NEED_CLUSTER) {
    const message = "nats.replicas is above 1, but the NATS server is not part of a cluster.";
    return new FlowError("queue.replicas", message, "Set nats.replicas to 1, or point nats.url at a cluster.");
  }
  return new FlowError("queue.refused", `JetStream refused a request: ${description}.`, SEE_BROKER_LOG);
}

/** Turns whatever the library throws into a FlowError. */
export function toQueueError(error: unknown, hosts: string): FlowError {
  if (error instanceof FlowError) return error;
  if (error instanceof JetStreamApiError) {
    const refusal = refusedError(error.code, error.message);
    // The server has judged the request itself, so the same request would be refused again.
    if (refusal.code !== "queue.refused" || error.status !== BAD_REQUEST || isElection(error)) return refusal;
    return new FlowError(
      "queue.server-error",
      refusal.message,
      "Look for its cause in the broker's log, and remove that.",
    );
  }
  if (error instanceof TimeoutError) return silentServerError();
  const cause = error instanceof RequestError ? (error.cause ?? error) : error;
  if (cause instanceof AuthorizationError || cause instanceof UserAuthenticationExpiredError) {
    const fix =
      "Put the right user:password@ or token@ before the host in nats.url, or give nats.credentials that have not expired.";
    return new FlowError("queue.authentication", `the NATS server at ${hosts} refused the credentials.`, fix);
  }
  if (cause instanceof PermissionViolationError) {
    const fix = "Let the NATS user publish to $JS.API.> and syncflow.>, and subscribe to _INBOX.>.";
    return new FlowError("queue.permission", `the NATS user may not use ${cause.subject}.`, fix);
  }
  if (error instanceof Error && error.name === "JetStreamNotEnabled") {
    const fix = "Start nats-server with --jetstream, and enable JetStream for the account.";
    return new FlowError("queue.no-jetstream", `JetStream is not available at ${hosts}.`, fix);
  }
  const reason = messageOf(error);
  const fix = "Check that nats-server runs, that nats.url names it, and that NODE_EXTRA_CA_CERTS holds a private CA.";
  return new FlowError("queue.unreachable", `cannot reach the NATS server at ${hosts}: ${reason}.`, fix);
}
