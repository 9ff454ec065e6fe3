import type { StoredCopy } from "../../domain/checkpoint.ts";

/** Where a table is in its copy. `round` is when the copy was asked for, and tells its records from another copy's. */
export type CopyState =
  /** The destination has every row, and the stream keeps them current. */
  | { readonly name: "streaming" }
  /** Nothing was sent yet. The table's changes are skipped, since the copy will show their effect. */
  | { readonly name: "awaitingFirstCopy"; readonly overlaps: boolean; readonly round: number }
  /** The destination has rows, which may be stale. They are kept current until the copy replaces them. */
  | { readonly name: "awaitingRecopy"; readonly holdsAllRows: boolean; readonly round: number }
  | {
      readonly name: "copying";
      readonly cursor: string;
      readonly isRecopy: boolean;
      /** The copy may meet rows that the destination has already, so they are written as upserts. */
      readonly overlaps: boolean;
      /** It directly follows another copy, so the destination lacks no row meanwhile. */
      readonly holdsAllRows: boolean;
      /** Rows that it has passed may have changed without a trace in the log, so another copy follows it. */
      readonly thenRecopy: boolean;
      /** It may also have passed over rows, so its end does not tell which rows are gone. */
      readonly missesRows?: true;
      /** The time of the cut at which it began. Absent if it brings only a part of the table, such as a new partition. */
      readonly begunAt?: number;
      /** It has sent no row so far. */
      readonly awaitsFirstRow?: true;
      readonly round: number;
    };

type Copying = Extract<CopyState, { name: "copying" }>;

interface CopyProgress {
  readonly begunAt?: number | undefined;
  readonly awaitsFirstRow?: boolean;
}

export type CopyEvent =
  /** A change to the table was read from the log. */
  | { readonly type: "changed" }
  /** The destination's rows cannot be trusted. A copy that is under way starts over. */
  | { readonly type: "recopyNeeded"; readonly now: number }
  /** The same, but a copy that is under way ends first. For a cause that may keep coming, and would never let it end. */
  | { readonly type: "recopyNeededAfterwards"; readonly now: number }
  /** As `recopyNeededAfterwards`, where the present copy may also pass over rows or meet them twice, as after a rewrite. */
  | { readonly type: "rowsMissed"; readonly now: number }
  /** More rows are needed, such as those of a new partition. `cursor` also covers the rest of a copy that is under way. */
  | { readonly type: "partNeeded"; readonly cursor: string; readonly now: number }
  /** A part was read. `next` is null if it was the last. */
  | ({ readonly type: "partCopied"; readonly next: string | null; readonly now: number } & CopyProgress)
  /** An earlier run may have sent rows of the copy and not committed, and the destination cannot take them back. */
  | { readonly type: "mayHaveBeenSent" }
  /** The destination may commit rows of the copy ahead of its cursor. It is applied only to the state that is stored. */
  | { readonly type: "mayRunAhead" }
  /** The table's changes must be sent even before its first copy. */
  | { readonly type: "changesComeFirst" };

export const STREAMING: CopyState = { name: "streaming" };

/** Gives `state` itself where the event changes nothing. */
export function nextCopyState(state: CopyState, event: CopyEvent): CopyState {
  switch (event.type) {
    case "changed":
    case "mayRunAhead":
      return state.name === "copying" && !state.overlaps ? { ...state, overlaps: true } : state;
    case "recopyNeeded": {
      const willDo = state.name === "awaitingFirstCopy" || (state.name === "awaitingRecopy" && !state.holdsAllRows);
      return willDo ? state : awaitingRecopy(event.now);
    }
    case "recopyNeededAfterwards":
      if (state.name === "streaming") return awaitingRecopy(event.now);
      return state.name === "copying" && !state.thenRecopy ? { ...state, thenRecopy: true } : state;
    case "rowsMissed":
      if (state.name !== "copying") return nextCopyState(state, { type: "recopyNeeded", now: event.now });
      return state.missesRows
        ? state
        : { ...state, overlaps: true, holdsAllRows: false, thenRecopy: true, missesRows: true };
    case "partNeeded":
      if (state.name === "copying") return { ...state, cursor: event.cursor, overlaps: true, holdsAllRows: false };
      if (state.name !== "streaming") return nextCopyState(state, { type: "recopyNeeded", now: event.now });
      return copying(awaitingRecopy(event.now), event.cursor);
    case "partCopied":
      if (state.name === "streaming") return state;
      if (event.next !== null) return withProgress(copying(state, event.next), event);
      return state.name === "copying" && state.thenRecopy ? awaitingRecopy(event.now, !state.missesRows) : STREAMING;
    case "mayHaveBeenSent":
    case "changesComeFirst":
      return state.name === "awaitingFirstCopy" ? awaitingRecopy(state.round) : state;
  }
}

export function awaitingRecopy(round: number, holdsAllRows = false): CopyState & { name: "awaitingRecopy" } {
  return { name: "awaitingRecopy", holdsAllRows, round };
}

export function isAwaitingCopy({ name }: CopyState): boolean {
  return name === "awaitingFirstCopy" || name === "awaitingRecopy";
}

/** Whether the destination has a row for each of the source's. */
export function holdsAllRows(state: CopyState): boolean {
  return state.name === "streaming" || (state.name !== "awaitingFirstCopy" && state.holdsAllRows);
}

export function toStoredCopy(state: CopyState): StoredCopy | null {
  switch (state.name) {
    case "streaming":
      return null;
    case "awaitingFirstCopy":
      return { cursor: null, again: false, overlaps: state.overlaps, round: state.round };
    case "awaitingRecopy":
      return {
        cursor: null,
        again: true,
        overlaps: true,
        complete: state.holdsAllRows || undefined,
        round: state.round,
      };
    case "copying":
      return {
        cursor: state.cursor,
        again: state.isRecopy,
        overlaps: state.overlaps,
        repeat: state.thenRecopy || undefined,
        missesRows: state.missesRows,
        begunAt: state.begunAt,
        awaitsFirstRow: state.awaitsFirstRow,
        complete: state.holdsAllRows || undefined,
        round: state.round,
      };
  }
}

export function fromStoredCopy(stored: StoredCopy | null): CopyState {
  if (!stored) return STREAMING;
  const { cursor, again, overlaps, repeat = false, complete = false, missesRows, round = 0 } = stored;
  if (cursor === null) return again ? awaitingRecopy(round, complete) : { name: "awaitingFirstCopy", overlaps, round };
  const state: Copying = {
    name: "copying",
    cursor,
    isRecopy: again,
    overlaps,
    holdsAllRows: complete,
    thenRecopy: repeat,
    ...(missesRows && { missesRows }),
    round,
  };
  return withProgress(state, stored);
}

function withProgress(state: Copying, { begunAt, awaitsFirstRow }: CopyProgress): Copying {
  const { awaitsFirstRow: _, ...rest } = state;
  return { ...rest, ...(begunAt !== undefined && { begunAt }), ...(awaitsFirstRow && { awaitsFirstRow }) };
}

function copying(state: Exclude<CopyState, { name: "streaming" }>, cursor: string): Copying {
  if (state.name === "copying") return { ...state, cursor };
  const isRecopy = state.name === "awaitingRecopy";
  return {
    name: "copying",
    cursor,
    isRecopy,
    overlaps: isRecopy || state.overlaps,
    holdsAllRows: holdsAllRows(state),
    thenRecopy: false,
    round: state.round,
  };
}
