import type { SourceRanges } from "../../domain/cut.ts";
import type { Problem } from "../../domain/errors.ts";
import { ALL_KEYS, type KeyRange, leadingColumns } from "../../domain/key-range.ts";
import { NULL_FIELD } from "../../domain/row.ts";
import type { StoredRows } from "../../domain/snapshot-reader.ts";
import { formatTableName } from "../../domain/table-name.ts";
import { differingRows } from "../../domain/verification.ts";
import { type DataType, parseType } from "../../values/type.ts";
import { transformsOf } from "../tables/planner.ts";
import { MOST_ROWS_TO_LOCATE, narrowedRows, nextRangeRows, rowsWithin } from "./pace.ts";
import { compareRows, compareSums, hasSums, type OpenTable, TableChanged, type TableOptions } from "./range.ts";
import type { PairedTable, SnapshotPair } from "./snapshot-pair.ts";
import { advanced, postponed, startTally, type Tally } from "./tally.ts";

/** Every database sorts these alike. The order of text depends on its collation. */
const ORDERED_ALIKE = new Set<DataType["kind"]>([
  "boolean",
  "smallint",
  "integer",
  "bigint",
  "numeric",
  "date",
  "timestamp",
  "timestamptz",
]);

/** Compares the table's next ranges, at least one, until it is done or the time is up. */
export async function compareTable(pair: SnapshotPair, from: Tally, options: TableOptions): Promise<Tally> {
  const { source, plan, target, replacesUnfit } = from.table;
  const transformed = transformsOf(plan.mapping).length > 0;
  const stored = await pair.snapshot.open({ target, key: plan.shape.key, transformed, mayRound: replacesUnfit });
  const open: OpenTable = { ...options, table: from.table, source: pair.cut.ranges(source), stored };
  const most = mostBoundColumns(from.table, open.source, stored);

  // The destination may have lost the index by which the earlier ranges were read.
  let tally = columnsIn(from.after) > most ? startTally(from.table) : from;
  if (!stored) tally = { ...tally, verdict: { ...tally.verdict, problem: absent(from.table) }, repairKeys: null };
  try {
    do tally = await compareNext(open, tally, columnsIn(tally.after) || most);
    while (!tally.done && (await options.throttle.waitBefore(options.deadline)));
  } catch (error) {
    if (!(error instanceof TableChanged)) throw error;
    tally = postponed(tally);
  }
  const verdict = { ...tally.verdict, deadLetters: options.deadLetters.length };
  return { ...tally, verdict, retyped: stored?.retyped ?? [] };
}

async function compareNext(open: OpenTable, tally: Tally, columns: number): Promise<Tally> {
  const began = performance.now();
  const { throttle, lastRead } = open;
  const size =
    columns > 0 && tally.rangeRows ? Math.min(tally.rangeRows, rowsWithin(throttle.bytesPerRead, lastRead)) : null;
  const range = size === null ? ALL_KEYS : await nextRange(open.source, tally.after, size, columns);
  const passed = (result: Tally): Tally => ({
    ...advanced(result, range.through),
    rangeRows: size && nextRangeRows(size, performance.now() - began, open.table.source.parts?.length),
  });

  // The sum of a whole table cannot be slowed down.
  const summed = tally.usesSums && hasSums(open) && !(size === null && throttle.limits);
  if (summed) {
    const equal = await compareSums(open, tally, range);
    if (equal) return passed(equal);
    if (size !== null && size > MOST_ROWS_TO_LOCATE) return { ...tally, rangeRows: narrowedRows(size) };
  }

  const result = await compareRows(open, tally, range);
  // Where the two ends sort differently, a row falls into one range here and another there. Equal ranges still prove
  // equal tables, but a row that seems to be missing or extra must be looked for in the whole table.
  const strays = result.verdict.missing + result.verdict.extra > tally.verdict.missing + tally.verdict.extra;
  const mayBeMisplaced =
    open.stored !== null && columnsIn(range.after ?? range.through) > columnsOrderedAlike(open.table);
  if (strays && mayBeMisplaced) return { ...startTally(open.table), rangeRows: null };
  const misled = summed && differingRows(result.verdict) === differingRows(tally.verdict);
  return passed(misled ? { ...result, usesSums: false } : result);
}

async function nextRange(source: SourceRanges, after: string | null, rows: number, columns: number): Promise<KeyRange> {
  const range = await source.next(after, rows, columns);
  if (range === "changed") throw new TableChanged();
  // A key that MySQL holds may have no exact text, or one that the destination refuses. The rest is then one range.
  const { through } = range;
  const unusable = through === after || through?.includes("\0") || through?.split("\t").includes(NULL_FIELD);
  return unusable ? { after, through: null } : range;
}

/** A bound is stored, and sent to the destination. It must not show a hidden key, or text from a row that is left out. */
function mostBoundColumns(table: PairedTable, source: SourceRanges, stored: StoredRows | null): number {
  const { hidesKey = false, filters = false } = table.plan.rows ?? {};
  const allowed = hidesKey ? 0 : filters ? columnsOrderedAlike(table) : Infinity;
  return Math.min(allowed, source.boundColumns, stored?.boundColumns ?? Infinity);
}

function columnsIn(bound: string | null): number {
  return bound?.split("\t").length ?? 0;
}

function columnsOrderedAlike({ source: { shape } }: PairedTable): number {
  const alike = shape.key.map((place) => {
    const { type, native } = shape.columns[place]!;
    const { kind } = parseType(type);
    // MariaDB sorts a UUID by its last group first.
    return ORDERED_ALIKE.has(kind) || (kind === "uuid" && !native);
  });
  return leadingColumns(alike);
}

function absent({ target }: PairedTable): Problem {
  return {
    code: "destination.table-missing",
    message: `${formatTableName(target)}, or one of its columns, is gone from the destination.`,
    fix: "A repair makes and copies it again.",
  };
}
