import type { KeptChange } from "../domain/replay.ts";
import type { ChangesReply } from "../protocol/changes.ts";
import type { ChangesQuery } from "../protocol/requests.ts";
import type { Connection } from "./connection.ts";
import { Failure } from "./failure.ts";
import { pause, Retries, type RetryOptions } from "./retry.ts";

const PAGE_SIZE = 5000;
const POLL_MS = 250;
/** A follower soon leaves a silent connection. It waits longer each time, since the page may just be slow to find. */
const FIRST_SILENCE_MS = 10_000;
const LONGEST_SILENCE_MS = 300_000;

export interface ChangesOptions extends Omit<typeof ChangesQuery.Type, "after" | "limit" | "order">, RetryOptions {
  /** The position of the last change that was handled. Without it or `since`, the oldest kept change comes first. */
  readonly after?: string | null | undefined;
  /** Ends after this many changes. */
  readonly limit?: number | undefined;
  /** The `instance` of the page that `after` came from. A new pipeline with the same id is then refused. */
  readonly instance?: string | undefined;
  /** Waits for new changes, and outlasts outages. */
  readonly follow?: boolean | undefined;
  /** With this, changes that are no longer kept are passed over. It hears of the error that would have been thrown. */
  readonly onGap?: ((error: Failure, page: ChangesReply) => void) | undefined;
}

/** Asks for a page only when the last one has been taken, so a slow consumer holds one page at most. */
export async function* changePages(
  connection: Connection,
  id: string,
  { follow, limit = Infinity, signal, onRetry, onGap, instance, ...range }: ChangesOptions = {},
): AsyncGenerator<ChangesReply, void, undefined> {
  const retries = new Retries({ signal, onRetry });
  let after = range.after || null;
  let first: ChangesReply | undefined;
  for (let remaining = limit; remaining > 0;) {
    let page: ChangesReply;
    try {
      ({ body: page } = await connection.json<ChangesReply>("GET /api/pipelines/{id}/changes", {
        path: { id },
        query: { ...range, after, limit: Math.min(PAGE_SIZE, remaining) },
        signal,
        silenceMs: follow ? Math.min(LONGEST_SILENCE_MS, FIRST_SILENCE_MS * 2 ** retries.failures) : undefined,
      }));
      if (!Array.isArray(page.items)) throw connection.notSyncFlow(200);
    } catch (error) {
      if (!follow) throw error;
      await retries.failed(error);
      continue;
    }
    retries.succeeded();
    instance ??= page.instance;
    if (page.instance !== instance) throw replaced(id);
    // A range without a start begins at the oldest kept change, so what was gone before its first page is no gap.
    if (page.gap && (after !== null || (first ? !first.gap : Boolean(range.since)))) {
      if (!onGap) throw notKept(id, page);
      onGap(notKept(id, page), page);
    }
    first ??= { ...page, items: [] };
    const { more, next, newest } = page;
    remaining -= page.items.length;
    after = next ?? after;
    yield page;

    // Without the first page's bound, a reader that is slower than the source would never end.
    if (!follow && (!more || (after ?? "") >= (first.newest ?? ""))) return;
    if (more || remaining <= 0) continue;
    if (range.through && (after ?? "") >= range.through) return;
    // A page that is not full ends before the newest change only if a change past the range has come.
    if ((range.until ?? range.before ?? range.through) && (after ?? "") < (newest ?? "")) return;
    await pause(POLL_MS, signal);
  }
}

export async function* changes(
  connection: Connection,
  id: string,
  options?: ChangesOptions,
): AsyncGenerator<KeptChange, void, undefined> {
  for await (const { items } of changePages(connection, id, options))
    for (const change of items) {
      options?.signal?.throwIfAborted();
      yield change;
    }
}

function notKept(id: string, { oldest }: ChangesReply): Failure {
  return new Failure({
    code: "pipeline.range-not-kept",
    message: `${id} no longer keeps some of the changes that come next. The oldest kept change has the position ${oldest ?? "(none)"}.`,
    fix: "Resync the pipeline and read on from its newest position. To keep more, raise replay.max-age and replay.max-bytes.",
  });
}

function replaced(id: string): Failure {
  return new Failure({
    code: "pipeline.not-found",
    message: `the pipeline ${id} was deleted, and another was created with its id.`,
    fix: "Read the new one from its start: the old one's positions mean nothing in it.",
  });
}
