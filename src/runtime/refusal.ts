import * as Data from "effect/Data";
import type { ErrorCode } from "../domain/error-catalogue.ts";
import type { Finding } from "../domain/errors.ts";

export type RefusalReason = "not-found" | "conflict" | "stale" | "too-large" | "unusable" | "unavailable" | "timed-out";

/** A valid request that cannot be carried out. The API turns `reason` into an HTTP status. */
export class Refusal extends Data.TaggedError("Refusal")<{
  readonly reason: RefusalReason;
  readonly code: ErrorCode;
  readonly message: string;
  readonly fix: string;
  readonly findings?: readonly Finding[];
}> {}

export function refuse(reason: RefusalReason, code: ErrorCode, message: string, fix: string): Refusal {
  return new Refusal({ reason, code, message, fix });
}

export function noSuchPipeline(id: string | null): Refusal {
  const message = id === null ? "there is no pipeline with such an id." : `there is no pipeline ${id}.`;
  return refuse("not-found", "pipeline.not-found", message, "Look its id up in the list of pipelines.");
}

export function beingDeleted(id: string): Refusal {
  return refuse("conflict", "pipeline.deleting", `the pipeline ${id} is being deleted.`, "Create it again afterwards.");
}

export function startedMeanwhile(id: string): Refusal {
  return refuse("conflict", "pipeline.starting", `the pipeline ${id} was started meanwhile.`, "Ask again.");
}

export function shuttingDown(): Refusal {
  return refuse("unavailable", "node.stopping", "this node is shutting down.", "Try again when it is back.");
}
