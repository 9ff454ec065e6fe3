import { NEWLINE } from "../../domain/row.ts";
import type { OpenTable } from "./open-table.ts";

/** A replacement can name no more groups than this. */
const MOST_GROUPS = 99;
/** V8 maps new memory for each string that is much longer, which costs more than matching it. */
const PIECE_BYTES = 48 * 1024;
const NULL = String.raw`\\N`;
const PLAIN_ARRAY = "(?=[{][^{])";

/**
 * Most rows can go to ClickHouse nearly as they are, and one regular expression checks a buffer of them far faster than
 * the codecs do. The result puts `prefix` ahead of each row, and gives null if any row needs the codecs. It is null
 * itself where all of the table's rows do.
 */
export function usualRows({ slots, layout }: OpenTable, prefix: string): ((rows: Buffer) => Buffer | null) | null {
  const patterns: string[] = [];
  let groups = 1;
  for (const [at, slot] of slots.entries()) {
    if (slot?.at !== at || !slot.codec.usual) return null;
    const { pattern, dropped } = slot.codec.usual;
    const value = dropped ? `${pattern}(?=${dropped})` : pattern;
    const required = `${slot.plainArray ? PLAIN_ARRAY : `(?!${NULL})`}${value}`;
    const field = slot.nullable && !slot.plainArray ? `(?:${NULL}|${value})` : required;
    patterns.push(dropped ? `${field})(?:${dropped})?(` : field);
    if (dropped) groups++;
  }
  if (slots.length < layout.columns.length || groups > MOST_GROUPS) return null;
  // The second branch takes all that follows an unusual row, and leaves the prefix without a newline.
  const row = new RegExp(`(${patterns.join("\t")}\n)|[^]+`, "gy");
  const replacement =
    prefix + Array.from({ length: groups }, (_, at) => `$${String(at + 1).padStart(2, "0")}`).join("");
  return (rows) => {
    const sent: Buffer[] = [];
    for (let start = 0, end; start < rows.length; start = end) {
      end = rows.indexOf(NEWLINE, start + PIECE_BYTES) + 1 || rows.length;
      const piece = rows.toString("latin1", start, end).replace(row, replacement);
      if (!piece.endsWith("\n")) return null;
      sent.push(Buffer.from(piece, "latin1"));
    }
    return Buffer.concat(sent);
  };
}
