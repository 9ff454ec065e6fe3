import { STATUS_CODES } from "node:http";
import { FlowError, type Finding, type Problem } from "../domain/errors.ts";
import { fieldName, InputError, type InputIssue } from "../domain/input-error.ts";
import type { ProblemReply } from "../protocol/problem.ts";
import { withoutPasswords, type Logger } from "../runtime/log.ts";
import { Refusal, type RefusalReason } from "../runtime/refusal.ts";

const STATUS_OF: Readonly<Record<RefusalReason, number>> = {
  "not-found": 404,
  conflict: 409,
  stale: 412,
  "too-large": 413,
  unusable: 422,
  unavailable: 503,
  "timed-out": 504,
};

type Details = Readonly<{ findings?: readonly Finding[]; issues?: readonly InputIssue[] }>;

export function problemResponse(
  status: number,
  { code, message, fix, findings, issues: mistakes }: Problem & Details,
  headers: Readonly<Record<string, string>> = {},
): Response {
  const title = STATUS_CODES[status] ?? "Error";
  const detail = withoutPasswords(message);
  const issues = mistakes?.map((issue) => ({
    field: withoutPasswords(fieldName(issue.path)),
    message: withoutPasswords(issue.message),
    fix: issue.fix,
  }));
  const body: ProblemReply = { type: "about:blank", title, status, code, detail, fix, findings, issues };
  return new Response(JSON.stringify(body), {
    status,
    headers: { "Content-Type": "application/problem+json", ...headers },
  });
}

export function errorResponse(error: unknown, log: Logger): Response {
  return problemResponse(...explainError(error, log));
}

export function explainError(error: unknown, log: Logger): [status: number, problem: Problem] {
  if (error instanceof InputError) return [400, error];
  if (error instanceof Refusal) return [STATUS_OF[error.reason], error];
  if (error instanceof FlowError && error.code !== "pipeline.unexpected")
    return [error.side === "control" ? 503 : 422, error];
  const cause = error instanceof FlowError ? error.cause : error;
  log.error("a request failed unexpectedly", { stack: cause instanceof Error ? cause.stack : undefined });
  const fix = "Try again. If this repeats, report it with the node's log.";
  return [500, { code: "http.unexpected", message: "the request failed unexpectedly.", fix }];
}
