import { formatTableName } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import type { SuspensionCause } from "./suspension.ts";
import type { FaultPlace } from "./table-fault.ts";

const FIRST_PAUSE_MS = 2000;
const LONGEST_CHECK_PAUSE_MS = 15_000;
const LONGEST_COPY_PAUSE_MS = 900_000;
/** A try may cost this share of the time, however long it takes to fail. */
const TRYING_SHARE = 0.2;
/** A table that has worked for this long starts afresh. */
const FORGOTTEN_AFTER_MS = 3_600_000;

interface Faults {
  readonly place: FaultPlace;
  /** Set from the fault until the table is resumed. Every run meanwhile suspends it, in case that was not stored yet. */
  cause: SuspensionCause | null;
  count: number;
  failedAt: number;
  /** Set while a new copy is being tried. */
  resumedAt: number | null;
  checks: number;
  dueAt: number;
}

/** Which tables have ended runs, and when each may be tried again. It outlives a run, and reads no clock. */
export class FaultHistory {
  readonly #tables: Faults[] = [];

  /** The table has ended a run. Each try that gets this far costs a reconnect, so they become rare. */
  failed(place: FaultPlace, cause: SuspensionCause, now: number): void {
    const faults = this.#ensure(place);
    const tookMs = now - (faults.resumedAt ?? now);
    faults.count = this.hasFailedLately(place, now) ? faults.count + 1 : 1;
    const dueAt = now + pause(faults.count, LONGEST_COPY_PAUSE_MS, tookMs);
    Object.assign(faults, { cause, failedAt: now, resumedAt: null, checks: 0, dueAt });
  }

  /** A check, which took `tookMs`, has found that the table cannot be resumed yet. */
  checkFailed(place: FaultPlace, tookMs: number, now: number): void {
    const faults = this.#ensure(place);
    faults.dueAt = now + pause(++faults.checks, LONGEST_CHECK_PAUSE_MS, tookMs);
  }

  resumed(place: FaultPlace, now: number): void {
    Object.assign(this.#ensure(place), { cause: null, resumedAt: now });
  }

  /** Notes the end of each new copy that was being tried. */
  noteCopied(isStreaming: (id: string) => boolean): void {
    for (const faults of this.#tables) if (isStreaming(faults.place.id)) faults.resumedAt = null;
  }

  makeDue(place: FaultPlace): void {
    this.#ensure(place).dueAt = 0;
  }

  causeOf(shape: Shape): SuspensionCause | null {
    return this.pendingCause({ id: shape.id, table: formatTableName(shape) });
  }

  pendingCause(place: FaultPlace): SuspensionCause | null {
    return this.#find(place)?.cause ?? null;
  }

  hasFailedLately(place: FaultPlace, now: number): boolean {
    const faults = this.#find(place);
    return !!faults?.count && (faults.resumedAt !== null || now - faults.failedAt < FORGOTTEN_AFTER_MS);
  }

  hasFailedSince(place: FaultPlace, time: number): boolean {
    return (this.#find(place)?.failedAt ?? -Infinity) >= time;
  }

  /** A new copy was tried and has failed, so the checks cannot see this table's cause. */
  hasFailedAgain(place: FaultPlace): boolean {
    return (this.#find(place)?.count ?? 0) > 1;
  }

  isDue(place: FaultPlace, now: number): boolean {
    return now >= (this.#find(place)?.dueAt ?? 0);
  }

  // The failed run may have renamed the table, or given a new table an id that the next run does not.
  #find({ id, table }: FaultPlace): Faults | undefined {
    return this.#tables.find(({ place }) => place.id === id) ?? this.#tables.find(({ place }) => place.table === table);
  }

  #ensure(place: FaultPlace): Faults {
    const fresh = { place, cause: null, count: 0, failedAt: -Infinity, resumedAt: null, checks: 0, dueAt: 0 };
    return Object.assign(this.#find(place) ?? this.#tables[this.#tables.push(fresh) - 1]!, { place });
  }
}

function pause(tries: number, longestMs: number, tookMs: number): number {
  return Math.max(Math.min(FIRST_PAUSE_MS * 2 ** (tries - 1), longestMs), tookMs / TRYING_SHARE);
}
