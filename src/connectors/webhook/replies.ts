import type { CodeEnding } from "../../domain/error-catalogue.ts";
import { type Finding, finding, FlowError } from "../../domain/errors.ts";
import type { Reply } from "./endpoint.ts";

const MAX_RETRY_AFTER_MS = 3_600_000;
/** The statuses that judge what was posted. Any other says something of the receiver, and holds for every event. */
const REJECTIONS = new Set([400, 409, 413, 422]);

/** A receiver that asks for fewer requests is alive, so this is a wait and not an outage. Null for any other reply. */
export function throttlingOf({ status }: Reply, origin: string): Finding | null {
  if (status !== 429) return null;
  const message = `the webhook at ${origin} answered 429, which asks for fewer requests.`;
  const fix = "Raise the receiver's rate limit. Until then, the pipeline goes at the rate that it allows.";
  return finding("warning", "destination.throttled", null, message, fix);
}

export function retryAfterWait(origin: string): Finding {
  const message = `the webhook at ${origin} asked for a pause, with Retry-After.`;
  return finding("warning", "destination.throttled", null, message, "No action is needed. SyncFlow goes on after it.");
}

/** Returns the error that a reply stands for, or null if the receiver accepted the events. */
export function failureOf({ status, body }: Reply, origin: string): FlowError | null {
  if (status >= 200 && status < 300) return null;
  const message = `the webhook at ${origin} answered ${status}.`;
  const outage = (what: CodeEnding<"destination.webhook-">, fix: string): FlowError =>
    new FlowError(`destination.webhook-${what}`, message, fix);
  if (status < 400) return outage("redirect", "Redirects are not followed. Put the final address in destination.url.");
  if (status === 401 || status === 403)
    return outage(
      "unauthorized",
      "Check destination.headers, destination.secret and the credentials in destination.url.",
    );
  if (status === 404) return outage("not-found", "Check the path in destination.url.");
  if (status === 408 || status >= 500) return outage("unavailable", "Look at the receiver's log.");
  if (!REJECTIONS.has(status))
    return outage("refused", "Check that the receiver is in service and takes a POST of JSON at destination.url.");

  // The body may quote a row, so it goes only into the error's detail.
  const excerpt = body.replace(/\p{Cc}+/gu, " ").trim();
  const detail = excerpt ? `${message.slice(0, -1)}: ${excerpt}` : undefined;
  const code = status === 413 ? "destination.webhook-too-large" : "destination.webhook-rejected";
  const remedy = status === 413 ? "Raise the receiver's limit" : "Fix the receiver";
  return new FlowError(code, message, `${remedy}, then replay the dead letter.`, detail);
}

/** Reads a `Retry-After` header, which holds a number of seconds or a date. */
export function retryAfterMs(retryAfter: string | undefined, now: number): number {
  if (retryAfter === undefined) return 0;
  const wait = /^\d+(\.\d+)?$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - now;
  return wait > 0 ? Math.min(wait, MAX_RETRY_AFTER_MS) : 0;
}
