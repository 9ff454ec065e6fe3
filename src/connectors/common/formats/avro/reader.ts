import { parseJson } from "../../../../values/json.ts";
import { type Document, type FramedReader, RecordSchema } from "../debezium/decode/documents.ts";
import { Malformed, Misread, UnknownSchema } from "../debezium/decode/malformed.ts";
import { FRAME_BYTES, schemaIdOf } from "./framing.ts";
import type { SchemaRegistry } from "./registry.ts";
import { type AvroType, InvalidSchema, parseSchema } from "./schema.ts";
import { connectSchemaOf } from "./to-connect.ts";
import { jsonConverter } from "./to-json.ts";
import { readWire, wireTypeOf } from "./wire.ts";

type Read = (bytes: Buffer, isOwn: boolean) => Document;

const MAX_CACHED = 2000;
const SAME_REGISTRY = "Point source.registry at the registry that the topic's writer uses.";
const CONFLUENT_FRAMING =
  "Apicurio's converter needs apicurio.registry.as-confluent=true, headers.enabled=false and use-id=contentId.";

/** Reads Avro in Confluent's framing as the JSON and the schema that Kafka Connect's JSON converter would write. */
export class AvroReader implements FramedReader {
  readonly #schemas = new Map<number, Read | Malformed>();

  constructor(private readonly registry: Pick<SchemaRegistry, "schemaOf">) {}

  /** Fetches the schemas of these keys and values. Call it before they are read. */
  async prepare(parts: Iterable<Buffer | null>): Promise<void> {
    if (this.#schemas.size > MAX_CACHED) this.#schemas.clear();
    // A replica of the registry may lag, so an id that it did not know is asked for again.
    for (const [id, read] of this.#schemas) if (read instanceof UnknownSchema) this.#schemas.delete(id);
    for (const part of parts) {
      const id = schemaIdOf(part);
      if (id !== undefined && !this.#schemas.has(id)) this.#schemas.set(id, await this.#load(id));
    }
  }

  read(bytes: Buffer, isOwn: boolean): Document {
    const id = schemaIdOf(bytes);
    if (id === undefined) throw this.unframed();
    const read = this.#schemas.get(id)!;
    if (read instanceof Malformed) throw read;
    return read(bytes, isOwn);
  }

  unframed(): Malformed {
    const fix = `Publish the topic with io.confluent.connect.avro.AvroConverter. ${CONFLUENT_FRAMING}`;
    return new Misread("it is neither Avro in Confluent's framing nor JSON", fix);
  }

  async #load(id: number): Promise<Read | Malformed> {
    const found = await this.registry.schemaOf(id);
    if (!found)
      return new UnknownSchema(`the registry has no schema with the id ${id}`, `${SAME_REGISTRY} ${CONFLUENT_FRAMING}`);
    if (found.type !== "AVRO") {
      const format = found.type === "PROTOBUF" ? "Protobuf" : found.type === "JSON" ? "JSON Schema" : "another format";
      const fix = "Publish the topic with Kafka Connect's AvroConverter or JsonConverter.";
      return new Misread(`its schema ${id} is for ${format}, and only Avro and plain JSON can be read`, fix);
    }
    try {
      const [schema, ...referenced] = [found.text, ...found.referenced].map((text): unknown => JSON.parse(text));
      return readerOf(id, parseSchema(schema, referenced));
    } catch (error) {
      const reason = error instanceof InvalidSchema ? error.message : "is not a valid Avro schema";
      return new Misread(`its schema ${id} ${reason}`, "Correct what writes the topic.");
    }
  }
}

function readerOf(id: number, type: AvroType): Read {
  const wire = wireTypeOf(type);
  const schema = new RecordSchema(parseJson(JSON.stringify(connectSchemaOf(type))));
  const [foreign, own] = [jsonConverter(type, false), jsonConverter(type, true)];
  return (bytes, isOwn) => {
    const value = readWire(wire, bytes, FRAME_BYTES);
    if (value === undefined) throw new Misread(`it is not Avro of its schema ${id}`, SAME_REGISTRY);
    return { payload: (isOwn ? own : foreign)(value), schema };
  };
}
