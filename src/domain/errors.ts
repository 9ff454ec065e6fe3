import { type ErrorCode, type ErrorKind, type FlowErrorCode, kindOf, type Side, sideOf } from "./error-catalogue.ts";
import type { FindingSchema, ProblemSchema } from "./problem-schemas.ts";
import { formatTableName, type TableName } from "./table-name.ts";

/** What happened and what to do. It is logged, so it never holds a credential or a row's values. */
export type Problem = typeof ProblemSchema.Type;

/** A problem that a check or a run reports without throwing it. */
export type Finding = typeof FindingSchema.Type;

/** A failure on the data path. The catalogue gives its kind, and so what SyncFlow does next. */
export class FlowError extends Error implements Problem {
  readonly side: Side;
  kind: ErrorKind;
  /** Set on a rejection by a foreign key, which the rows of another table may lift. */
  declare byForeignKey?: true;

  constructor(
    readonly code: FlowErrorCode,
    message: string,
    readonly fix: string,
    /** The server's own words, which may quote a row. They go into dead letters, never into logs or events. */
    readonly detail?: string,
  ) {
    super(message);
    this.side = sideOf(code);
    this.kind = kindOf(code);
  }

  /** Turns what a check found into an error to throw. */
  static of({ code, message, fix }: Problem, kind: ErrorKind): FlowError {
    return new FlowError(code as FlowErrorCode, message, fix).as(kind);
  }

  /** For the few places where a code needs another response than the catalogue's. */
  as(kind: ErrorKind): this {
    this.kind = kind;
    return this;
  }

  get problem(): Problem {
    return { code: this.code, message: this.message, fix: this.fix };
  }
}

export function finding(
  level: Finding["level"],
  code: ErrorCode,
  table: TableName | null,
  message: string,
  fix: string,
): Finding {
  return { level, table: table && formatTableName(table), code, message, fix };
}

export function isKind(error: unknown, kind: ErrorKind): error is FlowError {
  return error instanceof FlowError && error.kind === kind;
}

/** An error that nobody classified is a defect. Trying again is safe, since a run starts from the checkpoint. */
export function toFlowError(error: unknown): FlowError {
  if (error instanceof FlowError) return error;
  const unexpected = new FlowError(
    "pipeline.unexpected",
    `unexpected error: ${messageOf(error)}`,
    "If this repeats, report it with the log.",
  );
  unexpected.cause = error;
  return unexpected;
}

export function toFinding(error: unknown, table: string | null = null): Finding {
  return { level: "error", table, ...toFlowError(error).problem };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
