import { isDeepStrictEqual } from "node:util";
import type { Destination } from "../../domain/destination.ts";
import type { ChangePage, ChangeRange } from "../../domain/replay.ts";
import type { StateStore } from "../../domain/state-store.ts";
import { withScope } from "../../lib/signals.ts";

/** How far the last replay into a database came. It is stored there, as JSON in the offset of a checkpoint. */
export interface Bookmark {
  /** The last change that was committed. */
  readonly position: string;
  readonly tables: ChangeRange["tables"];
}

export async function readBookmark(destination: Destination, signal: AbortSignal): Promise<Bookmark | null> {
  const stored = await withState(destination, (state) => state.load(), signal);
  return stored ? (JSON.parse(stored.checkpoint.offset) as Bookmark) : null;
}

export async function saveBookmark(destination: Destination, bookmark: Bookmark, signal: AbortSignal): Promise<void> {
  const offset = JSON.stringify(bookmark);
  const checkpoint = { version: 1, frame: 0, generation: 0, offset, eventCount: 0, resync: 0 } as const;
  await withState(
    destination,
    async (state) => {
      await state.begin();
      await state.commit({ checkpoint, range: null, states: new Map(), eventCounts: new Map() });
    },
    signal,
  );
}

/** Whether the range begins with the very next change. After a gap or an overlap, the rows would be of no moment. */
export async function continues(
  bookmark: Bookmark,
  { after, since, tables }: ChangeRange,
  firstChange: (range: ChangeRange) => Promise<ChangePage>,
): Promise<boolean> {
  if (bookmark.tables && !isDeepStrictEqual(bookmark.tables, tables)) return false;
  const next = await firstChange({ after: bookmark.position, tables });
  const first = await firstChange({ after, since, tables });
  return !next.gap && next.items[0]?.position === first.items[0]?.position;
}

/** Null for a destination that keeps no state. The clock gives an epoch above that of any earlier replay. */
async function withState<Result>(
  destination: Destination,
  work: (state: StateStore) => Promise<Result>,
  abandoned: AbortSignal,
): Promise<Result | null> {
  if (destination.capabilities.takes !== "sets") return null;
  return withScope(async (signal) => {
    const session = await destination.connect(Date.now(), signal);
    return session.takes === "sets" ? work(session.state) : null;
  }, abandoned);
}
