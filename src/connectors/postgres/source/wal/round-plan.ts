// How much WAL each round of a backlog covers. These functions ask no server and change nothing.

export const MB = 1024 * 1024;
/** For a smaller backlog, copying the slot costs more than it saves. */
const MIN_BACKLOG_BYTES = 8 * MB;
/** Rounds start small and grow, so that the destination gets work soon, and has work while the next is decoded. */
const FIRST_ROUND_BYTES = 6 * MB;
const GROWTH = 4;
/** The server holds a round's changes in memory or a temporary file until they are read. */
const ROUND_BYTES = 128 * MB;
export const MAX_ROUND_BYTES = 512 * MB;
/** A transaction is decoded again from its start by each round that it spans, so one round should reach its commit. */
const LONG_ROUND_BYTES = 1024 * MB;
const LARGE_TRANSACTION_BYTES = 16 * MB;
/** A round takes the rest of the backlog along if that makes it no more than so many times as large. */
const STRETCH = 1.5;

export interface RoundPlan {
  readonly bytes: number;
  /** It is meant to reach the commit of a large transaction. */
  readonly long: boolean;
}

/** What the stream saw in a round. */
export interface RoundEnd {
  readonly committed: boolean;
  /** The bytes that were streamed of each transaction that is still open, by its id. */
  readonly open: ReadonlyMap<number, number>;
}

/** `inside`: it ended in a large transaction. `outlasted`: that one was open through all of the round. */
export type Outcome = "plain" | "inside" | "outlasted";

/** `before` is the end of the round before. Where the server does not stream, only a lack of commits tells. */
export function outcomeOf({ committed, open }: RoundEnd, before: RoundEnd | null, streams: boolean): Outcome {
  if (!committed && (!streams || open.size > 0)) return "outlasted";
  if ([...open.keys()].some((xid) => before?.open.has(xid))) return "outlasted";
  return [...open.values()].some((bytes) => bytes >= LARGE_TRANSACTION_BYTES) ? "inside" : "plain";
}

export interface RoundFacts {
  readonly previous: (RoundPlan & { readonly outcome: Outcome }) | null;
  /** The WAL that is left to read. */
  readonly remaining: number;
  /** Each round first reads this much WAL again, from the slot's restart point. */
  readonly reread: number;
  readonly streams: boolean;
}

/** Null if the WAL sender should take over. */
export function planRound({ previous, remaining, reread, streams }: RoundFacts): RoundPlan | null {
  if (remaining < MIN_BACKLOG_BYTES || reread > 4 * Math.min(remaining, MAX_ROUND_BYTES)) return null;
  if (previous?.long && previous.outcome === "outlasted") return null;
  const long = previous !== null && previous.outcome !== "plain";
  const grown = previous ? Math.min(GROWTH * previous.bytes, ROUND_BYTES) : FIRST_ROUND_BYTES;
  const least = !long ? grown : streams ? LONG_ROUND_BYTES : ROUND_BYTES;
  const wanted = Math.max(least, Math.min(2 * reread, MAX_ROUND_BYTES));
  const takesRest = remaining <= Math.max(STRETCH * wanted, wanted + MIN_BACKLOG_BYTES);
  return { bytes: takesRest ? remaining : wanted, long };
}

/**
 * The memory past which a round streams a transaction. It is low, so that even a small round shows a large transaction.
 * But the server cannot stream the WAL that it reads again, and spills what does not fit of that.
 */
export function streamingThreshold(reread: number): number {
  return 4 * MB + 4 * reread;
}
