import * as Schema from "effect/Schema";
import { LONGEST_TENANT_PATTERN, SCHEMA_PLACEHOLDER } from "../../domain/merge.ts";
import type { DestinationDefinition } from "../../domain/pipeline.ts";
import { rule, text } from "../../lib/fields.ts";
import type { FieldMistake, Option } from "./connector.ts";

/** `destination.merge`, for a connector whose sessions have `merging`. */
export const merge: Option = {
  schema: Schema.Struct({
    column: text(63),
    value: text(LONGEST_TENANT_PATTERN).check(
      rule(
        (value) => !/[{}\0]/.test(value.replace(SCHEMA_PLACEHOLDER, "")),
        `text with no braces but those of one ${SCHEMA_PLACEHOLDER}`,
        `Write a value such as eu, ${SCHEMA_PLACEHOLDER} or eu-${SCHEMA_PLACEHOLDER}.`,
      ),
    ),
  }),
  fixIfMisplaced: "Remove it, and give each tenant a table or a topic of its own.",
};

export function mergeMistake({ merge: merged, structure }: DestinationDefinition): FieldMistake | undefined {
  if (!merged || structure !== "full") return undefined;
  return {
    field: "structure",
    message: "cannot be full with merge, since one tenant's constraints would bind the others",
    fix: "Set it to indexes, or remove it.",
  };
}
