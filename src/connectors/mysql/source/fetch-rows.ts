import type { RowReader } from "../../../domain/cut.ts";
import { NEWLINE, TAB } from "../../../domain/row.ts";
import type { Connection } from "../connection.ts";
import { Values } from "../results.ts";
import { Line } from "./values/line.ts";
import type { Writer } from "./values/text.ts";

const PIECE_BYTES = 256 * 1024;

export interface Fetched {
  readonly bytes: number;
  /** If the limit was reached, the last row's extra values (those with no writer), as the server sent them. */
  readonly atLimit: readonly Buffer[] | null;
}

/** Runs a SELECT and converts its rows to COPY text. It reads no faster than `reader` takes them. */
export async function fetchRows(
  connection: Connection,
  sql: string,
  writers: readonly Writer[],
  reader: RowReader,
  limit = Infinity,
): Promise<Fetched> {
  const line = new Line();
  let [total, count, bytes] = [0, 0, 0];
  let atLimit: Buffer[] | null = null;
  const handOver = async (): Promise<void> => {
    bytes += line.at;
    await reader.take({ bytes: line.bytes.subarray(0, line.at), count });
    line.clear();
    count = 0;
  };
  await connection.stream(sql, (packet, from, to) => {
    const values = new Values(packet, from);
    for (let column = 0; column < writers.length; column++) {
      line.reserve(0);
      if (values.next()) writers[column]!(line, packet, values.from, values.to);
      else line.null();
      line.byte(column === writers.length - 1 ? NEWLINE : TAB);
    }
    if (++total === limit)
      for (atLimit = []; values.to < to && values.next();)
        atLimit.push(Buffer.from(packet.subarray(values.from, values.to)));
    return ++count >= reader.maxRows || line.at >= PIECE_BYTES ? handOver() : undefined;
  });
  if (count > 0) await handOver();
  return { bytes, atLimit };
}
