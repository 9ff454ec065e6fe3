import type { Operation } from "../../../../../domain/change.ts";
import { isAtCut } from "../../../../../domain/position.ts";
import type { TableName } from "../../../../../domain/table-name.ts";
import { JsonNumber, memberOf, textOf, type Json, type JsonObject } from "../../../../../values/json.ts";
import { Header, OPS, TABLE_IDENTIFIER } from "../vocabulary.ts";
import { layoutOfHeaders, type OwnLayout } from "./by-headers.ts";
import type { Declared } from "./by-schema.ts";
import { type Document, DocumentReader, type FramedReader, type RecordSchema, remember } from "./documents.ts";
import * as flat from "./flat.ts";
import { Malformed, Misread, parseRecordJson } from "./malformed.ts";

export interface Message {
  readonly topic: string;
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  /** Milliseconds since 1970. */
  readonly time: number;
  header(name: string): Buffer | undefined;
}

/** One of Debezium's envelopes, or what a flattened record tells of it. Its values are still JSON. */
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
  /** In a tombstone, the columns that its key's schema declares. */
  readonly keyColumns?: Declared | null | undefined;
  /** Set for a flattened record that may be an insert or an update. */
  readonly mayUpdate?: boolean;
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

interface Key {
  /** Null if it names no column. */
  readonly values: JsonObject | null;
  /** The table, as the key names it on a topic of several tables. */
  readonly identifier: string | undefined;
  readonly schema: RecordSchema | null;
}

/** What an envelope and a flattened record tell in different ways. */
type Content = Omit<ChangeEvent, "otherKey" | "own">;

const OPERATIONS = new Map<unknown, Operation>(Object.entries(OPS).map(([name, op]) => [op, name as Operation]));
const NO_KEY: Key = { values: null, identifier: undefined, schema: null };
/** A later time in microseconds would not be exact as a number. */
const MAX_TIME = Number.MAX_SAFE_INTEGER;

/** Reads Debezium's records. Headers repeat from record to record, so each is parsed only once. */
export class EventReader {
  private readonly documents: DocumentReader;
  private readonly layouts = new Map<string, OwnLayout>();

  constructor(
    private readonly format: "debezium" | "flat" = "debezium",
    framed?: FramedReader,
  ) {
    this.documents = new DocumentReader(framed);
  }

  /** Returns null for a tombstone, a heartbeat, a schema change or a transaction's marker. Throws Malformed. */
  read(message: Message): ChangeEvent | null {
    if (message.value === null) return null;
    const own = this.ownPart(message);
    const value = this.documents.read(message.value, own !== null);
    if (value.payload === null) return null;
    const content =
      this.format === "flat" ? this.readFlat(message, value, own) : this.readEnvelope(message, value, own);
    return content && { ...content, otherKey: this.otherKey(message, content.operation), own };
  }

  /**
   * Reads a tombstone as a delete. `tableOf` is given the table's identifier, if the key has one. Returns null if the
   * key names no row, or its table is not known.
   */
  readTombstone(message: Message, tableOf: (identifier?: string) => TableName | undefined): ChangeEvent | null {
    const own = this.ownPart(message);
    const isFlat = this.format === "flat";
    const { values, identifier, schema } = this.keyOf(message.key, own, !isFlat);
    if (!values) return null;
    // Among flattened records, a tombstone may be the only word of a delete, even if it is the first record read.
    const table =
      own?.layout.table ??
      tableOf(identifier) ??
      (isFlat && flat.tableOfPlace(message.topic, identifier, schema?.name));
    if (!table) return null;
    const time = timeOfRecord(message);
    return {
      table,
      origin: null,
      operation: "delete",
      key: values,
      before: null,
      after: null,
      columns: own?.layout.columns ?? null,
      keyColumns: schema?.rowColumns,
      committedAt: time,
      publishedAt: time,
      otherKey: this.otherKey(message, "delete"),
      own,
    };
  }

  private readEnvelope(message: Message, { payload, schema }: Document, own: ChangeEvent["own"]): Content | null {
    const operation = OPERATIONS.get(memberOf(payload, "op"));
    const source = memberOf(payload, "source");
    if (!(operation && source instanceof Map) && own?.layout.table !== null) {
      const key = this.keyOf(message.key, own, true).values;
      if (flat.looksFlat(payload, key) && !flat.isFlatMetadata(payload as JsonObject, key))
        throw new Misread("it is a flattened record, not Debezium's envelope", "Set source.format to flat.");
    }
    if (isMetadata(payload)) return null;
    const { server, database, schemaName, name } = namesIn(source);
    if (!operation || !isName(name) || !isName(schemaName)) {
      const fix =
        "Publish Debezium's envelope, or set source.format to flat for flattened records. Then discard the dead letter.";
      throw new Malformed("it is not a change event with op, source.table and source.schema or source.db", fix);
    }
    const [before, after] = [rowOf(memberOf(payload, "before")), rowOf(memberOf(payload, "after"))];
    if (!after && operation !== "delete" && operation !== "truncate") throw new Malformed("it has no row in after");
    const publishedAt = timeOf(payload) ?? timeOfRecord(message);
    return {
      table: { schema: schemaName, name },
      origin: `${server ?? ""}/${database ?? ""}`,
      operation,
      key: operation === "truncate" ? null : this.keyOf(message.key, own).values,
      before,
      after: operation === "delete" ? null : after,
      columns: own?.layout.columns ?? schema?.envelopeColumns ?? null,
      committedAt: timeOf(source) ?? publishedAt,
      publishedAt,
      source,
    };
  }

