import type { Finding, Problem } from "../../domain/errors.ts";
import { withoutPasswords } from "../../runtime/log.ts";
import { COMMAND_HINTS } from "./hints.ts";

// Control characters, line separators, and the marks that reorder text.
const UNSAFE = /[\p{Cc}\u2028\u2029\u202A-\u202E\u2066-\u2069]/gu;
const SHORT_ESCAPES: Readonly<Record<string, string>> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Names and values come from databases that others write to, and must not be able to control the terminal. */
export function escapeControls(text: string): string {
  return text.replace(
    UNSAFE,
    (mark) => SHORT_ESCAPES[mark] ?? `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Prints a command's result on standard output. */
export function print(...lines: readonly string[]): void {
  printAll(lines);
}

/** Prints errors and warnings on standard error. */
export function warn(...lines: readonly string[]): void {
  process.stderr.write(lines.map((line) => `${escapeControls(withoutPasswords(line))}\n`).join(""));
}

export function printReply<Reply>(
  { json }: { readonly json?: boolean },
  reply: Reply,
  render: (reply: Reply) => readonly string[],
): void {
  // `escapeControls` writes valid JSON escapes, so the values stay exact.
  printAll(json ? JSON.stringify(reply, null, 2).split("\n") : render(reply));
}

function printAll(lines: readonly string[]): void {
  process.stdout.write(lines.map((line) => `${escapeControls(line)}\n`).join(""));
}

export function problemLines({ code, message, fix }: Problem): string[] {
  const hint = COMMAND_HINTS[code];
  return [`${code}: ${message}`, ...(fix ? `Fix: ${fix}`.split("\n") : []), ...(hint ? [`Command line: ${hint}`] : [])];
}

export function findingLines(finding: Finding): string[] {
  const { level, table, message } = finding;
  const located = table === null || message.includes(table) ? message : `${table}: ${message}`;
  const [first, ...rest] = problemLines({ ...finding, message: located });
  return [`${level} ${first}`, ...rest];
}
