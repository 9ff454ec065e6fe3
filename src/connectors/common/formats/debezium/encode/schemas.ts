import { DELETED, TABLE_IDENTIFIER } from "../vocabulary.ts";
import type { FieldSchema } from "./encodings.ts";

const field = (type: string, name: string, optional: boolean): FieldSchema => ({ type, optional, field: name });

/** `name` is `prefix.schema.table`. */
export function keySchema(name: string, fields: readonly FieldSchema[], withTable: boolean): string {
  const all = withTable ? [...fields, field("string", TABLE_IDENTIFIER, false)] : fields;
  return JSON.stringify({ type: "struct", fields: all, optional: false, name: `${name}.Key` });
}

export function flatSchema(name: string, fields: readonly FieldSchema[]): string {
  const all = [...fields, field("string", DELETED, true)];
  return JSON.stringify({ type: "struct", fields: all, optional: false, name: `${name}.Value` });
}

export function envelopeSchema(name: string, fields: readonly FieldSchema[], connector: string): string {
  const row = { type: "struct", fields, optional: true, name: `${name}.Value` };
  const source = [
    ...["version", "connector", "name", "db", "schema", "table"].map((each) => field("string", each, false)),
    field("string", "snapshot", true),
    field("int64", "ts_ms", false),
    field("int64", "ts_us", true),
    field("string", "position", false),
  ];
  const sourceName = `io.debezium.connector.${connector}.Source`;
  const parts = [
    { ...row, field: "before" },
    { ...row, field: "after" },
    { type: "struct", fields: source, optional: false, name: sourceName, field: "source" },
    field("string", "op", false),
    field("int64", "ts_ms", true),
  ];
  return JSON.stringify({ type: "struct", fields: parts, optional: false, name: `${name}.Envelope`, version: 2 });
}
