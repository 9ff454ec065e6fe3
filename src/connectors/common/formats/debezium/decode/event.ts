import { isUtf8 } from "node:buffer";
import type { Operation } from "../../../../../domain/change.ts";
import type { TableName } from "../../../../../domain/table-name.ts";
import { JsonNumber, memberOf, textOf, type Json, type JsonObject } from "../../../../../values/json.ts";
import { Header, OPS, TABLE_IDENTIFIER } from "../vocabulary.ts";
import { layoutOfHeaders, type OwnLayout } from "./by-headers.ts";
import { columnsOfSchema, type Declared } from "./by-schema.ts";
import { Malformed, parseRecordJson } from "./malformed.ts";

export interface Message {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  /** Milliseconds since 1970. */
  readonly time: number;
  header(name: string): Buffer | undefined;
}

/** One of Debezium's envelopes. Its values are still JSON. */
export interface ChangeEvent {
  readonly table: TableName;
  /** The server and database that it comes from. Null for a tombstone, which does not say. */
  readonly origin: string | null;
  readonly operation: Operation;
  readonly key: JsonObject | null;
  readonly before: JsonObject | null;
  readonly after: JsonObject | null;
  /** Null if the record has neither a schema nor SyncFlow's headers. */
  readonly columns: Declared | null;
  /** Microseconds since 1970: when the database made the change, and when the connector passed it on. */
  readonly committedAt: number;
  readonly publishedAt: number;
  /** Debezium's `source`, which tells where in the log the change lies. */
  readonly source?: Json | undefined;
  /** A key change comes as a delete and an insert. Each of the two names the other's key here. */
  readonly otherKey: JsonObject | null;
  /** Present in SyncFlow's own records. */
  readonly own: {
    readonly layout: OwnLayout;
    /** The pipeline that wrote it. Its positions sort as text. */
    readonly instance: string;
    readonly position: string;
    /** Whether it is a replayed dead letter, whose position is out of order. */
    readonly replayed: boolean;
    /** Postgres's text of the values that Debezium's JSON does not hold exactly, under `before` and `after`. */
    readonly exact: Json;
  } | null;
}

const OPERATIONS = new Map<unknown, Operation>(Object.entries(OPS).map(([name, op]) => [op, name as Operation]));
const [SCHEMA_START, PAYLOAD_START] = ['{"schema":', ',"payload":'];
const MAX_CACHED = 2000;
/** A later time in microseconds would not be exact as a number. */
const MAX_TIME = Number.MAX_SAFE_INTEGER;

/** Reads Debezium's JSON records. Schemas and headers repeat from record to record, so each is parsed only once. */
export class EventReader {
  private readonly schemas = new Map<string, Declared | null>();
  private readonly layouts = new Map<string, OwnLayout>();

  /** Returns null for a tombstone, a heartbeat, a schema change or a transaction's marker. Throws Malformed. */
  read(message: Message): ChangeEvent | null {
    if (message.value === null) return null;
    const { payload, columns } = this.unwrap(utf8(message.value));
    if (payload === null || isMetadata(payload)) return null;
    const operation = OPERATIONS.get(memberOf(payload, "op"));
    const source = memberOf(payload, "source");
    const [server, database, schema, name] = ["name", "db", "schema", "table"].map((each) =>
      textOf(memberOf(source, each)),
    );
    if (!operation || !isName(name) || !isName(schema || database)) {
      const fix =
        "Publish Debezium's whole envelope as JSON, with no transform that flattens it. Then discard the dead letter.";
      throw new Malformed("it is not a change event with op, source.table and source.schema or source.db", fix);
    }
    const [before, after] = [rowOf(memberOf(payload, "before")), rowOf(memberOf(payload, "after"))];
    if (!after && operation !== "delete" && operation !== "truncate") throw new Malformed("it has no row in after");

    const own = this.ownPart(message);
    const publishedAt = timeOf(payload) ?? timeOfRecord(message);
    const otherKey = message.header(operation === "delete" ? Header.newKey : Header.oldKey);
    return {
      table: { schema: (schema || database)!, name },
      origin: `${server ?? ""}/${database ?? ""}`,
      operation,
      key: operation === "truncate" ? null : keyOf(message.key),
      before,
      after: operation === "delete" ? null : after,
      columns: own?.layout.columns ?? columns,
      committedAt: timeOf(source) ?? publishedAt,
      publishedAt,
      source,
      otherKey: otherKey ? keyIfJson(otherKey) : null,
      own,
    };
  }

  /**
   * Reads a tombstone as a delete. `tableOf` is given the table's identifier, if the key has one. Returns null if the
   * key names no row, or `tableOf` finds no table.
   */
  readTombstone(message: Message, tableOf: (identifier?: string) => TableName | undefined): ChangeEvent | null {
    const key = message.key && keyWithIdentifier(message.key);
    const identifier = textOf(key?.get(TABLE_IDENTIFIER));
    key?.delete(TABLE_IDENTIFIER);
    const table = key?.size ? tableOf(identifier) : undefined;
    if (!table) return null;
    const own = this.ownPart(message);
    const [time, otherKey] = [timeOfRecord(message), message.header(Header.newKey)];
    return {
      table,
      origin: null,
      operation: "delete",
      key,
      before: null,
      after: null,
      columns: own?.layout.columns ?? null,
      committedAt: time,
      publishedAt: time,
      otherKey: otherKey ? keyIfJson(otherKey) : null,
      own,
    };
  }

