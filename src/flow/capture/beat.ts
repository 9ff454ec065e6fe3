/**
 * A frame costs a message through the broker and a commit at the destination, whatever it holds. So under load, frames
 * go out at this interval. It is the most that a change waits for others to join it.
 */
export const BEAT_MS = 18;

export interface BeatFacts {
  readonly sinceLastFrameMs: number;
  /** Someone is waiting for the frame, or it has more to tell than changes. */
  readonly pressing: boolean;
}

/** How long a frame that is not full stays open. After a quiet moment it is 0, so a lone change goes out at once. */
export function untilNextBeatMs({ sinceLastFrameMs, pressing }: BeatFacts): number {
  const rest = BEAT_MS - sinceLastFrameMs;
  // Timers count whole milliseconds, and may fire a fraction of one early.
  return pressing || rest < 1 ? 0 : Math.floor(rest);
}
