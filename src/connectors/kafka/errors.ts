import type { Side } from "../../domain/error-catalogue.ts";
import { type Finding, finding, FlowError } from "../../domain/errors.ts";
import { SEE_BROKER_LOG } from "../common/queue/errors.ts";
import { loadLibrary } from "./library.ts";

/** The codes that a cluster returns briefly, such as while a topic is created or a leader moves. */
const TRANSIENT = {
  unknownTopic: 3,
  leaderNotAvailable: 5,
  notLeader: 6,
  requestTimedOut: 7,
  replicaNotAvailable: 9,
  coordinatorLoading: 14,
  coordinatorNotAvailable: 15,
  notCoordinator: 16,
  notController: 41,
  fencedLeaderEpoch: 74,
  unknownLeaderEpoch: 75,
  offsetNotAvailable: 78,
  throttlingQuotaExceeded: 89,
};

/** The protocol's error codes that SyncFlow tells apart. */
export const Code = {
  ...TRANSIENT,
  offsetOutOfRange: 1,
  messageTooLarge: 10,
  invalidTopic: 17,
  batchTooLarge: 18,
  notEnoughReplicas: 19,
  notEnoughReplicasAfterAppend: 20,
  topicAuthorization: 29,
  clusterAuthorization: 31,
  topicExists: 36,
  invalidPartitions: 37,
  invalidReplicationFactor: 38,
  invalidConfig: 40,
  policyViolation: 44,
  invalidRecord: 87,
};

/** More codes that pass by themselves: a broker, its network or its disk is away, or partitions are being moved. */
const PASSING = new Set([...Object.values(TRANSIENT), 2, 8, 11, 13, 27, 56, 60, 72, 80, 100, 103]);

export const REPLICATION_FIX = "Lower kafka.replication-factor, or add brokers.";
const TOO_LARGE_FIX =
  "Raise max.message.bytes on the topic, or drop the large column in a mapping. Then start the pipeline.";

/** An error code in a broker's reply. `KafkaClient.retrying` retries it, or turns it into a FlowError. */
export class ErrorReply extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly topic?: string,
  ) {
    super(message.replace(/\.$/, ""));
  }

  get isTransient(): boolean {
    return Object.values(TRANSIENT).includes(this.code);
  }
}

/** Throws an ErrorReply unless the code is 0. Without a message from the broker, it uses the code's standard one. */
export async function throwIfError(code: number, topic?: string, message?: string | null): Promise<void> {
  if (code === 0) return;
  const { protocolErrors, protocolErrorsCodesById } = await loadLibrary();
  const known = protocolErrors[protocolErrorsCodesById[code] ?? ""];
  throw new ErrorReply(code, message || (known?.message ?? `error ${code}`), topic);
}

export function tooLargeError(side: Side, topic: string, sizes: string, fix = TOO_LARGE_FIX): FlowError {
  return new FlowError(`${side}.record-too-large`, `a record is too large for the topic ${topic}: ${sizes}.`, fix);
}

export function quotaWait(side: Side, broker: string): Finding {
  const message = `the Kafka broker at ${broker} holds SyncFlow to a quota.`;
  const fix =
    "Raise the quota of the Kafka user or of the client id syncflow. Until then, the pipeline goes at that rate.";
  return finding("warning", `${side}.throttled`, null, message, fix);
}

export function explainReply({ code, message, topic }: ErrorReply, side: Side): FlowError {
  const subject = topic === undefined ? "a request" : `the topic ${topic}`;
  const refused = `Kafka refused ${subject}: ${message}.`;
  switch (code) {
    case Code.invalidReplicationFactor:
      return new FlowError(`${side}.replication-factor`, refused, REPLICATION_FIX);
    case Code.invalidTopic:
    case Code.invalidPartitions:
    case Code.invalidConfig:
    case Code.policyViolation:
    case Code.invalidRecord:
      return new FlowError(`${side}.topic-refused`, refused, "Choose a name and settings that the cluster allows.");
    case Code.topicAuthorization:
    case Code.clusterAuthorization: {
      const fix =
        "Grant the Kafka user the operations that docs/reference/kafka.md lists, on this topic or its prefix.";
      return new FlowError(`${side}.permission`, `the Kafka user may not use ${topic ? subject : "the cluster"}.`, fix);
    }
    case Code.messageTooLarge:
    case Code.batchTooLarge:
      return tooLargeError(side, topic ?? "", message).as("fatal");
    case Code.notEnoughReplicas:
    case Code.notEnoughReplicasAfterAppend: {
      const fix = "Bring the missing brokers back, and keep kafka.replication-factor at min.insync.replicas or above.";
      return new FlowError(`${side}.replicas-missing`, refused, fix);
    }
    default:
      return PASSING.has(code)
        ? new FlowError(`${side}.refused`, refused, SEE_BROKER_LOG)
        : new FlowError(`${side}.server-error`, refused, "Look for its cause in the broker's log, and remove that.");
  }
}

/** Turns whatever the library throws into a FlowError. The library wraps the reason in a chain of causes. */
export function toConnectionError(error: unknown, side: Side, broker: string): FlowError {
  if (error instanceof FlowError) return error;
  const chain: (Error & { code?: unknown })[] = [];
  for (let cause = error; cause instanceof Error; cause = cause.cause) chain.push(cause);
  if (chain.some(({ code }) => code === "PLT_KFK_AUTHENTICATION")) {
    const fix = "Check the user, the password and the SASL mechanism, and whether the listener requires TLS.";
    return new FlowError(`${side}.authentication`, `the Kafka broker at ${broker} refused the login.`, fix);
  }
  const last = chain.at(-1);
  const reason = (last?.message || String(last?.code ?? error)).replace(/\.$/, "");
  if (/CERT|SELF_SIGNED|UNABLE_TO_VERIFY/.test(String(last?.code))) {
    const fix = "Name its authority in sslrootcert= or NODE_EXTRA_CA_CERTS, and use a host that the certificate names.";
    const message = `the certificate of the Kafka broker at ${broker} is not trusted: ${reason}.`;
    return new FlowError(`${side}.tls`, message, fix);
  }
  const fix = "Check that Kafka 3.1 or later runs there, and that TLS and SASL match its listener's settings.";
  return new FlowError(`${side}.unreachable`, `cannot reach the Kafka broker at ${broker}: ${reason}.`, fix);
}
