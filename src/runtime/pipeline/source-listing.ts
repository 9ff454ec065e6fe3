import { keepUrlSecrets } from "../../config/definition/secrets.ts";
import { FlowError } from "../../domain/errors.ts";
import type { SourceDefinition } from "../../domain/pipeline.ts";
import type { SourceListing } from "../../domain/source-listing.ts";
import type { Supervisor } from "../supervisor.ts";

/** Lists what a source has. The pipeline `id` lends its password to a redacted URL, for the same server and user only. */
export async function listSource(
  supervisor: Supervisor,
  { id, source: written }: { readonly id?: string; readonly source: Pick<SourceDefinition, "url" | "tables"> },
  signal: AbortSignal,
): Promise<SourceListing> {
  const pipeline = id === undefined ? undefined : await supervisor.find(id);
  await pipeline?.refresh();
  const url = keepUrlSecrets(written.url, "source", pipeline?.lifecycle.definition);
  const source = supervisor.node.createSource({ ...written, url });
  if (!source.list)
    throw new FlowError("source.option", "this kind of source cannot list its tables.", "Name them in source.tables.");
  const listing = await source.list(signal);
  return { ...listing, items: listing.items.toSorted((a, b) => (unquoted(a.name) < unquoted(b.name) ? -1 : 1)) };
}

function unquoted(name: string): string {
  return name.replaceAll('"', "").toLowerCase();
}
