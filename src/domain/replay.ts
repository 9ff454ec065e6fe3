import * as Schema from "effect/Schema";
import type { DestinationDefinition } from "./pipeline.ts";
import { FindingSchema } from "./problem-schemas.ts";
import { described, NamedRow, OperationName, Timestamp } from "./report-fields.ts";

/** Selects among the delivered changes that the queue still keeps. */
export interface ChangeRange {
  /** A position. The change at that position is not included. */
  readonly after?: string;
  /** Positions that end the range, without or with that change. A replay takes or leaves its whole transaction. */
  readonly before?: string;
  readonly through?: string;
  /** Both times are inclusive, in microseconds since 1970 on the source's clock. */
  readonly since?: number;
  readonly until?: number;
  /** Names or patterns of the source's tables. */
  readonly tables?: readonly string[];
}

export interface ChangeListing extends ChangeRange {
  /** Which end of the range a page begins at. The default is the oldest. */
  readonly order?: "oldest" | "newest";
}

/** Its rows have the source's column names, and the values that the mapping produces. */
const KeptChange = Schema.Struct({
  position: Schema.String,
  table: Schema.String,
  operation: OperationName,
  before: Schema.NullOr(NamedRow),
  after: Schema.NullOr(NamedRow),
  committedAt: Timestamp,
}).annotate({ identifier: "Change" });
export type KeptChange = typeof KeptChange.Type;

const Position = Schema.NullOr(Schema.String);

export const ChangePage = Schema.Struct({
  oldest: described(Position, "The position of the oldest change that is kept."),
  newest: described(Position, "The position of the last change that was delivered."),
  items: Schema.Array(KeptChange),
  next: described(
    Position,
    "The `after` of the next page, which skips tables that were not asked for. With `order=newest`, its `before`.",
  ),
  more: described(Schema.Boolean, "The page is full, and the range has more changes."),
  gap: described(Schema.Boolean, "Changes at the start of the range are no longer kept."),
});
export type ChangePage = typeof ChangePage.Type;

export interface ReplayRequest extends ChangeRange {
  readonly destination: DestinationDefinition;
  /** Count the changes that the destination rejects, instead of failing at the first. */
  readonly skipRejected?: boolean;
}

const ReplayEffect = Schema.Literals(["created", "filled", "overwritten", "replaced", "refused", "sent"]);
export type ReplayEffect = typeof ReplayEffect.Type;

export const ReplayPlan = Schema.Struct({
  tables: Schema.Array(
    Schema.Struct({
      table: Schema.String,
      target: described(Schema.String, "Its name in the destination."),
      changes: Schema.Int,
      effect: described(ReplayEffect, "Only `overwritten` and `replaced` touch rows that the destination holds."),
    }),
  ),
  findings: described(Schema.Array(FindingSchema), "The errors at the destination that would end the replay."),
});
export type ReplayPlan = typeof ReplayPlan.Type;

export const ReplayReport = Schema.Struct({
  events: described(Schema.Int, "Changes written."),
  rejected: described(Schema.Int, "Changes that the destination rejected."),
  position: described(Position, "The position of the last change in the range."),
  warnings: Schema.Array(FindingSchema),
});
export type ReplayReport = typeof ReplayReport.Type;
