import { isUtf8 } from "node:buffer";
import { type Json, type JsonObject, memberOf, textOf } from "../../../../../values/json.ts";
import { columnsOfRow, columnsOfSchema, type Declared } from "./by-schema.ts";
import { Malformed, Misread, parseRecordJson } from "./malformed.ts";

/** A record's key or value, as Kafka Connect's JSON converter writes it. */
export interface Document {
  readonly payload: Json;
  readonly schema: RecordSchema | null;
}

/** Reads the records that begin with the id of a schema in a registry. */
export interface FramedReader {
  /** `isOwn` says that SyncFlow wrote the record. Throws Malformed. */
  read(bytes: Buffer, isOwn: boolean): Document;
  /** The error for bytes that are neither framed nor JSON. */
  unframed(): Malformed;
}

const [SCHEMA_START, PAYLOAD_START] = ['{"schema":', ',"payload":'];
const MAX_CACHED = 2000;

/** A Kafka Connect schema. It gives the same columns each time, so a table can tell that nothing has changed. */
export class RecordSchema {
  #ofEnvelope: Declared | undefined;
  #ofRow: Declared | undefined;

  constructor(private readonly json: Json) {}

  get name(): string | undefined {
    return textOf(memberOf(this.json, "name"));
  }

  /** The columns in an envelope's rows. */
  get envelopeColumns(): Declared | null {
    return (this.#ofEnvelope ??= columnsOfSchema(this.json)).size > 0 ? this.#ofEnvelope : null;
  }

  /** The columns of a key or a flattened row. */
  get rowColumns(): Declared | null {
    return (this.#ofRow ??= columnsOfRow(this.json)).size > 0 ? this.#ofRow : null;
  }
}

/** Reads keys and values. Schemas repeat from record to record, so each is parsed only once. */
export class DocumentReader {
  readonly #schemas = new Map<string, RecordSchema>();

  constructor(private readonly framed?: FramedReader) {}

  /** Throws Malformed. */
  read(bytes: Buffer, isOwn: boolean): Document {
    if (bytes[0] === 0 && this.framed) return this.framed.read(bytes, isOwn);
    if (bytes[0] === 0)
      throw new Misread("it looks like Avro", "Set source.registry to the URL of the topic's schema registry.");
    try {
      if (!isUtf8(bytes)) throw new Malformed("it is not UTF-8");
      return this.#unwrap(bytes.toString());
    } catch (error) {
      throw error instanceof Malformed && this.framed ? this.framed.unframed() : error;
    }
  }

  /** Takes the payload out of `{schema, payload}`. A schema that was seen before is found by its text. */
  #unwrap(text: string): Document {
    const boundary = text.startsWith(SCHEMA_START) && text.endsWith("}") ? text.indexOf(PAYLOAD_START) : -1;
    const schemaText = boundary < 0 ? "" : text.slice(SCHEMA_START.length, boundary);
    const known = this.#schemas.get(schemaText);
    if (known) return { payload: parseRecordJson(text.slice(boundary + PAYLOAD_START.length, -1)), schema: known };

    const whole = parseRecordJson(text);
    if (!isWrapper(whole)) return { payload: whole, schema: null };
    const schema = new RecordSchema(whole.get("schema")!);
    // If `payload` occurs twice, the first may lie inside the schema, so the schema's text is not known. And a flattened
    // row may begin with a column `schema` that is NULL.
    if (boundary > 0 && boundary === text.lastIndexOf(PAYLOAD_START) && whole.get("schema") !== null)
      remember(this.#schemas, schemaText, schema);
    return { payload: whole.get("payload")!, schema };
  }
}

export function remember<Value>(cache: Map<string, Value>, key: string, value: Value): Value {
  if (cache.size >= MAX_CACHED) cache.clear();
  cache.set(key, value);
  return value;
}

/** A key or a flattened row may have just the columns `schema` and `payload`, but then neither is an object. */
function isWrapper(value: Json): value is JsonObject {
  if (!(value instanceof Map) || value.size !== 2 || !value.has("payload")) return false;
  const [schema, payload] = [value.get("schema"), value.get("payload")];
  return schema instanceof Map || (schema === null && (payload === null || payload instanceof Map));
}
