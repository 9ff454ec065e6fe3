import { type Finding, finding, FlowError } from "../../../../../domain/errors.ts";
import { formatTableName } from "../../../../../domain/table-name.ts";
import type { Shape } from "../../../../../domain/table.ts";
import type { EncoderContext, TableEncoder } from "../../../records/encoder.ts";
import { DELETED } from "../vocabulary.ts";
import { DirectEncoder } from "./direct-encoder.ts";
import { RecordEncoder } from "./envelope.ts";
import { RecordLayout } from "./layout.ts";

/** For Debezium's envelope, and for the flat records that its ExtractNewRecordState makes of that. */
export function createDebeziumEncoder(table: Shape, { origin, format, direct, warn }: EncoderContext): TableEncoder {
  const layout = new RecordLayout(table, origin, format);
  if (layout.flat && table.columns.some(({ name }) => name === DELETED)) throw columnReserved(table);
  const general = new RecordEncoder(layout);
  const bytes = direct && new DirectEncoder(layout, direct);
  return {
    encode(row, part) {
      if (!layout.flat || row.change.operation !== "truncate") return general.encode(row, part);
      warn(truncateUnsent(table));
      return [];
    },
    trySend: bytes && ((row) => bytes.trySend(row)),
  };
}

function columnReserved(table: Shape): FlowError {
  return new FlowError(
    "destination.column-reserved",
    `${formatTableName(table)} has a column ${DELETED}, and a flat record needs that name to tell a delete.`,
    "Rename or drop the column in the table's mapping.",
  );
}

function truncateUnsent(table: Shape): Finding {
  const message = `${formatTableName(table)} was truncated, and a flat record cannot say so. Its readers still have the rows.`;
  const fix = "Remove those rows at the readers. The formats debezium and plain have a record for a truncate.";
  return finding("warning", "destination.truncate-unsent", table, message, fix);
}
