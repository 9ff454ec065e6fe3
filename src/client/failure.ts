import type { ErrorCode } from "../domain/error-catalogue.ts";
import type { Finding, Problem } from "../domain/errors.ts";
import type { FieldIssue } from "../protocol/problem.ts";

/** A call or a command that could not do its work. */
export class Failure extends Error implements Problem {
  override readonly name = "SyncFlowError";
  readonly code: ErrorCode;
  readonly fix: string;

  constructor(
    problem: Problem,
    /** The reply's HTTP status, if there was a reply. */
    readonly status?: number,
    readonly findings: readonly Finding[] = [],
    /** The fields of the request that are wrong. */
    readonly issues: readonly FieldIssue[] = [],
  ) {
    super(problem.message);
    this.code = problem.code;
    this.fix = problem.fix;
  }
}

/** Whether SyncFlow itself, and not a proxy, refused the call: with this status, if one is given. */
export function isRefusal(error: unknown, status?: number): error is Failure {
  if (!(error instanceof Failure) || error.status === undefined || error.code === "api.not-syncflow") return false;
  return status === undefined || error.status === status;
}
