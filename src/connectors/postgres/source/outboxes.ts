// Of an outbox, only the inserts matter. It needs no replica identity, and no copy after its rows are removed.

import type { SourceDefinition } from "../../../domain/pipeline.ts";
import type { SourceTable } from "../../../domain/source-table.ts";
import { parseTableName, sameTable, type TableName } from "../../../domain/table-name.ts";
import { catalogStateOf } from "./catalog-state.ts";
import { keepsLogged, unbrokenRoutes } from "./routes.ts";

export function isOutbox({ outboxes = [] }: SourceDefinition, table: TableName): boolean {
  return outboxes.some((name) => sameTable(parseTableName(name)!, table));
}

/** See `Cut.loggedEveryInsert`. The rows that a table brings along when it is attached were not inserted into the outbox. */
export function loggedEveryInsert(known: SourceTable, current: SourceTable): boolean {
  const earlier = new Map(catalogStateOf(known).leaves.map((leaf) => [leaf.oid, leaf]));
  return catalogStateOf(current).leaves.every(({ oid, filenode, proof }) => {
    const before = earlier.get(oid);
    // A new partition is in the log from its first row if it is covered by more than its own name.
    if (!before) return !proof!.routes.every(keepsLogged);
    const routes = before.proof ? unbrokenRoutes(before.proof, proof!) : [];
    return routes.some(keepsLogged) || (routes.length > 0 && filenode === before.filenode);
  });
}
