import type { SourceListing } from "../../../domain/source-listing.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import type { SourceContext } from "./context.ts";

export async function listTables({ catalogReader, selection }: SourceContext): Promise<SourceListing> {
  const items = (await catalogReader.read()).tables.map(({ definition }) => ({
    name: formatTableName(definition),
    columns: definition.fields.map(({ id, name, type, generated }) => ({
      name,
      type,
      key: definition.key.includes(id),
      generated: generated === true,
    })),
  }));
  return { kind: "tables", schema: selection.database ?? null, items };
}
