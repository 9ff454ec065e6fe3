import { type Change, lastPosition } from "../../domain/change.ts";
import { formatPosition } from "../../domain/position.ts";
import type { ChangePage, ChangeRange, KeptChange } from "../../domain/replay.ts";
import type { NamedRow } from "../../domain/report-fields.ts";
import { decodeRow, eachRow, type Row } from "../../domain/row.ts";
import { formatTableName, tableMatcher } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import { formatMicroseconds } from "../../values/time/rfc3339.ts";
import { isChange } from "../frames/format.ts";
import { readSteps } from "../frames/reader.ts";
import { type History, startOf } from "./history.ts";

const MAX_PAGE_BYTES = 16 * 1024 * 1024;
/** Concurrent transactions can reach the log in another order than that of their commit times, by this much. */
const DISORDER_MICROSECONDS = 1_000_000;

type Page = Pick<ChangePage, "items" | "next" | "more">;

export async function readOldest(
  history: History,
  range: ChangeRange,
  limit: number,
  signal?: AbortSignal,
): Promise<Page> {
  const { after = "", since = 0, until = Infinity } = range;
  const chosen = tableMatcher(range.tables ?? ["*"]);
  const items: KeptChange[] = [];
  let bytes = 0;
  const page = (passed: string, more: boolean) => ({ items, more, next: (passed > after ? passed : after) || null });

  for await (const { frame } of history.frames(startOf(range))) {
    signal?.throwIfAborted();
    const { reach } = frame.header;
    if (reach.time <= until && !isPastEnd(range, reach.position) && !frame.shapes.some(chosen)) continue;
    let passed = frame.header.from.position;
    for (const change of readSteps(frame).filter(isChange)) {
      const { moment, table, before } = change;
      if (moment.committedAt > until || isPastEnd(range, formatPosition(moment, change.ordinal)))
        return page(passed, false);
      const last = lastPosition(change);
      const wanted = last > after && moment.committedAt >= since && chosen(table);
      for (const { position, row } of wanted ? rowsOf(change) : []) {
        if (position <= after) continue;
        if (isPastEnd(range, position)) return page(items.at(-1)?.position ?? passed, false);
        if (items.length >= limit || bytes >= MAX_PAGE_BYTES) return page(items.at(-1)!.position, true);
        bytes += (before?.length ?? 0) + (row?.length ?? 0);
        items.push(present(change, position, row));
      }
      passed = last;
    }
  }
  return page(history.reach.position, false);
}

/** Reads back from the range's end, so its cost does not depend on how much history lies before the page. */
export async function readNewest(
  history: History,
  range: ChangeRange,
  limit: number,
  signal?: AbortSignal,
): Promise<Page> {
  const { after = "", since = 0, until = Infinity } = range;
  const chosen = tableMatcher(range.tables ?? ["*"]);
  const items: KeptChange[] = [];
  let bytes = 0;
  const page = (more: boolean): Page => ({ items, more, next: items.at(-1)?.position ?? range.before ?? null });

  const frames = history.framesBack(
    ({ position, time }) =>
      position >= history.reach.position || isPastEnd(range, position) || time > until + DISORDER_MICROSECONDS,
  );
  const hasBegun = startOf(range);
  for await (const frame of frames) {
    signal?.throwIfAborted();
    if (!hasBegun(frame.header.reach)) break;
    for (const change of frame.shapes.some(chosen) ? readSteps(frame).filter(isChange).toReversed() : []) {
      const { committedAt } = change.moment;
      if (committedAt < since || committedAt > until || !chosen(change.table)) continue;
      for (const { position, row } of [...rowsOf(change)].toReversed()) {
        if (position <= after) return page(false);
        if (isPastEnd(range, position)) continue;
        if (items.length >= limit || bytes >= MAX_PAGE_BYTES) return page(true);
        bytes += (change.before?.length ?? 0) + (row?.length ?? 0);
        items.push(present(change, position, row));
      }
    }
  }
  return page(false);
}

function isPastEnd({ before, through }: ChangeRange, position: string): boolean {
  return (before !== undefined && position >= before) || (through !== undefined && position > through);
}

function* rowsOf({ moment, ordinal, after }: Change<Shape>): Generator<{ position: string; row: Row | null }> {
  for (const row of after ? eachRow(after) : [null]) yield { position: formatPosition(moment, ordinal++), row };
}

function present({ table, operation, moment, before }: Change<Shape>, position: string, after: Row | null): KeptChange {
  const named = (row: Row): NamedRow => {
    const values = decodeRow(row);
    return Object.fromEntries(
      table.columns.flatMap(({ name, unlogged }, place) => {
        const value = values[place];
        // The NULL of a column that the log never carries is a stand-in.
        return value === undefined || (unlogged && operation !== "snapshot") ? [] : [[name, value] as const];
      }),
    );
  };
  return {
    position,
    table: formatTableName(table),
    operation,
    before: before && named(before),
    after: after && named(after),
    committedAt: formatMicroseconds(moment.committedAt),
  };
}
