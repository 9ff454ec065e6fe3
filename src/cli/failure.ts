import { CommanderError } from "commander";
import { Failure, isRefusal } from "../client/failure.ts";
import type { Problem } from "../domain/errors.ts";
import { describeIssue, InputError } from "../domain/input-error.ts";
import { findingLines, printReply, problemLines, warn } from "./terminal/print.ts";

// Exit codes.
export const FAILED = 1;
const WRONG_USAGE = 2;

/** Prints the API's error as JSON, so that a script that uses --json can read its code. */
export function printRefusal(error: unknown): void {
  if (!isRefusal(error)) return;
  const { status, code, message: detail, fix, findings } = error;
  printReply({ json: true }, { status, code, detail, fix, ...(findings.length > 0 && { findings }) }, () => []);
}

/** Prints the cause and the fix, and returns the exit code. */
export function reportFailure(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : WRONG_USAGE;
  if (error instanceof InputError) {
    warn(...error.issues.flatMap((issue) => [describeIssue(issue), `Fix: ${issue.fix}`]));
    return WRONG_USAGE;
  }
  if (error instanceof Failure && error.findings.length > 0) warn(...error.findings.flatMap(findingLines));
  else if (isProblem(error)) warn(...problemLines(error));
  else {
    warn(`unexpected error: ${error instanceof Error ? error.message : String(error)}`);
    const stack = process.env["SYNCFLOW_DEBUG"] && error instanceof Error ? error.stack : undefined;
    warn(...(stack?.split("\n") ?? ["Fix: Run it again with SYNCFLOW_DEBUG=1, and report what it prints."]));
  }
  return isRefusal(error, 400) || isRefusal(error, 413) ? WRONG_USAGE : FAILED;
}

function isProblem(error: unknown): error is Problem {
  return error instanceof Error && "code" in error && "fix" in error;
}
