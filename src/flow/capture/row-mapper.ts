import { splitLine } from "../../domain/row.ts";
import type { RowMapping } from "../../mapping/compile.ts";

const SCRATCH_BYTES = 64 * 1024;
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

/** A row that lacks no value, without its newline, becomes a mapped one with it; or nothing, unless it matches. */
export function mapLine(mapping: RowMapping, line: string): string {
  const fields = splitLine(line);
  const projected = mapping.matches(fields) ? mapping.project(fields) : null;
  if (!projected) return "";
  let mapped = projected[0]!;
  for (let column = 1; column < projected.length; column++) mapped += `\t${projected[column]!}`;
  return `${mapped}\n`;
}
