import type { TableRules } from "../../../../domain/table-rules.ts";
import type { Connection } from "../../connection.ts";
import { type CheckRow, checksOf, type PartitionRow, partitionTreeOf } from "../../rule-queries.ts";
import { readRowsNeededByValues } from "../../structure/data/rows.ts";

export async function readTableRules(connection: Connection, tableId: string): Promise<TableRules | null> {
  const oid = Number(tableId);
  const [table, ...partitions] = await connection.query<PartitionRow>(partitionTreeOf(oid));
  if (!table) return null;
  const checks = await connection.query<CheckRow>(checksOf([oid]));
  const extensionRows = await readRowsNeededByValues(connection);
  return { table, checks, partitionKey: table.partitionKey, partitions, extensionRows };
}
