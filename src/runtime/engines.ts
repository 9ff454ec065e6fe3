import type { DestinationDefinition, SourceDefinition } from "../domain/pipeline.ts";
import { parseServerUrl } from "../domain/url.ts";

const ENGINES: Readonly<Record<string, string>> = { postgresql: "postgres", mariadb: "mysql" };

function engineOf({ url }: { readonly url: string }): string {
  const { scheme } = parseServerUrl(url);
  return ENGINES[scheme] ?? scheme;
}

/** Then the destination can hold every value of the source, such as MySQL's zero dates. */
export function sameEngine(source: SourceDefinition, destination: DestinationDefinition): boolean {
  return engineOf(source) === engineOf(destination);
}

/** What Postgres calls a schema is a database in MySQL, so between the two the source's name is a poor default. */
export function withDefaultSchema(source: SourceDefinition, destination: DestinationDefinition): DestinationDefinition {
  if (destination.schema !== undefined) return destination;
  if (engineOf(destination) === "mysql") return { ...destination, schema: parseServerUrl(destination.url).database };
  const intoPublic = engineOf(source) === "mysql" && engineOf(destination) === "postgres";
  return intoPublic ? { ...destination, schema: "public" } : destination;
}
