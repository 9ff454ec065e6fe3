import * as Schema from "effect/Schema";
import { ProblemSchema } from "../domain/problem-schemas.ts";
import { ReplayReport } from "../domain/replay.ts";
import { described, Timestamp } from "../domain/report-fields.ts";
import { TaskProgress } from "../domain/task.ts";
import { VerifyReport } from "../domain/verification.ts";

const Bound = Schema.optionalKey(Schema.String);

/** What a replay was asked to write, and where. It holds no secret. */
const ReplaySubject = Schema.Struct({
  destination: described(Schema.String, "The host, port and database of its URL."),
  tables: Schema.optionalKey(Schema.Array(Schema.String)),
  after: Bound,
  before: Bound,
  through: Bound,
  since: Bound,
  until: Bound,
});
export type ReplaySubject = typeof ReplaySubject.Type;

export const JobReply = Schema.Struct({
  id: Schema.String,
  kind: Schema.Literals(["verify", "replay"]),
  state: Schema.Literals(["running", "done", "failed", "cancelled"]),
  startedAt: Timestamp,
  request: Schema.optionalKey(ReplaySubject),
  progress: Schema.NullOr(TaskProgress),
  result: described(Schema.NullOr(Schema.Union([VerifyReport, ReplayReport])), "What the call would have replied."),
  error: Schema.NullOr(Schema.Struct({ ...ProblemSchema.fields, status: Schema.Int })),
}).annotate({ identifier: "Job" });

export type JobResult = NonNullable<typeof JobReply.Type.result>;

/** A caller that knows the job's kind names the type of its result. */
export type JobReply<Result = object> = Omit<typeof JobReply.Type, "result"> & { readonly result: Result | null };
