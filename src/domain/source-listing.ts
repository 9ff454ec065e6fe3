import * as Schema from "effect/Schema";
import { described } from "./report-fields.ts";

const ListedColumn = Schema.Struct({
  name: Schema.String,
  type: described(Schema.String, "As the source spells it."),
  key: described(Schema.Boolean, "Changes find their rows by it, so it can be hashed, but not masked or dropped."),
  generated: Schema.Boolean,
});
export type ListedColumn = typeof ListedColumn.Type;

const ListedTable = Schema.Struct({
  name: described(Schema.String, "As a definition writes it, in quotes where it needs them."),
  columns: described(Schema.Array(ListedColumn), "Empty for a topic."),
});
export type ListedTable = typeof ListedTable.Type;

/** What a source has for a pipeline to choose from. */
export const SourceListing = Schema.Struct({
  kind: described(Schema.Literals(["tables", "topics"]), "The field of `source` that takes these names."),
  schema: described(
    Schema.NullOr(Schema.String),
    "If set, a pattern in `source.tables` that names no schema matches only in this one.",
  ),
  items: Schema.Array(ListedTable),
}).annotate({ identifier: "SourceListing" });
export type SourceListing = typeof SourceListing.Type;
