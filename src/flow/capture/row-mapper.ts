import type { Rows } from "../../domain/cut.ts";
import { splitLine } from "../../domain/row.ts";
import type { RowMapping } from "../../mapping/compile.ts";
import type { TablePlan } from "../tables/planner.ts";

const SCRATCH_BYTES = 64 * 1024;
/** In UTF-8, for one UTF-16 code unit of a string. */
const MOST_BYTES_PER_UNIT = 3;

/** Maps the commonest change, a whole new row with no old one, without making a Buffer for it. */
export class RowMapper {
  /** The latest row is at its start. */
  readonly bytes = Buffer.allocUnsafeSlow(SCRATCH_BYTES);

  /** The mapped row's length, or 0 for a row that is long or does not match, which needs `mapChange`. */
  map(mapping: RowMapping, row: Buffer, end: number): number {
    if (end * MOST_BYTES_PER_UNIT > SCRATCH_BYTES) return 0;
    const line = mapLine(mapping, row.toString("utf8", 0, end - 1));
    return line.length * MOST_BYTES_PER_UNIT > SCRATCH_BYTES ? 0 : this.bytes.write(line);
  }
}

/** Maps whole rows, and leaves out those that the filter does not let through. */
export function mapRows({ rows: mapping }: TablePlan, rows: Rows): Rows {
  if (!mapping) return rows;
  const lines = rows.bytes.toString("utf8", 0, rows.bytes.length - 1).split("\n");
  const kept = lines.map((line) => mapLine(mapping, line)).filter((line) => line !== "");
  return { bytes: Buffer.from(kept.join("")), count: kept.length };
}

/** Takes a whole row without its newline. Gives the mapped row with one, or "" if the filter does not let it through. */
function mapLine(mapping: RowMapping, line: string): string {
  const fields = splitLine(line);
  const projected = mapping.matches(fields) ? mapping.project(fields) : null;
  if (!projected) return "";
  let mapped = projected[0]!;
  for (let column = 1; column < projected.length; column++) mapped += `\t${projected[column]!}`;
  return `${mapped}\n`;
}
