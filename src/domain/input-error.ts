import type { ErrorCode } from "./error-catalogue.ts";
import type { Problem } from "./errors.ts";

/** One mistake in what a person wrote. Never quotes a value that may be a secret. */
export interface InputIssue {
  /** Such as `["mappings", 0, "to"]`; empty for the input as a whole. */
  readonly path: readonly (string | number)[];
  readonly message: string;
  readonly fix: string;
  /** The file and line, or the variable, that holds the mistake. */
  readonly origin?: string;
}

const MAX_ISSUES = 10;

/** Settings, a definition or a URL that cannot be used as written: HTTP 400, exit code 2. */
export class InputError extends Error implements Problem {
  readonly fix: string;
  readonly issues: readonly InputIssue[];

  constructor(
    readonly code: ErrorCode,
    issues: readonly InputIssue[],
  ) {
    const first = issues.slice(0, MAX_ISSUES);
    super(first.map(describeIssue).join("; "));
    this.issues = first;
    this.fix = [...new Set(first.map((issue) => issue.fix))].join(" ");
  }

  get problem(): Problem {
    return { code: this.code, message: this.message, fix: this.fix };
  }
}

export function inputError(code: ErrorCode, message: string, fix: string, origin?: string): InputError {
  return new InputError(code, [{ path: [], message, fix, origin }]);
}

export function describeIssue({ origin, path, message }: InputIssue): string {
  return [origin, fieldName(path), message].filter(Boolean).join(": ");
}

/** As in `mappings[0].to`. */
export function fieldName(path: InputIssue["path"]): string {
  const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${printableKey(step)}`));
  return steps.join("").replace(/^\./, "");
}

// Without a space after its colon, YAML takes a whole line as the key. Hide the rest, which may hold a password.
function printableKey(key: string): string {
  return key.slice(0, 80).replace(/([:=]).+/s, "$1…");
}
