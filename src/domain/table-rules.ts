import type { TableName } from "./table-name.ts";

/**
 * What a source demands of a table's rows. A table that someone prepared may have the same rules and still reject one of
 * those rows, or lack the partition for it. The destination then asks for these, to tell its own rules from the source's.
 */
export interface TableRules {
  readonly table: TableName;
  readonly checks: readonly SourceCheck[];
  /** The table's partition key, as in `RANGE (id)`. Null if it is not partitioned. */
  readonly partitionKey: string | null;
  /** At every level. */
  readonly partitions: readonly SourcePartition[];
  readonly extensionRows: readonly ExtensionRows[];
}

/** The user's rows in an extension's table that the extension's values refer to, such as PostGIS's spatial references. */
export interface ExtensionRows extends TableName {
  readonly extension: string;
  /** An array of objects. */
  readonly json: string;
}

/** A check of the table, of one of its partitions, or of a domain that it uses. */
export interface SourceCheck {
  readonly name: string;
  /** As Postgres prints it, with qualified names and without `NOT VALID`. */
  readonly definition: string;
  /** The columns that it reads. */
  readonly columns: readonly string[];
}

export interface SourcePartition extends TableName {
  /** Null directly under the table. */
  readonly parent: TableName | null;
  /** As in `FOR VALUES IN (1)`. */
  readonly bound: string;
  readonly partitionKey: string | null;
}

/** Asks the source for the rules that a table has now. Null if it is gone. */
export type RulesAtSource = (tableId: string) => Promise<TableRules | null>;
