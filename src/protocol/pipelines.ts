import * as Schema from "effect/Schema";
import { DefinitionChange, PlannedCopy, PlannedTable } from "../domain/edit-plan.ts";
import type { DestinationDefinition, PipelineDefinition, SourceDefinition } from "../domain/pipeline.ts";
import { FindingSchema } from "../domain/problem-schemas.ts";
import { described } from "../domain/report-fields.ts";
import { TableProgress } from "../domain/task.ts";
import { itemsOf } from "./items.ts";
import { StatusName } from "./status.ts";

/** A definition as users write it, without the fields that SyncFlow fills in. */
export interface PipelineInput extends Omit<PipelineDefinition, "source" | "destination"> {
  readonly source: Omit<SourceDefinition, "mapped">;
  readonly destination: Omit<DestinationDefinition, "reverses">;
}

/**
 * The definition with its secrets redacted, and its status. It can be sent back with PUT, which ignores `status`.
 * The definition's schema depends on the connectors, so the OpenAPI document adds its fields to this one.
 */
export const PipelineReply = Schema.Struct({ status: StatusName }).annotate({ identifier: "Pipeline" });
export type PipelineReply = PipelineDefinition & typeof PipelineReply.Type;

export const CheckReply = Schema.Struct({ ok: Schema.Boolean, findings: Schema.Array(FindingSchema) });
export type CheckReply = typeof CheckReply.Type;

export const PlanReply = Schema.Struct({
  ...CheckReply.fields,
  changes: described(
    Schema.Array(DefinitionChange),
    "How it differs from the stored definition. Empty for a new pipeline.",
  ),
  copiedAgain: Schema.Array(Schema.String),
  tables: Schema.Array(PlannedTable),
  etag: described(Schema.NullOr(Schema.String), "The stored definition's ETag, for If-Match. Null for a new pipeline."),
});
export type PlanReply = typeof PlanReply.Type;

export const DiffReply = Schema.Struct({
  changed: described(Schema.Boolean, "A PUT of the same body would change the definition or one of its secrets."),
});
export type DiffReply = typeof DiffReply.Type;

export const TablesReply = itemsOf(
  Schema.Struct({ ...TableProgress.fields, deadLetters: described(Schema.Int, "Its pending dead letters.") }),
);
export type TablesReply = typeof TablesReply.Type;

export const ResyncPlanReply = itemsOf(PlannedCopy);
export type ResyncPlanReply = typeof ResyncPlanReply.Type;

export const ResyncReply = Schema.Struct({
  id: Schema.Int,
  tables: Schema.NullOr(Schema.Array(Schema.String)),
  warnings: described(Schema.Array(FindingSchema), "One for each name or pattern that matches no known table."),
});
export type ResyncReply = typeof ResyncReply.Type;
