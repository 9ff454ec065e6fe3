import { type Change, lastPosition } from "../../domain/change.ts";
import { FlowError } from "../../domain/errors.ts";
import type { FlowStore } from "../../domain/pipeline-flow.ts";
import { formatPosition } from "../../domain/position.ts";
import type { ChangePage, ChangeRange, KeptChange } from "../../domain/replay.ts";
import type { NamedRow } from "../../domain/report-fields.ts";
import { decodeRow, eachRow, type Row } from "../../domain/row.ts";
import { formatTableName, tableMatcher } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import { formatMicroseconds } from "../../values/time/rfc3339.ts";
import { isChange } from "../frames/format.ts";
import { readSteps } from "../frames/reader.ts";
import type { FrameIndex } from "./frame-index.ts";
import { History, startOf } from "./history.ts";

const MAX_PAGE_BYTES = 16 * 1024 * 1024;
/** A trim may take the oldest frames away just as they are read. */
const MAX_TRIES = 4;

export async function listChanges(
  index: FrameIndex,
  store: FlowStore,
  range: ChangeRange,
  limit: number,
  signal?: AbortSignal,
): Promise<ChangePage> {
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

async function readPage(
  history: History,
  range: ChangeRange,
  limit: number,
  signal?: AbortSignal,
): Promise<Pick<ChangePage, "items" | "next" | "more">> {
  const { after = "", since = 0, until = Infinity } = range;
  const chosen = tableMatcher(range.tables ?? ["*"]);
  const items: KeptChange[] = [];
  let bytes = 0;
  const page = (passed: string, more: boolean) => ({ items, more, next: (passed > after ? passed : after) || null });

  for await (const { frame } of history.frames(startOf(range))) {
    signal?.throwIfAborted();
    if (frame.header.reach.time <= until && !frame.shapes.some(chosen)) continue;
    let passed = frame.header.from.position;
    for (const change of readSteps(frame).filter(isChange)) {
      const { moment, table, before } = change;
      if (moment.committedAt > until) return page(passed, false);
      const last = lastPosition(change);
      let { ordinal } = change;
      const wanted = last > after && moment.committedAt >= since && chosen(table);
      for (const row of !wanted ? [] : change.after ? eachRow(change.after) : [null]) {
        const position = formatPosition(moment, ordinal++);
        if (position <= after) continue;
        if (items.length >= limit || bytes >= MAX_PAGE_BYTES) return page(items.at(-1)!.position, true);
        bytes += (before?.length ?? 0) + (row?.length ?? 0);
        items.push(present(change, position, row));
      }
      passed = last;
    }
  }
  return page(history.reach.position, false);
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
