import * as Schema from "effect/Schema";
import { schemesOf } from "../../connectors/registry.ts";
import { NAMINGS } from "../../domain/naming.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { durationUpTo, Flag, list, RateText, serverUrl, SizeText, text, wholeNumber } from "../../lib/fields.ts";
import { Identifier, MOST_TABLES, PipelineId, TableList, TablePattern } from "../../protocol/names.ts";
import { checkDestination, checkSource, optionFields } from "./connector-options.ts";
import { MappingSchema, RuleSchema } from "./mapping-schema.ts";

const optional = Schema.optionalKey;

export const SYNC_FIELDS = {
  queueCapacity: optional(wholeNumber(1, 100_000_000)),
  batchSize: optional(wholeNumber(1, 100_000_000)),
  maxAttempts: optional(wholeNumber(1, 1000)),
  maxDeadLetters: optional(wholeNumber(0, 1_000_000_000)),
};

const SlotName = Schema.String.check(
  Schema.isPattern(/^[a-z0-9_]{1,63}$/u, {
    expected: "1 to 63 lower-case letters, digits or _",
    fix: "Copy the name from pg_replication_slots.",
  }),
);

const Instance = Schema.String.check(
  Schema.isPattern(/^[0-9a-f]{12}$/u, { expected: "twelve hex digits", fix: "Keep the value that the cutover wrote." }),
);

const SourceSchema = Schema.Struct({
  url: serverUrl(schemesOf("source")),
  tables: optional(TableList),
  exclude: optional(list(TablePattern, MOST_TABLES)),
  snapshot: optional(Schema.Literals(["initial", "never"])),
  copyRate: optional(RateText),
  slot: optional(SlotName),
  publication: optional(Identifier),
  startAt: optional(text(65_536)),
  maxRetained: optional(SizeText),
  onMaxRetained: optional(Schema.Literals(["warn", "release"])),
  ...optionFields("source"),
}).check(Schema.makeFilter(checkSource));

export const DestinationSchema = Schema.Struct({
  url: serverUrl(schemesOf("destination")),
  schema: optional(Identifier),
  names: optional(Schema.Literals(NAMINGS)),
  existing: optional(Schema.Literals(["fail", "keep", "replace"])),
  unfit: optional(Schema.Literals(["reject", "replace"])),
  structure: optional(Schema.Literals(["keys", "indexes", "full"])),
  ...optionFields("destination"),
}).check(Schema.makeFilter(checkDestination));

const AuditSchema = Schema.Struct({
  every: optional(durationUpTo("366d", "Write a time such as 24h, or leave `audit` out to have none.")),
  repair: optional(Flag),
});

export const PipelineSchema: Schema.Codec<PipelineDefinition, unknown> = Schema.Struct({
  id: PipelineId,
  source: SourceSchema,
  destination: DestinationSchema,
  mappings: optional(list(MappingSchema, MOST_TABLES)),
  rules: optional(list(RuleSchema, 1000)),
  settings: optional(Schema.Struct(SYNC_FIELDS)),
  audit: optional(AuditSchema),
  reverses: optional(Schema.Struct({ id: PipelineId, instance: Instance })),
});

/** Asks what a source has. `id` names the pipeline whose password a `***` in the URL stands for. */
export const ListingRequest = Schema.Struct({
  id: optional(PipelineId),
  source: Schema.Struct({ url: serverUrl(schemesOf("source")), tables: optional(TableList) }),
});

/** What a file may say of a pipeline beside its definition. */
export const FileFields = Schema.Struct({ state: optional(Schema.Literals(["running", "stopped"])) });
