import type { Mode } from "./pipeline.ts";
import type { TableName } from "./table-name.ts";

/** Types and values are spelled as Postgres spells them, whichever database they come from. */
export interface Column {
  /** Stays the same through renames, and is never used again after a drop. */
  readonly id: number;
  readonly name: string;
  /** As `format_type` prints it, qualified unless it is built in: `numeric(12,2)`, `public.mood[]`. */
  readonly type: string;
  /** The value that the column has in rows from before it was added. */
  readonly fill?: string;
  /** The SQL expression of a generated column, where any Postgres can compute it. */
  readonly generated?: string;
  /** For a generated column, the ids of the columns that it may be computed from. */
  readonly computedFrom?: readonly number[];
  /** For a source that cannot tell a rename from a drop: the ids of the columns that went just as this one came. */
  readonly successorOf?: readonly number[];
  /** What of the source's locale that expression depends on: which characters are letters, or how texts sort. */
  readonly locale?: { readonly letters?: string; readonly order?: string };
  /** The log never carries its value: a streamed row has NULL in its place. */
  readonly unlogged?: true;
  /** Its type at the source, which a destination of the same engine keeps. `type` is as in `int unsigned`. */
  readonly native?: {
    readonly engine: "mysql";
    readonly type: string;
    readonly charset?: string;
    readonly collation?: string;
  };
  /** A destination never adds this constraint, but drops its own when the source does. */
  readonly notNull?: true;
}

/** A type that is not built in. `name` is qualified and quoted, as in `Column.type`. */
export type UserType = { readonly id: string; readonly name: string; readonly schema: string } & (
  | { readonly kind: "enum"; readonly labels: readonly { readonly id: string; readonly label: string }[] }
  | { readonly kind: "domain"; readonly base: string }
  /** `table` is the id of the table whose row type it is. */
  | { readonly kind: "composite"; readonly fields: readonly Column[]; readonly table?: string }
  | { readonly kind: "range"; readonly subtype: string; readonly multirange: string; readonly collation?: string }
  | { readonly kind: "extension"; readonly extension: string }
);

/** A table's layout at one moment. Rows hold a value for each column, in this order. */
export interface Shape extends TableName {
  /** Stays the same through renames. */
  readonly id: string;
  readonly columns: readonly Column[];
  /** Indexes of the columns by which a change finds its row. Empty: only the whole row does. */
  readonly key: readonly number[];
  /** Indexes of the primary key's columns. They can differ from `key`, since a replica identity may be another index. */
  readonly primaryKey: readonly number[];
  /** The user-defined types that the columns use, each after the ones that it is built from. */
  readonly types: readonly UserType[];
  /** Set if foreign keys change its rows without a trace in the log: their columns' ids, and whether any updates a row. */
  readonly cascades?: { readonly columns: readonly number[]; readonly updates: boolean };
  /** In a table's first definition: the id of the captured table that it was a partition of. */
  readonly detachedFrom?: string | undefined;
}

/** A table as the destination holds it: mapped names, and the columns that its mode adds. */
export interface Target extends Shape {
  readonly mode: Mode;
  /** Deletes or truncates are ignored, so it is meant to hold rows that the source lacks. */
  readonly keepsRows: boolean;
  /** Set in a merged table. Whatever is done to the target's rows is done to this tenant's alone. */
  readonly tenant?: Tenant;
}

/** The rows of a merged table that have this value in this column. */
export interface Tenant {
  readonly column: string;
  readonly value: string;
}

/** A shape that has only a name, for asking what a mapping does with a table of that name. */
export function shapeNamed({ schema, name }: TableName): Shape {
  return { id: "", schema, name, columns: [], key: [], primaryKey: [], types: [] };
}

/** A table that somebody else may have made. */
export interface TableOutline {
  readonly columns: readonly Pick<Column, "name" | "type">[];
  readonly primaryKey: readonly string[];
  /** Set if a naming is in effect, which cannot be undone: gives a source's column the name that it has here. */
  readonly nameOf?: (column: string) => string;
}

export const DELETED_AT = "_deleted_at";
const TIME = "timestamp with time zone";

/** They are negative, so no column of a source has the same. */
export const MODE_COLUMN_IDS = { deletedAt: -1, operation: -2, position: -3, committedAt: -4 };

/** The columns that each mode adds. */
export const MODE_COLUMNS: Readonly<Record<Mode, readonly Column[]>> = {
  mirror: [],
  "soft-delete": [{ id: MODE_COLUMN_IDS.deletedAt, name: DELETED_AT, type: TIME }],
  append: [
    { id: MODE_COLUMN_IDS.operation, name: "_op", type: "text" },
    { id: MODE_COLUMN_IDS.position, name: "_position", type: "text" },
    { id: MODE_COLUMN_IDS.committedAt, name: "_committed_at", type: TIME },
  ],
};
