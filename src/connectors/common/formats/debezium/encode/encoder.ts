import type { Shape } from "../../../../../domain/table.ts";
import type { EncoderContext, TableEncoder } from "../../../records/encoder.ts";
import { DirectEncoder } from "./direct-encoder.ts";
import { RecordEncoder } from "./envelope.ts";
import { RecordLayout } from "./layout.ts";

export function createDebeziumEncoder(table: Shape, { origin, format, direct }: EncoderContext): TableEncoder {
  const layout = new RecordLayout(table, origin, format);
  const general = new RecordEncoder(layout);
  const bytes = direct && new DirectEncoder(layout, direct);
  return { encode: (row, part) => general.encode(row, part), trySend: bytes && ((row) => bytes.trySend(row)) };
}
