import type { Finding, Problem } from "../../domain/errors.ts";

export function problemLines({ code, message, fix }: Problem): string[] {
  return [`${code}: ${message}`, ...(fix ? `Fix: ${fix}`.split("\n") : [])];
}

export function findingLines(finding: Finding): string[] {
  const { level, table, message } = finding;
  const [first, ...rest] = problemLines({
    ...finding,
    message: table === null || message.includes(table) ? message : `${table}: ${message}`,
  });
  return [`${level} ${first}`, ...rest];
}
