/** How far a long task has come. */
export interface TaskProgress {
  readonly stage: "waiting" | "comparing" | "locating" | "repairing" | "writing";
  readonly table: string | null;
  /** Rows compared, or changes written. */
  readonly count: number;
  /** An estimate from 0 to 1. */
  readonly share: number;
}

/** The caller's hold on a long task. */
export interface Watch {
  /** Aborting it ends the task, which then rejects. */
  readonly signal: AbortSignal;
  progressed(progress: TaskProgress): void;
}
