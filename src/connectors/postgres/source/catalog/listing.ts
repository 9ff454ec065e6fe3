import type { SourceListing } from "../../../../domain/source-listing.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import type { Connection } from "../../connection.ts";
import { TableSelection } from "../publishing/table-selection.ts";
import { readRelations } from "./relations.ts";
import { keyNames } from "./tables.ts";

/** Lists the tables that `*` would choose, so a partition is part of its root. */
export async function listTables(connection: Connection): Promise<SourceListing> {
  const trees = new TableSelection({ url: "" }).select(await readRelations(connection));
  const items = trees.map((tree) => {
    const key = keyNames(tree, { logsGenerated: true });
    return {
      name: formatTableName(tree.table),
      columns: tree.table.columns.map(({ name, type, generated }) => ({
        name,
        type,
        key: key.includes(name),
        generated: generated !== "",
      })),
    };
  });
  return { kind: "tables", schema: null, items };
}
