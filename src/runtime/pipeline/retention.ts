import { type Finding, finding, type Problem } from "../../domain/errors.ts";
import { formatSize, parseSize } from "../../lib/units.ts";
import { lookForLateWrites } from "./after-cutover.ts";
import type { Pipeline } from "./pipeline.ts";

const DEFAULT_LIMIT = "10GB";
const WATCHED_MS = 3000;

/** When each pipeline's last measurement ended. It is Infinity while one is under way. */
const measuredAt = new WeakMap<Pipeline, number>();

/** Measures the retained log in the background, unless that was done within `maxAgeMs`, and enforces `maxRetained`. */
export function measureRetention(pipeline: Pipeline, maxAgeMs: number): void {
  const fresh = performance.now() - (measuredAt.get(pipeline) ?? -Infinity) < maxAgeMs;
  if (!pipeline.lifecycle.everStarted || fresh || pipeline.removing) return;
  measuredAt.set(pipeline, Infinity);
  measure(pipeline)
    .then(() => (pipeline.lifecycle.owned && !pipeline.run?.progress() ? pipeline.flow.unblockWrites?.() : undefined))
    // The run reports a source that does not answer. Here the last measurement is simply kept.
    .catch(() => {})
    .finally(() => measuredAt.set(pipeline, performance.now()));
}

/** Looks at the retained log more often, for a pipeline whose status someone is reading. */
export function watchRetention(pipeline: Pipeline): void {
  measureRetention(pipeline, WATCHED_MS);
  lookForLateWrites(pipeline, WATCHED_MS);
}

export function retentionWarning(pipeline: Pipeline): Finding | null {
  const { retainedBytes } = pipeline.statusCache;
  if (retainedBytes <= limitOf(pipeline)) return null;
  return finding(
    "warning",
    "source.max-retained",
    null,
    `the source holds ${formatSize(retainedBytes)} of log for this pipeline, more than maxRetained (${formatSize(limitOf(pipeline))}).`,
    "Get the pipeline running so that it catches up, or delete it, before the source's disk fills.",
  );
}

async function measure(pipeline: Pipeline): Promise<void> {
  const { lifecycle, statusCache, node } = pipeline;
  const warnedBefore = retentionWarning(pipeline) !== null;
  const bytes = await pipeline.flow.retainedBytes();
  statusCache.retainedBytes = bytes;
  const warning = retentionWarning(pipeline);
  if (warning === null || !lifecycle.owned) return;
  if (!warnedBefore) node.log.warn(warning.message, { pipeline: pipeline.id, code: warning.code, fix: warning.fix });
  if (lifecycle.definition.source.onMaxRetained !== "release") return;
  const error: Problem = {
    code: "source.log-released",
    message: `the source held ${formatSize(bytes)} of log for this pipeline, more than maxRetained (${formatSize(limitOf(pipeline))}), so its slot was released.`,
    fix: "Ask for a resync, which copies every table again, then start the pipeline.",
  };
  await lifecycle.record({ type: "RETENTION_EXCEEDED", error }, () => lifecycle.owned);
}

function limitOf({ lifecycle }: Pipeline): number {
  return parseSize(lifecycle.definition.source.maxRetained ?? DEFAULT_LIMIT) ?? Infinity;
}
