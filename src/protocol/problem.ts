import * as Schema from "effect/Schema";
import { FindingSchema, ProblemSchema } from "../domain/problem-schemas.ts";

/** One mistake in a request. `field` is as in `mappings[0].to`, and empty for the request as a whole. */
const FieldIssue = Schema.Struct({ field: Schema.String, message: Schema.String, fix: Schema.String });
export type FieldIssue = typeof FieldIssue.Type;

/** The body of every error, as RFC 9457 `application/problem+json`. */
export const ProblemReply = Schema.Struct({
  type: Schema.String,
  title: Schema.String,
  status: Schema.Int,
  code: ProblemSchema.fields.code,
  detail: Schema.String,
  fix: Schema.String,
  findings: Schema.optionalKey(Schema.Array(FindingSchema)),
  issues: Schema.optionalKey(Schema.Array(FieldIssue)),
}).annotate({ identifier: "Problem" });
export type ProblemReply = typeof ProblemReply.Type;
