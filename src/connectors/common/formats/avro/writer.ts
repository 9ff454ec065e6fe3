import { FlowError } from "../../../../domain/errors.ts";
import type { DestinationDefinition } from "../../../../domain/pipeline.ts";
import type { ChangeRecord } from "../../../../domain/record.ts";
import { formatTableName, sameTable } from "../../../../domain/table-name.ts";
import type { Shape } from "../../../../domain/table.ts";
import { type Json, type JsonObject, parseJson, printJson } from "../../../../values/json.ts";
import { Header, TABLE_IDENTIFIER } from "../debezium/vocabulary.ts";
import { framed } from "./framing.ts";
import type { ConnectSchema } from "./from-connect.ts";
import type { SchemaRegistry } from "./registry.ts";
import { type Loss, Transcoder, unfitError } from "./transcoder.ts";

export interface AvroOptions {
  /** Whether each table has a topic to itself. */
  readonly perTable: boolean;
  readonly decimals: DestinationDefinition["decimals"];
  readonly unfit: DestinationDefinition["unfit"];
}

export interface AvroRecord extends ChangeRecord {
  /** The columns whose values were replaced. They are to be counted once the record is sent. */
  readonly replaced: ReadonlySet<string>;
}

interface Registered {
  /** What the JSON of this schema begins with, up to its payload. */
  readonly start: string;
  readonly id: number;
  readonly transcoder: Transcoder;
}

const [SCHEMA_START, PAYLOAD_START] = ['{"schema":', ',"payload":'];
/** The schema of the key that a record without one gets in a compacted topic. */
const RECORD_KEY: ConnectSchema = {
  type: "struct",
  fields: [{ type: "string", field: TABLE_IDENTIFIER }],
  name: "syncflow.RecordKey",
};

/**
 * Rewrites records of `{schema, payload}` as Avro in Confluent's framing, as a converter does in Kafka Connect. Each
 * schema is registered before its first record.
 */
export class AvroWriter {
  readonly #registered = new WeakMap<Shape, Registered[]>();
  /** The table that each subject is for. */
  readonly #owners = new Map<string, Shape>();

  constructor(
    private readonly registry: Pick<SchemaRegistry, "register">,
    private readonly options: AvroOptions,
  ) {}

  async rewrite(record: ChangeRecord, topic: string): Promise<AvroRecord> {
    const { table, key, value } = record;
    const headers = { ...record.headers };
    for (const name of [Header.oldKey, Header.newKey]) if (headers[name]) headers[name] = payloadOf(headers[name]);
    // Two keys that differ only in what Avro loses would be taken for one.
    const refuse = ({ column }: Loss) => {
      throw unfitError(table, column);
    };
    const replaced = new Set<string>();
    const replace = (loss: Loss) => {
      if (loss.isNeeded && this.options.unfit !== "replace") refuse(loss);
      if (loss.isNeeded) replaced.add(loss.column);
      headers[Header.exact] = withExact(headers[Header.exact], loss);
    };
    return {
      ...record,
      key: key === null ? null : await this.#write(table, key.toString(), topic, "key", refuse),
      value: value === null ? null : await this.#write(table, value.toString(), topic, "value", replace),
      headers,
      replaced,
    };
  }

  async #write(
    table: Shape,
    json: string,
    topic: string,
    part: "key" | "value",
    onLoss: (loss: Loss) => void,
  ): Promise<Buffer> {
    const known = this.#registered.get(table)?.find(({ start }) => json.startsWith(start));
    const { start, id, transcoder } = known ?? (await this.#register(table, json, topic, part));
    return framed(id, transcoder.write(parseJson(json.slice(start.length, -1)) as JsonObject, onLoss));
  }

  async #register(table: Shape, json: string, topic: string, part: "key" | "value"): Promise<Registered> {
    const end = json.indexOf(PAYLOAD_START);
    const schema = JSON.parse(json.slice(SCHEMA_START.length, end)) as ConnectSchema | null;
    const transcoder = new Transcoder(table, schema ?? RECORD_KEY, this.options.decimals === "string");
    // The versions of a subject must be compatible, so tables that share a topic cannot share one.
    const subject = `${topic}-${this.options.perTable && schema ? part : transcoder.name}`;
    if (schema && !this.options.perTable) this.#claim(subject, table);
    const id = await this.registry.register(subject, transcoder.text, formatTableName(table));
    const registered = { start: json.slice(0, end + PAYLOAD_START.length), id, transcoder };
    this.#registered.set(table, [...(this.#registered.get(table) ?? []), registered]);
    return registered;
  }

  #claim(subject: string, table: Shape) {
    const owner = this.#owners.get(subject);
    this.#owners.set(subject, table);
    if (!owner || owner.id === table.id || sameTable(owner, table)) return;
    const message = `the tables ${formatTableName(owner)} and ${formatTableName(table)} would both have the subject ${subject}, since Avro allows only A to Z, digits and _.`;
    throw new FlowError(
      "destination.avro-names",
      message,
      "Rename one with `to` in a mapping, and start the pipeline.",
    );
  }
}

function payloadOf(json: string): string {
  return json.slice(json.indexOf(PAYLOAD_START) + PAYLOAD_START.length, -1);
}

/** Adds a value to the header `syncflow.exact`, unless that has it already. */
function withExact(header = '{"before":null,"after":null}', { side, column, text }: Loss): string {
  const exact = parseJson(header) as JsonObject;
  const values = (exact.get(side) ?? new Map<string, Json>()) as JsonObject;
  if (!values.has(column)) exact.set(side, values.set(column, text()));
  return printJson(exact);
}
