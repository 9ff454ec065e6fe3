import type { ErrorCode } from "../../domain/error-catalogue.ts";
import { type CopyState, isAwaitingCopy } from "../tables/copy-state.ts";

// When capture cuts, copies again or waits. These functions read no clock and change nothing.

/** The pause after a cut that could not be taken, or could not read a table. */
export const CUT_RETRY_MS = 250;
/** A copy that must wait longer than this for `source.copyRate` does so without a cut. */
export const THROTTLED_CUT_MS = 250;
/** Keys to read again wait this long, so that steady traffic does not ask for one cut after another. */
const REREAD_DELAY_MS = 500;
/** A table that a cut has left out may stay locked, and the cuts for it must not follow each other without a break. */
const POSTPONED_DELAY_MS = 2000;
/** A table may stay locked or forbidden for days, and each cut costs the source a snapshot and a read of its catalog. */
const LONGEST_STALL_PAUSE_MS = 15_000;

export interface CutFacts {
  /** The pause after the last cut has not ended. */
  readonly paused: boolean;
  /** The catalog has changed. */
  readonly requested: boolean;
  /** The last cut left out some tables. */
  readonly postponed: boolean;
  /** A task waits for a cut after which no table needs another. */
  readonly taskWaits: boolean;
  /** If no table that needs a cut could be read at the last one: for how long cuts had failed to read them by then. */
  readonly stalledForMs: number | null;
  /** What the tables need of a cut: a copy or a new mapping, only some rows read again, or nothing. */
  readonly tablesNeed: "copy" | "rereads" | null;
  /** `source.copyRate` lets no copy read for now. */
  readonly throttled: boolean;
  /** Someone is waiting for the pipeline to catch up. */
  readonly awaited: boolean;
  readonly sinceLastCutMs: number;
}

export function cutIsDue(facts: CutFacts): boolean {
  const { paused, requested, taskWaits, stalledForMs, tablesNeed, throttled, awaited, sinceLastCutMs } = facts;
  if (paused) return false;
  if (requested && !(facts.postponed && sinceLastCutMs < POSTPONED_DELAY_MS)) return true;
  if (stalledForMs !== null && sinceLastCutMs < Math.min(stalledForMs / 2, LONGEST_STALL_PAUSE_MS)) return false;
  if (throttled && tablesNeed === "copy") return false;
  if (taskWaits || tablesNeed === "copy") return true;
  return tablesNeed === "rereads" && (awaited || sinceLastCutMs > REREAD_DELAY_MS);
}

const NO_ROOM_FOR_CUT = new Set<ErrorCode>(["source.connection-limit", "source.no-free-slot"]);
const GIVE_UP_AFTER_MS = 60_000;
const LONGEST_PAUSE_MS = 2000;

/**
 * Pipelines share a source's spare slots and connections. A cut that finds none waits its turn, while the stream goes
 * on. Gives the pause before the next try, or null if the error must end the run. `jitter` is from 0 to 1.
 */
export function pauseAfterFailedCut(code: ErrorCode, failingForMs: number, jitter: number): number | null {
  if (!NO_ROOM_FOR_CUT.has(code) || failingForMs > GIVE_UP_AFTER_MS) return null;
  return Math.min(CUT_RETRY_MS + failingForMs / 4, LONGEST_PAUSE_MS) * (1 + jitter);
}

const SLICE_MS = 2000;
const SLICE_PER_CUT_TIME = 5;
const LONGEST_SLICE_MS = 10_000;

/**
 * How long a cut may hold the stream back for its copies. Each cut reads the whole catalog, which is slow with thousands
 * of tables. The slice then grows, so that taking the cut stays a small part of the work.
 */
export function sliceMs(takingCutMs: number): number {
  return Math.min(Math.max(SLICE_MS, SLICE_PER_CUT_TIME * takingCutMs), LONGEST_SLICE_MS);
}

const IDLE_OFFSET_MS = 15_000;
const BUSY_SERVER_OFFSET_MS = 2000;
const BUSY_SERVER_BYTES = 256n * 1024n;

/**
 * Whether to send a frame that has only a new offset. The source may drop only the log that the checkpoint has passed,
 * so the checkpoint must move on even while all changes are to other tables. `urgent`: the source is waiting for that.
 */
export function emptyFrameIsDue(logMovedBytes: bigint, sinceLastFrameMs: number, urgent: boolean): boolean {
  if (logMovedBytes <= 0n) return false;
  return urgent || sinceLastFrameMs > (logMovedBytes > BUSY_SERVER_BYTES ? BUSY_SERVER_OFFSET_MS : IDLE_OFFSET_MS);
}

/** Past this many keys, copying the table again is simpler than remembering them. */
const MAX_REREADS = 50_000;

export interface RereadFacts {
  readonly copy: CopyState;
  readonly hasKey: boolean;
  readonly listedKeys: number;
}

/** How to get a row that its change did not fully describe. */
export function howToReread({ copy, hasKey, listedKeys }: RereadFacts): "covered" | "list-key" | "recopy" {
  if (isAwaitingCopy(copy)) return "covered";
  return hasKey && listedKeys < MAX_REREADS ? "list-key" : "recopy";
}