  private readFlat(message: Message, { payload, schema }: Document, own: ChangeEvent["own"]): Content | null {
    if (!(payload instanceof Map)) throw new Malformed("it is not an object");
    const key = this.keyOf(message.key, own);
    if (flat.isFlatMetadata(payload, key.values)) return null;
    if (flat.isEnvelope(payload))
      throw new Misread("it is Debezium's envelope, not a flattened record", "Remove source.format.");
    if (own && !own.layout.table)
      throw new Misread("it is a plain record", "Publish the topic in the format debezium or flat.");
    const { row, added } = flat.splitFlat(payload, (name) => message.header(name), own?.layout.columns);
    const source = flat.sourceOf(added);
    const named = namesIn(source);
    const placed = flat.tableOfPlace(message.topic, key.identifier, schema?.name);
    const table = own?.layout.table ?? { schema: named.schemaName ?? placed.schema, name: named.name ?? placed.name };
    if (!isName(table.schema) || !isName(table.name)) throw new Malformed("its table has no usable name");
    const said = flat.isDeleted(added) ? "delete" : OPERATIONS.get(added.get("op"));
    const operation = said ?? (own && isAtCut(own.position) ? "snapshot" : "insert");
    const declared = schema?.rowColumns;
    // Tombstones have only the record's own time, so the others are ordered by that too.
    const publishedAt = timeOfRecord(message);
    return {
      table,
      // A topic's name begins with its server's.
      origin: `${named.server ?? message.topic.split(".", 1)[0]}/${named.database ?? ""}`,
      operation,
      // SyncFlow marks each update of a table without a key.
      mayUpdate: !said && operation === "insert" && own?.layout.key.length !== 0,
      key: operation === "truncate" ? null : key.values,
      before: operation === "delete" ? rowOf(row) : null,
      after: operation === "delete" || operation === "truncate" ? null : rowOf(row),
      columns: own?.layout.columns ?? (declared ? flat.flatColumns(declared) : null),
      committedAt: timeOf(source) ?? publishedAt,
      publishedAt,
      source,
    };
  }

  private otherKey(message: Message, operation: Operation): JsonObject | null {
    const header = message.header(operation === "delete" ? Header.newKey : Header.oldKey);
    // The registry is not asked for a header's schema.
    return header && header[0] !== 0 ? this.keyOf(header, null, true).values : null;
  }

  /** With `ifObject`, a key that is no object counts as none. */
  private keyOf(bytes: Buffer | null, own: ChangeEvent["own"], ifObject = false): Key {
    if (!bytes?.length) return NO_KEY;
    try {
      const { payload, schema } = this.documents.read(bytes, own !== null);
      if (payload === null) return NO_KEY;
      if (payload instanceof Map) {
        const identifier = textOf(payload.get(TABLE_IDENTIFIER));
        payload.delete(TABLE_IDENTIFIER);
        return { values: payload.size > 0 ? payload : null, identifier, schema };
      }
    } catch (error) {
      if (!(error instanceof Malformed)) throw error;
      if (error instanceof Misread && bytes[0] === 0) throw error;
    }
    if (ifObject) return NO_KEY;
    const fix = "Set key.converter to the JsonConverter or the AvroConverter too, and leave the key's fields in it.";
    throw new Malformed("its key is not a JSON object or an Avro record", fix);
  }

  private ownPart(message: Message): ChangeEvent["own"] {
    const columns = message.header(Header.columns)?.toString();
    if (columns === undefined) return null;
    const [id, position, table, types, exact] = [
      Header.id,
      Header.position,
      Header.table,
      Header.types,
      Header.exact,
    ].map((name) => message.header(name)?.toString());
    if (!id || !position) throw new Malformed("it has syncflow.columns, but no id or no syncflow.position");
    const signature = `${table}\n${columns}\n${types}`;
    const layout =
      this.layouts.get(signature) ?? remember(this.layouts, signature, layoutOfHeaders(columns, types, table));
    const replayed = message.header(Header.replayed) !== undefined;
    return { layout, instance: id.split("-", 1)[0]!, position, replayed, exact: exact ? parseRecordJson(exact) : null };
  }
}

function namesIn(source: Json | undefined) {
  const [server, database, schema, name] = ["name", "db", "schema", "table"].map((each) =>
    textOf(memberOf(source, each)),
  );
  return { server, database, schemaName: schema || database, name };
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

function timeOfRecord({ time }: Message): number {
  return Math.min(Math.max(time, 1) * 1000, MAX_TIME);
}

function timeOf(holder: Json | undefined): number | undefined {
  const [micros, millis] = [memberOf(holder, "ts_us"), memberOf(holder, "ts_ms")];
  const time =
    micros instanceof JsonNumber ? Number(micros.text) : millis instanceof JsonNumber ? Number(millis.text) * 1000 : 0;
  return time >= 1 && time <= MAX_TIME ? Math.floor(time) : undefined;
}
