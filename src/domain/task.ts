import * as Schema from "effect/Schema";
import { described } from "./report-fields.ts";

/** How far a long task, such as a verification or a replay, has come. */
export const TaskProgress = Schema.Struct({
  stage: Schema.Literals(["waiting", "comparing", "locating", "repairing", "writing"]),
  table: Schema.NullOr(Schema.String),
  count: described(Schema.Int, "Rows compared, or changes written."),
  share: described(Schema.Finite, "The part that is done, estimated from 0 to 1."),
});
export type TaskProgress = typeof TaskProgress.Type;

/** Lets the caller of a long task cancel it and follow its progress. */
export interface Watch {
  /** Aborting it ends the task, which then rejects. */
  readonly signal: AbortSignal;
  progressed(progress: TaskProgress): void;
}

/** How far one table's copy and stream have come. It is stored with the offset, so its fields keep their names. */
export const TableProgress = Schema.Struct({
  table: Schema.String,
  state: Schema.Literals(["waiting", "copying", "streaming", "suspended"]),
  copied: described(Schema.Int, "Rows copied so far."),
  estimated: described(Schema.Int, "The source's estimate of the table's rows."),
  eventCount: Schema.Int,
}).annotate({ identifier: "Table" });
export type TableProgress = typeof TableProgress.Type;
