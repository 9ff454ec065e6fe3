import type { Finding } from "../../../domain/errors.ts";
import type { PipelineDefinition } from "../../../domain/pipeline.ts";
import type { PlanReply } from "../../../protocol/pipelines.ts";
import type { FieldIssue } from "../../../protocol/problem.ts";
import { sendsRecords } from "./jobs.ts";

/** One thing that a start does to the destination's rows. */
export interface RowEffect {
  readonly what: string;
  readonly tables: readonly string[];
  /** Rows are removed or overwritten. */
  readonly loses: boolean;
}

const REMOVED = "The rows that are there now are removed";

const FIELD_OF_CODE: Partial<Record<Finding["code"], string>> = {
  "destination.table-not-empty": "destination.existing",
  "pipeline.structure-unsupported": "destination.structure",
  "pipeline.merge-edited": "destination.merge",
};

export function rowEffects({ tables }: PlanReply, definition: PipelineDefinition): RowEffect[] {
  const keepsTables = !sendsRecords(definition);
  // Topics do not say beforehand which tables they hold.
  const replacesUnknown = definition.source.topics && definition.destination.existing === "replace";
  const effect = (what: string, loses: boolean, test: (table: PlanReply["tables"][number]) => boolean): RowEffect => ({
    what,
    loses,
    tables: tables.filter(test).map(({ table, target }) => (keepsTables ? target : table)),
  });
  return [
    replacesUnknown
      ? { what: REMOVED, loses: true, tables: ["each table that the topics bring for the first time"] }
      : effect(REMOVED, true, ({ existing }) => existing === "replace"),
    effect(
      "Rows there are kept, but overwritten where the source has the same key",
      true,
      ({ existing }) => existing === "keep",
    ),
    effect(
      keepsTables ? "Copied again, which overwrites the rows there" : "Sent again, row by row",
      keepsTables,
      ({ action }) => action === "copied-again",
    ),
    effect(
      keepsTables ? "Left out: the rows stay there, and are no longer updated" : "Left out",
      false,
      ({ action }) => action === "left-out",
    ),
    effect("Captured for the first time", false, ({ action }) => action === "new"),
  ].filter((each) => each.tables.length > 0);
}

/** The errors of a check that one field can mend. An error about a whole end belongs to its URL. */
export function issuesOf(findings: readonly Finding[]): FieldIssue[] {
  return findings.flatMap(({ level, code, table, message, fix }) => {
    const end = table === null ? /^(source|destination)\./.exec(code)?.[1] : undefined;
    const field = FIELD_OF_CODE[code] ?? (end && `${end}.url`);
    return level === "error" && field ? { field, message, fix } : [];
  });
}

/** The issues of a field, and of all that is in it. */
export function issuesAt(issues: readonly FieldIssue[], name: string): FieldIssue[] {
  return issues.filter(({ field }) => field === name || field.startsWith(`${name}.`) || field.startsWith(`${name}[`));
}
