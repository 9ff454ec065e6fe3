// How much verify reads at once, and when it waits. These functions read no clock.

/** No range is begun once a pair of snapshots is this old. */
export const SLICE_MS = 1500;

const FIRST_RANGE_ROWS = 5000;
/** A larger range whose sums differ is narrowed by further sums, before any of its rows is read. */
export const MOST_ROWS_TO_LOCATE = 20_000;
const FEWEST_ROWS = 500;
const MOST_ROWS = 500_000;
const RANGE_MS = 750;
const MOST_GROWTH = 4;
const NARROWING = 8;

/** Each range visits every partition, however few rows it has. */
const ROWS_PER_PARTITION = 50;

export function firstRangeRows(partitions = 0): number {
  return Math.min(MOST_ROWS, Math.max(FIRST_RANGE_ROWS, ROWS_PER_PARTITION * partitions));
}

/** Aims at ranges that take `RANGE_MS`. Over a slow network even a small one takes longer, so that is tolerated. */
export function nextRangeRows(rows: number, tookMs: number, partitions = 0): number {
  const factor = tookMs > 2 * RANGE_MS ? RANGE_MS / tookMs : Math.min(MOST_GROWTH, Math.max(1, RANGE_MS / tookMs));
  // Below this, a smaller range would be no faster.
  const fewest = Math.max(FEWEST_ROWS, Math.min(ROWS_PER_PARTITION * partitions, MOST_GROWTH * rows));
  return Math.min(MOST_ROWS, Math.max(fewest, Math.round(rows * factor)));
}

/** Until a range has shown how wide a table's rows are. */
const GUESSED_ROW_BYTES = 1024;

/** The rows that come to `maxBytes`, going by the last range that was read. */
export function rowsWithin(maxBytes: number, last?: { readonly rows: number; readonly bytes: number }): number {
  return Math.ceil(maxBytes / (last?.rows && last.bytes ? last.bytes / last.rows : GUESSED_ROW_BYTES));
}

export function narrowedRows(rows: number): number {
  return Math.ceil(rows / NARROWING);
}

const RETRY_MS = 100;
const BACKGROUND_RETRY_MS = 5000;

/**
 * The pause before a slice whose first table has had so many tries. In the background, verify rests for as long as the
 * last slice took, and waits some minutes in all for a table that is locked.
 */
export function pauseBeforeSlice(tries: number, lastSliceMs: number, background: boolean): number {
  const backoff = tries < 2 ? 0 : (background ? BACKGROUND_RETRY_MS : RETRY_MS) * 2 ** (tries - 2);
  return Math.max(backoff, background ? lastSliceMs : 0);
}
