// A SQL_ASCII database holds any bytes. Asked for UTF-8, its server would fail at an invalid one, each time that a copy
// or the stream got there. So a source asks for the bytes as they are, and marks the values that are not UTF-8.

import { isUtf8 } from "node:buffer";
import type { RowReader } from "../../domain/cut.ts";
import { eachRow, joinFields, splitLine, UNFIT_MARK } from "../../domain/row.ts";

export const ASK_FOR_RAW_BYTES =
  "select set_config('client_encoding', 'SQL_ASCII', false) where current_setting('server_encoding') = 'SQL_ASCII'";

/** Takes any number of rows. A marked value has U+FFFD in place of each invalid byte. */
export function markInvalidText(rows: Buffer): Buffer {
  return isUtf8(rows) ? rows : Buffer.concat(Array.from(eachRow(rows), markRow));
}

export function markingInvalidText(reader: RowReader): RowReader {
  return { ...reader, take: ({ bytes, count }) => reader.take({ bytes: markInvalidText(bytes), count }) };
}

function markRow(row: Buffer): Buffer {
  const fields = splitLine(row.toString("latin1", 0, row.length - 1)).map((field) => Buffer.from(field, "latin1"));
  return joinFields(fields.map((bytes) => (isUtf8(bytes) ? "" : UNFIT_MARK) + bytes.toString()));
}
