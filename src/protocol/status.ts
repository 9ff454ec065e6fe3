import * as Schema from "effect/Schema";
import { Abilities } from "../domain/abilities.ts";
import { FindingSchema, ProblemSchema } from "../domain/problem-schemas.ts";
import { described, Timestamp } from "../domain/report-fields.ts";
import { CutoverReport } from "../domain/verification.ts";
import { DemoState } from "./demo.ts";
import { ChartState } from "./history.ts";

export const StatusName = Schema.Literals(["STOPPED", "STARTING", "RUNNING", "PAUSED", "STOPPING", "FAILED"]);
export type StatusName = typeof StatusName.Type;

const Migration = Schema.Struct({
  stage: Schema.Literals([
    "structure",
    "rows",
    "indexes",
    "constraints",
    "statistics",
    "views",
    "following",
    "verifying",
    "cutting-over",
    "cut-over",
    "returned",
  ]),
  frozen: described(Schema.Boolean, "A cutover has left the source frozen."),
  reverse: described(Schema.NullOr(Schema.String), "The pipeline that the cutover started as the way back."),
});

/** The reply of `capture/*` and `catch-up`. */
export const StatusReply = Schema.Struct({
  pipelineId: Schema.String,
  status: StatusName,
  eventCount: Schema.Int,
  phase: Schema.Literals(["snapshot", "streaming"]),
  breaker: Schema.Literals(["closed", "open", "halfOpen"]),
  backpressure: Schema.Literals(["flowing", "throttled"]),
  queue: Schema.Struct({ depth: Schema.Int, capacity: Schema.Int }),
  lag: Schema.Struct({
    ms: Schema.Finite,
    caughtUpAt: described(Schema.NullOr(Timestamp), "When the copy was last known to be current."),
    retainedBytes: Schema.Int,
    cause: described(
      Schema.NullOr(Schema.Struct({ code: ProblemSchema.fields.code, message: Schema.String })),
      "What the pipeline is waiting for. Null while it keeps up.",
    ),
  }),
  deadLetters: Schema.Int,
  audit: described(Schema.NullOr(Schema.Struct({ at: Timestamp, ok: Schema.Boolean })), "The latest audit, if any."),
  cutOver: described(Schema.NullOr(Timestamp), "When the pipeline was cut over, until a start is forced."),
  migration: described(Schema.NullOr(Migration), "Set under `structure: full`, and from the start of a cutover on."),
  node: Schema.NullOr(Schema.String),
  warnings: Schema.Array(FindingSchema),
  error: Schema.NullOr(ProblemSchema),
}).annotate({ identifier: "Status" });
export type StatusReply = typeof StatusReply.Type;

const CutoverResult = Schema.Struct({
  ...CutoverReport.fields,
  sequencesSet: described(Schema.Int, "How many of `sequences` the destination continues."),
});
export type CutoverResult = typeof CutoverResult.Type;

export const StoredCutoverReply = Schema.Struct({
  cutOver: StatusReply.fields.cutOver,
  result: described(Schema.NullOr(CutoverResult), "Null without a cutover, or if none was stored with it."),
});
export type StoredCutoverReply = typeof StoredCutoverReply.Type;

/** The status of the stopped pipeline, with the cutover's sequences and warnings. */
export const CutoverReply = Schema.Struct({
  ...StatusReply.fields,
  ...CutoverResult.fields,
  reverse: Migration.fields.reverse,
});
export type CutoverReply = typeof CutoverReply.Type;

export const UnfreezeReply = Schema.Struct({
  lifted: described(Schema.Boolean, "False if SyncFlow had not frozen the source."),
});
export type UnfreezeReply = typeof UnfreezeReply.Type;

const LiveStatus = Schema.Struct({
  ...StatusReply.fields,
  instance: described(Schema.String, "Tells this pipeline from a deleted one that had the same id."),
  sequence: described(Schema.Int, "The number of the latest stored event."),
  state: ChartState,
  can: described(
    Schema.Struct({ ...Abilities.fields, reverse: Schema.Boolean }),
    "What the kinds of its source and destination allow.",
  ),
});
export type LiveStatus = typeof LiveStatus.Type;

/** The data of each event of `/api/statuses`. */
export const StatusesReply = Schema.Struct({
  at: Timestamp,
  node: Schema.String,
  control: described(Schema.Boolean, "The control database answers."),
  demo: Schema.NullOr(DemoState),
  items: Schema.Array(LiveStatus),
}).annotate({ identifier: "Statuses" });
export type StatusesReply = typeof StatusesReply.Type;

export const HealthReply = Schema.Struct({ status: Schema.Literal("ok"), node: Schema.String });
export type HealthReply = typeof HealthReply.Type;
