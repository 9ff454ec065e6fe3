import * as Schema from "effect/Schema";
import { described } from "./report-fields.ts";

/** One difference between two definitions. It holds no secret, and is stored in the event log. */
export const DefinitionChange = Schema.Struct({
  path: described(Schema.String, "The field, such as `mappings[public.users].columns.email.drop`."),
  from: described(
    Schema.NullOr(Schema.String),
    "The old value as text, shortened if it is long. Null if there was none.",
  ),
  to: Schema.NullOr(Schema.String),
}).annotate({ identifier: "DefinitionChange" });
export type DefinitionChange = typeof DefinitionChange.Type;

/** What the next start would do with one table. */
export const PlannedTable = Schema.Struct({
  table: Schema.String,
  target: described(Schema.String, "Its name in the destination."),
  action: Schema.Literals(["new", "continued", "copied-again", "left-out"]),
  existing: Schema.optionalKey(
    described(
      Schema.Literals(["replace", "keep"]),
      "Set if the target holds rows that are not the pipeline's. `replace` removes them, and `keep` overwrites those whose keys the source has.",
    ),
  ),
}).annotate({ identifier: "PlannedTable" });
export type PlannedTable = typeof PlannedTable.Type;

/** What a resync would do with one table. */
export const PlannedCopy = Schema.Struct({
  table: PlannedTable.fields.table,
  target: PlannedTable.fields.target,
  effect: described(Schema.String, "What happens to the rows that the destination has, in a sentence or two."),
}).annotate({ identifier: "PlannedCopy" });
export type PlannedCopy = typeof PlannedCopy.Type;
