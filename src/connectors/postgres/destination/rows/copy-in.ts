import type { BinaryRows, RowWrite } from "../../../../domain/table-writer.ts";
import type { Target } from "../../../../domain/table.ts";
import { BINARY_HEADER, BINARY_TRAILER, coalesced } from "../../copy.ts";
import { columnList, qualified } from "../../quote.ts";
import type { Statement } from "../../round-trip.ts";
import { BinaryCopy } from "../binary/binary-copy.ts";
import type { LayoutColumn } from "../layout.ts";

interface CopiedColumn {
  readonly name: string;
  /** The column of a layout that has the same type, if there is one. */
  readonly like: LayoutColumn | undefined;
}

/** Binary values carry no type, so these statements must follow a check of the layout. See `LayoutGuards`. */
export function copyIn(
  table: string,
  columns: readonly CopiedColumn[],
  { rows, count }: Pick<RowWrite, "rows" | "count">,
  mayUseBinary = true,
): Statement[] {
  const text = `copy ${table} ${columns.length > 0 ? `(${columnList(columns.map(({ name }) => name))})` : ""} from stdin`;
  const types = columns.map(({ like }) => like?.binaryOid ?? 0);
  const converted = mayUseBinary && BinaryCopy.of(types, rows, count);
  if (!converted) return [{ text, copy: coalesced(rows) }];
  // The second COPY takes the rows from the first one that cannot be converted.
  return [
    { text: `${text} (format binary)`, copy: converted.binary() },
    { text, copy: converted.text() },
  ];
}

/** For rows that have come in binary form. */
export function copyBinary(target: Target, runs: readonly BinaryRows[]): Statement {
  const columns = columnList(target.columns.map(({ name }) => name));
  const copy = [BINARY_HEADER, ...runs.map(({ bytes }) => bytes), BINARY_TRAILER];
  return { text: `copy ${qualified(target)} (${columns}) from stdin (format binary)`, copy };
}
