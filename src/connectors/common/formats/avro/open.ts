// The Avro library is loaded only once a pipeline uses it.
import type { AvroReader } from "./reader.ts";
import { SchemaRegistry } from "./registry.ts";
import type { AvroOptions, AvroWriter } from "./writer.ts";

export async function openAvroReader(registry: string, signal: AbortSignal): Promise<AvroReader> {
  const { AvroReader } = await import("./reader.ts");
  return new AvroReader(new SchemaRegistry(registry, "source", signal));
}

export async function openAvroWriter(registry: string, options: AvroOptions, signal: AbortSignal): Promise<AvroWriter> {
  const { AvroWriter } = await import("./writer.ts");
  return new AvroWriter(new SchemaRegistry(registry, "destination", signal), options);
}
