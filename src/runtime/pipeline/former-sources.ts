import { connectorFor } from "../../connectors/registry.ts";
import type { Finding } from "../../domain/errors.ts";
import type { PipelineDefinition, SourceDefinition } from "../../domain/pipeline.ts";
import { locationOf } from "../../lib/url.ts";
import type { Pipeline } from "./pipeline.ts";

/** When each pipeline's last look ended. It is Infinity during a look. */
const lookedAt = new WeakMap<Pipeline, number>();

/** An edit drops no slot, since it may be a mistake that the next one undoes. So the replaced source is remembered. */
export function formerSourcesAfter({ lifecycle }: Pipeline, { source }: PipelineDefinition): SourceDefinition[] {
  const keyOf = ({ url, slot, publication }: SourceDefinition) => JSON.stringify([locationOf(url), slot, publication]);
  const replaced = lifecycle.definition.source;
  const mayHoldSlot = lifecycle.everStarted && connectorFor(replaced.url)?.source?.hasSlot;
  const all = [...lifecycle.formerSources, ...(mayHoldSlot ? [replaced] : [])];
  const sources = new Map(all.map((each) => [keyOf(each), each]));
  sources.delete(keyOf(source));
  return [...sources.values()];
}

/** Brings the status's warnings of what is left at former sources up to date, and logs the new ones. */
export async function lookAtFormerSources(pipeline: Pipeline): Promise<void> {
  const { statusCache, node } = pipeline;
  const found = await pipeline.flow.leftBehind();
  for (const { message, code, fix } of found)
    if (!statusCache.warnings.some((known) => known.message === message))
      node.log.warn(message, { pipeline: pipeline.id, code, fix });
  statusCache.warnings = [...statusCache.warnings.filter((warning) => !isLeftBehind(warning)), ...found];
}

/** Looks in the background, so that the warning outlasts a restart, and goes once the slot is dropped. */
export function watchFormerSources(pipeline: Pipeline, maxAgeMs: number): void {
  const { lifecycle, statusCache } = pipeline;
  const wanted = (lifecycle.owned && lifecycle.formerSources.length > 0) || statusCache.warnings.some(isLeftBehind);
  if (!wanted || pipeline.removing || performance.now() - (lookedAt.get(pipeline) ?? -Infinity) < maxAgeMs) return;
  lookedAt.set(pipeline, Infinity);
  lookAtFormerSources(pipeline)
    .catch(() => {})
    .finally(() => lookedAt.set(pipeline, performance.now()));
}

function isLeftBehind({ code }: Finding): boolean {
  return code === "pipeline.left-behind";
}
