import { NEWLINE } from "../../../../domain/row.ts";
import type { RowWrite } from "../../../../domain/table-writer.ts";

type Rows = Pick<RowWrite, "rows" | "count">;

/** Cuts a set into slices of whole rows, without copying them. A slice ends once it has so many rows or bytes. */
export function sliceSet({ rows: runs }: Rows, mostRows: number, enoughBytes: number): Rows[] {
  const slices: Rows[] = [];
  let [rows, count, bytes] = [[] as Buffer[], 0, 0];
  for (const run of runs) {
    for (let start = 0, end = 0; end < run.length;) {
      end = run.indexOf(NEWLINE, end) + 1 || run.length;
      const isFull = ++count >= mostRows || bytes + end - start >= enoughBytes;
      if (!isFull && end < run.length) continue;
      rows.push(run.subarray(start, end));
      bytes += end - start;
      start = end;
      if (!isFull) continue;
      slices.push({ rows, count });
      [rows, count, bytes] = [[], 0, 0];
    }
  }
  if (count > 0) slices.push({ rows, count });
  return slices;
}
