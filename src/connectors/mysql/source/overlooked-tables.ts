import type { SourceTable } from "../../../domain/source-table.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import { type CatalogState, catalogStateOf } from "./catalog-state.ts";
import type { Catalog } from "./catalog.ts";
import type { TableTracker } from "./table-tracker.ts";

/**
 * A cut reads the catalog when the tracked tables are `before`, and the stream may then show that one was renamed. If no
 * pattern matches its new name, the catalog lacks it. It goes on as the stream knows it, until the next cut.
 */
export function overlookedTables(
  catalog: Catalog,
  before: readonly CatalogState[],
  tracker: TableTracker,
): SourceTable[] {
  const nameOf = ({ definition }: Pick<CatalogState, "definition">): string => formatTableName(definition);
  const lookedFor = new Set([...catalog.tables, ...before].map(nameOf));
  const overlooked = new Set(
    tracker
      .present()
      .map(nameOf)
      .filter((name) => !lookedFor.has(name)),
  );
  return tracker.tables().flatMap((table) => {
    const { state, definition } = catalogStateOf(table);
    if (state === "gone" || !overlooked.has(formatTableName(definition))) return [];
    return { ...table, shape: { ...table.shape, schema: definition.schema, name: definition.name } };
  });
}
