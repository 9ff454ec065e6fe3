import type { PipelineContext } from "../../../actors/setup.ts";
import type { ErrorCode } from "../../domain/error-catalogue.ts";
import { type Finding, finding, type Problem } from "../../domain/errors.ts";
import type { NamedWait } from "../../domain/waits.ts";
import type { StatusName } from "../../protocol/status.ts";

/** Shorter waits are part of ordinary work. */
const NAME_AFTER_MS = 1000;
const WARN_AFTER_MS = 10_000;

/** These tell only where a run stands. Each gives way to those before it, and to any wait with another code. */
const VAGUE: readonly ErrorCode[] = [
  "destination.slow",
  "pipeline.stream-held",
  "source.slow",
  "pipeline.back-pressure",
  "source.large-transaction",
  "source.backlog",
  "pipeline.waiting",
  "pipeline.copying",
];

export type LagCause = Pick<Problem, "code" | "message">;

export interface CauseFacts extends Pick<PipelineContext, "error" | "retryAt" | "probeAt"> {
  readonly status: StatusName;
  /** Undefined while there is no run, or its node does not answer. */
  readonly waits: readonly NamedWait[] | undefined;
  readonly now: number;
}

/** What the pipeline is waiting for. Null while it keeps up. */
export function lagCause({ status, error, retryAt, probeAt, waits, now }: CauseFacts): LagCause | null {
  const [wait] = telling(waits ?? [], NAME_AFTER_MS);
  // Without a run, only the check before a start can be waiting.
  if (wait && (status === "FAILED" || status === "STOPPED")) return causeOf(wait);
  if (status === "FAILED") return { code: error?.code ?? "pipeline.failed", message: `failed: ${error?.message}` };
  if (status === "STOPPED") return { code: "pipeline.stopped", message: "stopped, and waiting for a start." };
  if (status === "PAUSED") return { code: "pipeline.paused", message: "paused, and waiting to be resumed." };
  if (status === "STOPPING") return { code: "pipeline.stopping", message: "waiting for the run to end." };
  if (error && (!wait || VAGUE.includes(wait.cause.code))) {
    const seconds = Math.ceil(((probeAt ?? retryAt) - now) / 1000);
    const next = seconds > 0 ? `The next try is in ${seconds} s at the latest.` : "SyncFlow is trying again.";
    return { code: error.code, message: `${error.message} ${next}` };
  }
  if (wait) return causeOf(wait);
  return waits ? null : causeOf(noReport(0));
}

/** The wait of a pipeline that should be working, but of whose run nothing is known. */
export function noReport(forMs: number): NamedWait {
  const message = "waiting for a node to start the run, or to report on it.";
  const fix = "Check that the node in the status is up, and that it reaches the control database.";
  return { cause: finding("warning", "pipeline.waiting", null, message, fix), forMs };
}

function causeOf({ cause: { code, message } }: NamedWait): LagCause {
  return { code, message };
}

/** A warning for each wait that has lasted. A copy that moves is work, however long it takes. */
export function waitWarnings(waits: readonly NamedWait[]): Finding[] {
  return telling(waits, WARN_AFTER_MS)
    .map(({ cause }) => cause)
    .filter(({ code }) => code !== "pipeline.copying");
}

/** Of the waits that have lasted, all that know their cause, the oldest first. Or else the least vague one. */
function telling(waits: readonly NamedWait[], atLeastMs: number): NamedWait[] {
  const vagueness = ({ cause }: NamedWait): number => VAGUE.indexOf(cause.code);
  // A cut may be waiting for a transaction that is itself held up, so it comes after the other known causes.
  const rank = (wait: NamedWait): number => (wait.cause.code === "source.cut-waiting" ? -0.5 : vagueness(wait));
  const lasting = waits
    .filter(({ forMs }) => forMs >= atLeastMs)
    .toSorted((a, b) => rank(a) - rank(b) || (vagueness(a) < 0 ? b.forMs - a.forMs : 0));
  // Several connections may wait for the same thing.
  const isFirst = ({ cause: { code, table } }: NamedWait, index: number): boolean =>
    lasting.findIndex(({ cause }) => cause.code === code && cause.table === table) === index;
  return lasting.filter((wait, index) => index === 0 || (vagueness(wait) < 0 && isFirst(wait, index)));
}
