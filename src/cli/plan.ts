import { describeChange } from "../client/summaries.ts";
import type { FilePipeline } from "../config/definition/file.ts";
import type { Finding } from "../domain/errors.ts";
import type { PipelineDefinition } from "../domain/pipeline.ts";
import { counted } from "../lib/counts.ts";
import type { PlanReply } from "../protocol/pipelines.ts";
import { findingLines } from "./terminal/print.ts";

/** Reads a pipeline file, with this process's variables and passwords. */
export async function readPipelines(
  file: string,
): Promise<{ definition: PipelineDefinition; state: FilePipeline["state"] }[]> {
  const { readPipelineFile } = await import("../config/definition/file.ts");
  const { withOwnPasswords } = await import("../connectors/registry.ts");
  return Promise.all(
    readPipelineFile(file, process.env).map(async ({ state, ...definition }) => ({
      definition: await withOwnPasswords(definition),
      state,
    })),
  );
}

/** What the edit stops hiding comes last and in capitals, where a long plan cannot bury it. */
export function planLines(id: string, { changes, copiedAgain, tables, findings, etag }: PlanReply): string[] {
  const added = tables.filter(({ action }) => action === "new").map(({ table }) => table);
  const replaced = tables.filter(({ existing }) => existing === "replace").map(({ target }) => target);
  const reveals = ({ code }: Finding): boolean => code === "pipeline.stops-hiding";
  const lines = [
    ...changes.map(describeChange),
    ...(added.length > 0
      ? [etag === null ? `Captures ${counted(added.length, "table")}.` : `New: ${added.join(", ")}`]
      : []),
    ...(copiedAgain.length > 0 ? [`Copied again: ${copiedAgain.join(", ")}`] : []),
    ...(replaced.length > 0 ? [`Removes the rows that are now in: ${replaced.join(", ")}`] : []),
    ...findings.filter((finding) => !reveals(finding)).flatMap(findingLines),
    ...findings.filter(reveals).map(({ message }) => `STOPS HIDING: ${message}`),
  ];
  return lines.length === 0 ? [] : [`${id}:`, ...lines.map((line) => `  ${line}`)];
}
