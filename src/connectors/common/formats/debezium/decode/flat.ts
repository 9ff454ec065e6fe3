// Reads what Debezium's ExtractNewRecordState leaves of an envelope: the row, and a few fields that it may add.

import type { TableName } from "../../../../../domain/table-name.ts";
import { type Json, JsonNumber, type JsonObject, textOf } from "../../../../../values/json.ts";
import type { Declared } from "./by-schema.ts";
import { Malformed, parseRecordJson } from "./malformed.ts";

export interface FlatRecord {
  readonly row: JsonObject;
  /** The added fields, without their `__`. Those of the envelope's `source` begin with `source_` or nothing. */
  readonly added: JsonObject;
}

/** What `add.fields` takes without saying which part of the envelope has it. */
const ADDED_NAMES = new Set(
  `deleted op ts_ms ts_us ts_ns changed id total_order data_collection_order
  version connector name snapshot db sequence schema table txId lsn xmin origin origin_lsn
  server_id gtid file pos row thread query change_lsn commit_lsn event_serial_no scn commit_scn user_name`.split(/\s+/),
);
/** The added values that say what a record does, and which `add.headers` may put into headers instead. */
const HEADER_NAMES = ["op", "table", "schema", "db", "source_table", "source_schema", "source_db"];
const withoutAddedFields = new WeakMap<Declared, Declared>();

/** `own` are the columns that SyncFlow's headers name, which tell for certain what is a column. */
export function splitFlat(
  payload: JsonObject,
  header: (name: string) => Buffer | undefined,
  own?: Declared,
): FlatRecord {
  const [row, added]: [JsonObject, JsonObject] = [new Map(), new Map()];
  for (const [name, value] of payload) {
    if (isAdded(name) && !own?.has(name)) added.set(name.slice(2), value);
    else row.set(name, value);
  }
  for (const name of HEADER_NAMES) {
    const bytes = added.has(name) ? undefined : header(`__${name}`);
    if (bytes) added.set(name, headerText(bytes.toString()));
  }
  return { row, added };
}

export function flatColumns(declared: Declared): Declared {
  let columns = withoutAddedFields.get(declared);
  if (!columns) withoutAddedFields.set(declared, (columns = new Map([...declared].filter(([name]) => !isAdded(name)))));
  return columns;
}

/** Puts the envelope's `source` together again, as far as it was added. */
export function sourceOf(added: JsonObject): JsonObject {
  const source: JsonObject = new Map();
  for (const [name, value] of added) {
    if (name.startsWith("source_")) source.set(name.slice("source_".length), value);
    // The envelope has these too, and they are its own unless they say otherwise.
    else if (!name.startsWith("ts_") && !source.has(name)) source.set(name, value);
  }
  return source;
}

/**
 * The table that a record names by its place. Debezium's topics, and its keys' identifiers, end in `schema.table`, and
 * its schemas' names in `schema.table.Value`. A router may have renamed the topic, and Avro may have respelled the name.
 */
export function tableOfPlace(topic: string, identifier?: string, schemaName?: string): TableName {
  const byName = /^(.+\..+\..+)\.(?:Value|Key)$/.exec(schemaName ?? "")?.[1];
  const letters = (place: string) =>
    place
      .split(".")
      .slice(-2)
      .join()
      .replace(/[^a-z\d,]/gi, "");
  const place = identifier ?? (byName && letters(byName) !== letters(topic) ? byName : topic);
  const [name, schema] = place.split(".").toReversed();
  return { schema: schema || "public", name: name! };
}

export function isDeleted(added: JsonObject): boolean {
  const deleted = added.get("deleted");
  return deleted === true || deleted === "true";
}

export function isEnvelope(payload: JsonObject): boolean {
  return typeof payload.get("op") === "string" && payload.get("source") instanceof Map;
}

/** Whether a value that is no envelope holds its key's columns, or a field that the flattening adds. */
export function looksFlat(payload: Json, key: JsonObject | null): boolean {
  if (!(payload instanceof Map) || isEnvelope(payload)) return false;
  return [...payload.keys()].some(isAdded) || (!!key?.size && [...key.keys()].every((name) => payload.has(name)));
}

/** A heartbeat, schema change, transaction marker or message. A table may have a column `ddl` or `status` too. */
export function isFlatMetadata(payload: JsonObject, key: JsonObject | null): boolean {
  if (payload.get("source") instanceof Map && (payload.has("ddl") || payload.get("op") === "m")) return true;
  if (["status", "event_count", "data_collections"].every((name) => payload.has(name))) return true;
  return payload.size === 1 && payload.get("ts_ms") instanceof JsonNumber && !!key?.has("serverName");
}

function isAdded(name: string): boolean {
  return name.startsWith("__") && (ADDED_NAMES.has(name.slice(2)) || /^__(source|transaction)_/.test(name));
}

/** Kafka Connect's default converter writes a header's text as it is, and its JSON converter as JSON. */
function headerText(text: string): string | null {
  try {
    const value = /^["{]/.test(text) ? parseRecordJson(text) : text;
    return textOf(value instanceof Map ? value.get("payload") : value) ?? null;
  } catch (error) {
    if (error instanceof Malformed) return text;
    throw error;
  }
}