  /**
   * Takes the payload out of `{schema, payload}`. A schema that was seen before is found by its text, and not parsed.
   */
  private unwrap(text: string): { payload: Json; columns: Declared | null } {
    const boundary = text.startsWith(SCHEMA_START) && text.endsWith("}") ? text.indexOf(PAYLOAD_START) : -1;
    const schemaText = boundary < 0 ? "" : text.slice(SCHEMA_START.length, boundary);
    const known = this.schemas.get(schemaText);
    if (known !== undefined)
      return { payload: parseRecordJson(text.slice(boundary + PAYLOAD_START.length, -1)), columns: known };

    const whole = parseRecordJson(text);
    if (!isWrapper(whole)) return { payload: whole, columns: null };
    const declared = columnsOfSchema(whole.get("schema")!);
    const columns = declared.size > 0 ? declared : null;
    // If `payload` occurs twice, the first may lie inside the schema, so the schema's text is not known.
    if (boundary > 0 && boundary === text.lastIndexOf(PAYLOAD_START)) remember(this.schemas, schemaText, columns);
    return { payload: whole.get("payload")!, columns };
  }

  private ownPart(message: Message): ChangeEvent["own"] {
    const columns = message.header(Header.columns)?.toString();
    if (columns === undefined) return null;
    const [id, position, types, exact] = [Header.id, Header.position, Header.types, Header.exact].map((name) =>
      message.header(name)?.toString(),
    );
    if (!id || !position) throw new Malformed("it has syncflow.columns, but no id or no syncflow.position");
    const signature = `${columns}\n${types}`;
    const layout = this.layouts.get(signature) ?? remember(this.layouts, signature, layoutOfHeaders(columns, types));
    const replayed = message.header(Header.replayed) !== undefined;
    return { layout, instance: id.split("-", 1)[0]!, position, replayed, exact: exact ? parseRecordJson(exact) : null };
  }
}

function remember<Value>(cache: Map<string, Value>, key: string, value: Value): Value {
  if (cache.size >= MAX_CACHED) cache.clear();
  cache.set(key, value);
  return value;
}

function utf8(bytes: Buffer): string {
  if (bytes[0] === 0) {
    const fix = "Publish the topic with org.apache.kafka.connect.json.JsonConverter. Then discard the dead letter.";
    throw new Malformed("it looks like Avro or Protobuf, and only JSON can be read", fix);
  }
  if (!isUtf8(bytes)) throw new Malformed("it is not UTF-8");
  return bytes.toString();
}

function isWrapper(value: Json): value is JsonObject {
  return value instanceof Map && value.size === 2 && value.has("schema") && value.has("payload");
}

function isMetadata(payload: Json): boolean {
  if (!(payload instanceof Map)) return false;
  if (payload.has("op")) return payload.get("op") === "m";
  const status = payload.get("status");
  return payload.has("ddl") || status === "BEGIN" || status === "END" || (payload.size === 1 && payload.has("ts_ms"));
}

function isName(text: string | undefined): text is string {
  return !!text && !text.includes("\0");
}

function rowOf(value: Json | undefined): JsonObject | null {
  if (value === undefined || value === null) return null;
  if (!(value instanceof Map)) throw new Malformed("its before or after is not an object");
  for (const name of value.keys()) if (!isName(name)) throw new Malformed("a column has no usable name");
  return value;
}

function keyOf(bytes: Buffer | null): JsonObject | null {
  if (!bytes?.length) return null;
  const key = keyIfJson(bytes);
  if (!key) throw new Malformed("its key is not a JSON object", "Set key.converter to the JsonConverter too.");
  return key.size > 0 ? key : null;
}

function keyIfJson(bytes: Buffer): JsonObject | null {
  const key = keyWithIdentifier(bytes);
  key?.delete(TABLE_IDENTIFIER);
  return key;
}

function keyWithIdentifier(bytes: Buffer): JsonObject | null {
  try {
    const whole = parseRecordJson(utf8(bytes));
    const wrapped =
      isWrapper(whole) && typeof whole.get("schema") !== "string" && !(whole.get("schema") instanceof JsonNumber);
    const key = (wrapped ? whole.get("payload") : whole) ?? new Map<string, Json>();
    return key instanceof Map ? key : null;
  } catch (error) {
    if (error instanceof Malformed) return null;
    throw error;
  }
}

function timeOfRecord({ time }: Message): number {
  return Math.min(Math.max(time, 1) * 1000, MAX_TIME);
}

function timeOf(holder: Json | undefined): number | undefined {
  const [micros, millis] = [memberOf(holder, "ts_us"), memberOf(holder, "ts_ms")];
  const time =
    micros instanceof JsonNumber ? Number(micros.text) : millis instanceof JsonNumber ? Number(millis.text) * 1000 : 0;
  return time >= 1 && time <= MAX_TIME ? Math.floor(time) : undefined;
}
