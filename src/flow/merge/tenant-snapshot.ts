import type { Destination } from "../../domain/destination.ts";
import { wholeTable } from "../../domain/merge.ts";
import type { ComparedTable, RetypedColumn, SnapshotReader } from "../../domain/snapshot-reader.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Target } from "../../domain/table.ts";
import { withScope } from "../../lib/signals.ts";
import { shifted, withTenantColumn } from "./tenant-target.ts";

/** Reads each table as one tenant's rows. */
export async function tenantSnapshot(destination: Destination, signal: AbortSignal): Promise<SnapshotReader> {
  const reader = await destination.snapshot!(signal);
  const byTable = new Map<string, Promise<readonly RetypedColumn[]>>();

  async function unlikeUnion(target: Target): Promise<readonly RetypedColumn[]> {
    const { tables } = await withScope((scope) => destination.inspect([wholeTable(target)], scope), signal);
    const union = tables[0]?.owner?.ownership.target;
    if (!union) return [];
    const whole = { ...union, id: `${target.id} whole`, tenant: target.tenant! };
    return (await reader.open({ target: whole, key: whole.key, transformed: false }))?.retyped ?? [];
  }

  /** A column may be wider than this tenant's. It counts as retyped only if the union does not have that type either. */
  async function retypedAmong(unlikeOwn: readonly RetypedColumn[], target: Target): Promise<RetypedColumn[]> {
    if (unlikeOwn.length === 0) return [];
    const table = formatTableName(target);
    if (!byTable.has(table)) byTable.set(table, unlikeUnion(withTenantColumn(target)));
    return (await byTable.get(table)!).filter(({ name }) => unlikeOwn.some((column) => column.name === name));
  }

  return {
    async open(table) {
      const rows = await reader.open(stored(table));
      if (!rows?.retyped.length) return rows;
      const unionsRead = byTable.size;
      const retyped = await retypedAmong(rows.retyped, table.target);
      // A reader has one table open at a time.
      const reopened = byTable.size === unionsRead ? rows : await reader.open(stored(table));
      return reopened && { ...reopened, retyped };
    },
    ...(reader.sumSmall && {
      async sumSmall(tables) {
        const sums = await reader.sumSmall!(tables.map(stored));
        for (const { target } of tables) {
          const sum = sums.get(target.id);
          if (sum) sums.set(target.id, { ...sum, retyped: await retypedAmong(sum.retyped, target) });
        }
        return sums;
      },
    }),
  };
}

function stored<Table extends ComparedTable>(table: Table): Table {
  return { ...table, target: withTenantColumn(table.target), key: shifted(table.key) };
}
