// The form in which a MySQL or MariaDB source hands its structure to another engine. All names are the source's, and
// all meanings are MySQL's.

import type { Naming } from "./naming.ts";
import type { CarriedTable, SourceStructure, StructureItem } from "./structure.ts";
import type { TableName } from "./table-name.ts";

export const MYSQL_FORM = "mysql";

export interface MysqlStructure extends SourceStructure {
  readonly form: typeof MYSQL_FORM;
  readonly onlyIndexes: boolean;
  readonly naming: Naming;
  readonly tables: readonly MysqlTable[];
  /** Views, routines, triggers, events and sequences, which no other engine can run. */
  readonly programs: readonly StructureItem[];
}

export interface MysqlTable extends CarriedTable, MysqlTableRules {
  /** A mapping lets only some of its rows through. */
  readonly filtered: boolean;
  /** The next value of its AUTO_INCREMENT column. */
  readonly nextValue: string;
}

/** What SHOW CREATE TABLE says beyond the types of the columns. */
export interface MysqlTableRules {
  readonly columns: readonly MysqlColumn[];
  readonly indexes: readonly MysqlIndex[];
  readonly checks: readonly MysqlCheck[];
  readonly foreignKeys: readonly MysqlForeignKey[];
  readonly comment: string;
  /** Whatever else it has, such as partitions or a full-text index. */
  readonly others: readonly (Written & { readonly kind: string })[];
}

export interface Written {
  readonly name: string;
  /** Its line in SHOW CREATE TABLE. */
  readonly text: string;
}

export interface MysqlColumn extends Written {
  readonly nullable: boolean;
  /** It is the AUTO_INCREMENT column. */
  readonly counts: boolean;
  readonly comment: string;
  readonly default?: Expression;
  readonly onUpdate?: Expression;
  readonly generated?: Expression;
  /** Those of an ENUM or SET. `values` is null if the catalog does not show them exactly. */
  readonly labels?: { readonly several: boolean; readonly values: readonly string[] | null };
  /** Set if its type takes fewer numbers than the one in the table's shape. */
  readonly range?: { readonly least: string; readonly most: string | null };
}

export interface MysqlIndex extends Written {
  readonly primary: boolean;
  readonly unique: boolean;
  readonly comment: string;
  /** With `prefix`, only so many characters or bytes of a column are indexed. */
  readonly parts: readonly { readonly value: Expression; readonly prefix?: number; readonly descending: boolean }[];
}

export interface MysqlCheck extends Written {
  readonly condition: Expression;
}

export type KeyAction = "cascade" | "set null" | "restrict";

export interface MysqlForeignKey extends Written {
  readonly columns: readonly string[];
  readonly parent: TableName;
  readonly parentColumns: readonly string[];
  readonly onDelete: KeyAction;
  readonly onUpdate: KeyAction;
}

export type Expression =
  | { readonly kind: "column"; readonly name: string }
  | { readonly kind: "string" | "number" | "bits" | "hex"; readonly value: string }
  /** An operator too, as in `<=` or `is null`. The name is in lower case. */
  | { readonly kind: "call"; readonly name: string; readonly args: readonly Expression[] }
  | { readonly kind: "null" }
  /** It could not be read with certainty. */
  | { readonly kind: "unknown" };
