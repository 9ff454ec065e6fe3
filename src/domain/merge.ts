// Under `destination.merge`, many source tables share one table. Each has the rows with its value in one column.
import { FlowError } from "./errors.ts";
import type { OwnedTable, Ownership, TableOwner, TableUse } from "./ownership.ts";
import type { TableName } from "./table-name.ts";
import type { Column, Target, Tenant } from "./table.ts";

export const TENANT_COLUMN_ID = -5;
/** With a schema's name in it, a value stays within what an engine declares for the column. */
export const LONGEST_TENANT_PATTERN = 120;
export const SCHEMA_PLACEHOLDER = "{schema}";

/** A table as a whole, in place of one tenant's rows. No tenant has an empty value. */
export function wholeTable(target: Target): Target {
  return { ...target, id: "", tenant: { column: target.tenant!.column, value: "" } };
}

export function tenantColumn({ column }: Tenant): Column {
  return { id: TENANT_COLUMN_ID, name: column, type: "text" };
}

/** What a database needs beyond `SetWriter` to hold merged tables. All of it is for the open transaction. */
export interface Merging {
  readonly records: MergeRecords;
  readonly rows: TenantRows;
  /** When a `real` column is widened, its 0.1 becomes 0.10000000149011612. */
  readonly widensFloatsInBinary?: true;
}

/** There is a record for each tenant of a table, and one for the table as a whole, with the union of their columns. */
export interface MergeRecords {
  /** Until the commit, no other pipeline changes a merged table's definition, or who writes it. */
  lock(): Promise<void>;
  /** This pipeline's records. A table that it writes without `merge` is among them, with no tenant. */
  load(): Promise<{ readonly ownerships: readonly Ownership[]; readonly uses: readonly TableUse[] }>;
  /** Who writes the rows of the target's tenant, or last did. */
  ownerOf(target: Target): Promise<TableOwner | undefined>;
  /** Replaces any record of that tenant. Without `use`, it is retired. */
  save(ownership: Ownership, use?: TableUse): Promise<void>;
  remove(target: Target): Promise<void>;
  /** It commits when the engine's DDL does. */
  saveWhole(ownership: Ownership, isNew: boolean): Promise<void>;
  /** The records of whole tables that have a `generation`. It needs no transaction. */
  laterGenerations(): Promise<Ownership[]>;
  /** Whether a source still writes the column. With `beside`, that tenant does not count. */
  isWritten(table: TableName, column: string, beside?: Target): Promise<boolean>;
}

/** A column gets a value, or what the column `from` held before any was assigned. */
export type Assignment = { readonly column: Column } & ({ readonly value: string | null } | { readonly from: string });

/** The tables have the tenant's column first. Only the rows of `target.tenant` are changed. */
export interface TenantRows {
  /** Looks at the table anew, since others alter it too. A column that it lacks is passed over. */
  assign(table: OwnedTable, assignments: readonly Assignment[]): Promise<void>;
  /** For an engine that keeps the rows that were replaced: has the commit remove those, with their hidden values. */
  purge?(target: Target): Promise<void>;
  /** Whatever the table's mode. Does nothing if the table does not exist. */
  remove(target: Target): Promise<void>;
  /** Unlike a table's description, it sees what the open transaction has done. The table must exist. */
  holdsRows(target: Target): Promise<boolean>;
  /** Whether any other tenant has a value in the column. */
  othersHaveValues(target: Target, column: string): Promise<boolean>;
}

export function mergeEdited(): FlowError {
  return new FlowError(
    "pipeline.merge-edited",
    "destination.merge was added or removed, or has another column, after the pipeline had written its tables.",
    "Undo that edit. To change it, make a new pipeline that writes to another schema.",
  );
}
