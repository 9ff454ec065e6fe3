import type { HistoryItem } from "../../protocol/history.ts";
import type { Pipeline } from "./pipeline.ts";

const PAGE = 500;

export async function history({ node, lifecycle }: Pipeline, after: number, limit: number): Promise<HistoryItem[]> {
  const entries = await node.events.read(lifecycle.summary, after, limit);
  return entries.map(({ sequence, event, state, node: storedBy }) => ({
    sequence,
    type: event.type,
    at: new Date(event.at).toISOString(),
    state,
    node: storedBy,
    ...("error" in event && { error: event.error }),
    ...("changes" in event && { changes: event.changes }),
  }));
}

/** Yields every item after `after`, or the latest one and all that follow, until `signal` is aborted. */
export async function* follow(
  pipeline: Pipeline,
  after: number | undefined,
  signal: AbortSignal,
): AsyncGenerator<HistoryItem> {
  const { lifecycle } = pipeline;
  // A position beyond the end belongs to a deleted pipeline that had the same id.
  let seen =
    after !== undefined && after <= lifecycle.summary.sequence ? after : Math.max(0, lifecycle.summary.sequence - 1);
  while ((await pipeline.until(() => lifecycle.summary.sequence > seen, signal, { poll: false })) && !signal.aborted) {
    const items = await history(pipeline, seen, PAGE);
    if (items.length === 0) return;
    yield* items;
    seen += items.length;
  }
}
