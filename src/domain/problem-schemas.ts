// The schemas behind the types `Problem` and `Finding`. They are apart from errors.ts, which the CLI and the dashboard
// load, so that those two do not load Effect.
import * as Schema from "effect/Schema";
import type { ErrorCode } from "./error-catalogue.ts";

/** A later version may send codes that this one does not know, so the schema allows any text. */
const Code = Schema.String as unknown as Schema.Codec<ErrorCode>;

export const ProblemSchema = Schema.Struct({
  code: Code,
  message: Schema.String,
  fix: Schema.String,
}).annotate({ identifier: "Cause" });

export const FindingSchema = Schema.Struct({
  level: Schema.Literals(["error", "warning", "info"]),
  table: Schema.NullOr(Schema.String),
  tables: Schema.optionalKey(
    Schema.Array(Schema.String).annotate({
      description: "All its tables, if several share the cause. `table` is the first.",
    }),
  ),
  ...ProblemSchema.fields,
}).annotate({ identifier: "Finding" });
