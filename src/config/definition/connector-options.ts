import * as Schema from "effect/Schema";
import * as SchemaIssue from "effect/SchemaIssue";
import { connectorFor, optionsOf, type PipelineEnd, schemesOf } from "../../connectors/registry.ts";
import type { DestinationDefinition, SourceDefinition } from "../../domain/pipeline.ts";
import { refusal } from "../../lib/fields.ts";

/** The connectors' options as optional fields. The type names none of them, since the registry decides which exist. */
export function optionFields(end: PipelineEnd): Record<never, never> {
  return Object.fromEntries(
    Object.entries(optionsOf(end)).map(([name, { schema }]) => [name, Schema.optionalKey(schema)]),
  );
}

export function checkSource(source: SourceDefinition): SchemaIssue.Issue | undefined {
  return toIssue(misplacedOption("source", source) ?? connectorFor(source.url)?.source?.validate?.(source));
}

export function checkDestination(definition: DestinationDefinition): SchemaIssue.Issue | undefined {
  const misplaced = misplacedOption("destination", definition);
  if (misplaced) return toIssue(misplaced);
  const { destination, recordSink } = connectorFor(definition.url) ?? {};
  if (recordSink && definition.existing === "replace") {
    const message = "cannot be replace, since records that were sent are never taken back";
    return toIssue({ field: "existing", message, fix: "Remove it." });
  }
  if (definition.format === "plain" && definition.schemas)
    return toIssue({
      field: "schemas",
      message: "is not for the format plain",
      fix: "Remove it, or choose another format.",
    });
  return toIssue((destination ?? recordSink)?.validate?.(definition));
}

/** Finds an option of another connector, which this one would silently ignore. */
function misplacedOption(end: PipelineEnd, definition: { readonly url: string }) {
  const ownSchemes = connectorFor(definition.url)?.schemes ?? [];
  for (const [field, { fixIfMisplaced: fix = "Remove it." }] of Object.entries(optionsOf(end))) {
    const schemes = schemesOf(end, field);
    if (field in definition && !schemes.some((scheme) => ownSchemes.includes(scheme)))
      return { field, message: `is only for ${schemes.map((scheme) => `${scheme}://`).join(" and ")}`, fix };
  }
  return undefined;
}

function toIssue(mistake: ReturnType<typeof misplacedOption>): SchemaIssue.Issue | undefined {
  return mistake && new SchemaIssue.Pointer([mistake.field], refusal(mistake.message, mistake.fix));
}
