import * as Schema from "effect/Schema";
import { described } from "./report-fields.ts";

/** What the kinds of a pipeline's two ends allow, whatever its state. */
export const Abilities = Schema.Struct({
  copy: described(Schema.Boolean, "The source has tables that a resync can copy."),
  verify: Schema.Boolean,
  compareStructure: Schema.Boolean,
  cutOver: Schema.Boolean,
});
export type Abilities = typeof Abilities.Type;
