// The flow's rows are the source's. They get their tenant's value here, on their way to the database's own writer.
import type { CopyLanes } from "../../domain/destination.ts";
import type { OwnedTable } from "../../domain/ownership.ts";
import { encodeValue, NEWLINE, type Row, TAB } from "../../domain/row.ts";
import {
  MovesNeeded,
  type RowWrite,
  type SetWriter,
  type TableDefiner,
  targetsOf,
  type Write,
} from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import { behindTenant, shifted, withTenantColumn } from "./tenant-target.ts";

export function tenantWriter(writer: SetWriter, definer: TableDefiner): SetWriter {
  async function send<Result>(
    writes: readonly Write[],
    tableOf: (target: Target) => OwnedTable,
    to: (writes: readonly Write[], tableOf: (target: Target) => OwnedTable) => Promise<Result>,
  ): Promise<Result> {
    const tenants = new Map(targetsOf(writes).map((target) => [withTenantColumn(target), target]));
    try {
      // A writer may also ask about a table of an earlier batch.
      return await to(writes.map(storedWrite), (target) => ({ ...tableOf(target), target, current: target }));
    } catch (error) {
      throw error instanceof MovesNeeded ? new MovesNeeded(tenants.get(error.target)!) : error;
    }
  }

  return {
    definer,
    keepsNoRows: writer.keepsNoRows,
    write: (writes, tableOf) => send(writes, tableOf, (...stored) => writer.write(...stored)),
    ...(writer.commitBatch && {
      commitBatch: (writes, tableOf, commit) =>
        send(writes, tableOf, (...stored) => writer.commitBatch!(...stored, commit)),
    }),
    rulesFor: async (table) => ({ ...(await writer.rulesFor(storedTable(table))), takesBinary: false }),
    async latestRow(table, key, values) {
      const wanted = key.length > 0 ? withTenant(table.target, values) : Buffer.from(`${fieldOf(table.target)}\n`);
      const row = await writer.latestRow(storedTable(table), [0, ...shifted(key)], wanted);
      return row && row.subarray(row.indexOf(TAB) + 1);
    },
    findRows(table, key, filters, limit) {
      const moved = filters.map((filter) => ({ ...filter, place: filter.place + 1 }));
      return writer.findRows(storedTable(table), behindTenant(key), moved, limit);
    },
    startCopy: (table) => writer.startCopy(storedTable(table)),
    finishCopy: (table) => writer.finishCopy(storedTable(table)),
    listKeptRows: (table, id) => writer.listKeptRows(storedTable(table), id),
    hasKeptRows: (id) => writer.hasKeptRows(id),
    endSweep: (tableId) => writer.endSweep(tableId),
    warnings: () => writer.warnings(),
  };
}

export function tenantLanes(lanes: CopyLanes): CopyLanes {
  return { tryCommit: (write, table) => lanes.tryCommit(storedRows(write), storedTable(table)) };
}

/** No column of a merged table is ever renamed, so rows always find theirs by name. */
function storedTable(table: OwnedTable): OwnedTable {
  const target = withTenantColumn(table.target);
  return { ...table, target, current: target };
}

function storedWrite(write: Write): Write {
  return write.kind === "truncate" ? { ...write, targets: write.targets.map(withTenantColumn) } : storedRows(write);
}

function storedRows(write: RowWrite): RowWrite {
  const stored = {
    target: withTenantColumn(write.target),
    rows: write.rows.map((run) => withTenant(write.target, run)),
  };
  return write.kind === "update" ? { ...write, ...stored, columns: shifted(write.columns) } : { ...write, ...stored };
}

function fieldOf({ tenant }: Target): string {
  return encodeValue(tenant!.value);
}

function withTenant(target: Target, rows: Row): Buffer {
  const prefix = Buffer.from(fieldOf(target) + (target.columns.length > 0 ? "\t" : ""));
  const ends: number[] = [];
  for (let end = 0; (end = rows.indexOf(NEWLINE, end) + 1) > 0;) ends.push(end);
  const result = Buffer.allocUnsafe(rows.length + ends.length * prefix.length);
  let [start, at] = [0, 0];
  for (const end of ends) {
    result.set(prefix, at);
    at += prefix.length;
    at += rows.copy(result, at, start, end);
    start = end;
  }
  return result;
}
