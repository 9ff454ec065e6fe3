import { FlowError } from "../../domain/errors.ts";
import type { FlowStore } from "../../domain/pipeline-flow.ts";
import type { ChangeListing, ChangePage } from "../../domain/replay.ts";
import type { FrameIndex } from "./frame-index.ts";
import { History } from "./history.ts";
import { readNewest, readOldest } from "./pages.ts";

/** A trim may take the oldest frames away just as they are read. */
const MAX_TRIES = 4;

export async function listChanges(
  index: FrameIndex,
  store: FlowStore,
  range: ChangeListing,
  limit: number,
  signal?: AbortSignal,
): Promise<ChangePage> {
  const readPage = range.order === "newest" ? readNewest : readOldest;
  for (let tries = 1; ; tries++) {
    try {
      const history = await History.load(index, await store.loadOffset());
      const oldest = await history.oldest();
      return {
        oldest: oldest?.position ?? null,
        newest: history.reach.position || null,
        ...(await readPage(history, range, limit, signal)),
        gap: !history.covers(range, oldest),
      };
    } catch (error) {
      if (!wasDropped(error) || tries >= MAX_TRIES) throw error;
    }
  }
}

export function wasDropped(error: unknown): boolean {
  return error instanceof FlowError && error.code === "queue.lost";
}
