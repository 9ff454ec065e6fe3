import type { SourceTable } from "../../../../domain/source-table.ts";
import { catalogStateOf } from "../catalog/catalog-state.ts";
import { keepsLogged, unbrokenRoutes } from "../catalog/routes.ts";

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
