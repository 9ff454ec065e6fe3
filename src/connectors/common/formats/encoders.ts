import { isOutboxTable } from "../../../domain/outbox.ts";
import type { Shape } from "../../../domain/table.ts";
import type { EncoderContext, TableEncoder } from "../records/encoder.ts";
import { createDebeziumEncoder } from "./debezium/encode/encoder.ts";
import { OutboxEncoder } from "./outbox/encoder.ts";
import { PlainEncoder } from "./plain/encoder.ts";

/** Chooses how a table's changes are written. It is asked once in a run for each shape, before the shape's first row. */
export async function createEncoder(table: Shape, context: EncoderContext): Promise<TableEncoder> {
  if (isOutboxTable(table)) return new OutboxEncoder(table, context);
  if (context.format.style === "plain") return new PlainEncoder(table, context);
  return createDebeziumEncoder(table, context);
}
