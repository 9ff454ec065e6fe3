import type { BreakerPolicy } from "./events.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;

/** The wait after a run's `failures`-th outage in a row. */
export function reconnectDelay(failures: number): number {
  return doubled(100, failures - 1, 2 * MINUTE);
}

/** Between tries that keep meeting the same outage. They store nothing, so they can stay frequent. */
export function quietRetryDelay(tries: number): number {
  return doubled(200, tries, 5 * SECOND);
}

/**
 * The wait after the breaker's `openings`-th opening in a row. A destination that fails its probes is watched in the
 * meantime, so that wait may grow long. One that passes them and then fails its writes can only be tried again.
 */
export function probeDelay(openings: number, { resetTimeoutMs }: BreakerPolicy, watched: boolean): number {
  return doubled(resetTimeoutMs, openings - 1, Math.max(resetTimeoutMs, watched ? 60 * MINUTE : 2 * MINUTE));
}

export function watchInterval({ resetTimeoutMs }: BreakerPolicy): number {
  return Math.max(resetTimeoutMs, 15 * SECOND);
}

/** How long the queue must have room before `throttled` is left, given when it filled up before. */
export function unthrottleDelay(throttledAt: readonly number[], now: number): number {
  const recent = throttledAt.filter((at) => now - at < 10 * MINUTE).length;
  return recent <= 2 ? 0 : doubled(2 * SECOND, recent - 3, 20 * SECOND);
}

function doubled(first: number, times: number, most: number): number {
  return Math.min(most, first * 2 ** Math.min(times, 32));
}
