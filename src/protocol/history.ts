import * as Schema from "effect/Schema";
import { DefinitionChange } from "../domain/edit-plan.ts";
import { ProblemSchema } from "../domain/problem-schemas.ts";
import { described, Timestamp } from "../domain/report-fields.ts";

/** A state value of the statechart, as XState gives it. TypeScript cannot infer a recursive type from its schema. */
export type ChartState = string | { readonly [state: string]: ChartState | undefined };
export const ChartState: Schema.Codec<ChartState> = Schema.Union([
  Schema.String,
  Schema.Record(
    Schema.String,
    Schema.suspend(() => ChartState),
  ),
]).annotate({ identifier: "ChartState" });

/** An item of `history`, and the data of each event of `inspect`. */
export const HistoryItem = Schema.Struct({
  sequence: Schema.Int,
  type: Schema.String,
  at: Timestamp,
  /** The statechart's state after the event. */
  state: ChartState,
  node: described(Schema.String, "The node that stored the event."),
  /** The cause, if the event is a failure. */
  error: Schema.optionalKey(ProblemSchema),
  /** What changed, if the event is an edit. */
  changes: Schema.optionalKey(Schema.Array(DefinitionChange)),
}).annotate({ identifier: "StoredEvent" });
export type HistoryItem = typeof HistoryItem.Type;
