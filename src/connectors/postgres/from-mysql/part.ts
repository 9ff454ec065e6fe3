import type { MysqlTable, Written } from "../../../domain/mysql-structure.ts";
import type { StructureItem } from "../../../domain/structure.ts";
import { formatTableName } from "../../../domain/table-name.ts";

/** In the order in which they are made. They are dropped in the opposite order. */
export const PART_KINDS = [
  "column type",
  "not null",
  "default",
  "check",
  "counter",
  "index",
  "foreign key",
  "trigger",
  "comment",
  "column comment",
  "index comment",
] as const;
export type PartKind = (typeof PART_KINDS)[number];

/** One thing that a destination's table is to have. */
export interface Part {
  readonly kind: PartKind;
  readonly table: MysqlTable;
  /** In the destination: that of the column, index, constraint or trigger. Empty for the table's comment. */
  readonly name: string;
  readonly origin: Written;
  /** What it is at the source, if that is another kind of thing. */
  readonly originKind?: string;
  /** The first is the whole of it. Each of the others is tried if the source's rows do not fit the one before. */
  readonly forms: readonly [Form, ...Form[]];
  /** Why it is not carried, if the rows fit none of the forms. */
  readonly lacking: string;
  /** The statements that change the rows so that it fits them, and then make it. They are for a person to run. */
  readonly mend?: string;
}

export interface Form {
  /** The statements that give it to a table, whose name is in SQL. */
  readonly sql: (table: string) => string;
  /** Set if that is one clause of an ALTER TABLE, so that several can share a scan. */
  readonly clause?: string;
  /** What `Present.printed` then is, where that can be told in advance. */
  readonly printed?: string;
  /** What it lacks of the source's. */
  readonly shortfall?: string;
}

/** Gathers what a structure becomes. */
export class Parts {
  readonly wanted: Part[] = [];
  readonly notCarried: StructureItem[] = [];

  add(part: Omit<Part, "lacking">, lacking = "Postgres refuses it, or the source's rows do not fit it."): void {
    this.wanted.push({ ...part, lacking });
  }

  leaveOut(kind: string, table: MysqlTable, origin: Written, why: string): void {
    this.notCarried.push(notCarried(kind, table, origin, why));
  }
}

export const UNTRANSLATABLE = "It cannot be translated with certainty, or a mapping changes a column that it needs.";

export function notCarried(kind: string, table: MysqlTable, { name, text }: Written, why: string): StructureItem {
  return { kind, name: `${formatTableName(table.source)}.${name}`, state: "not-carried", sql: `-- ${why}\n${text}` };
}

/** A statement that fails, by a division by zero, if a row of the table meets the condition. */
export function failIfAny(table: string, condition: string): string {
  return `select 1 / (not exists (select from ${table} where ${condition}))::int`;
}

export function clauseForm(clause: string, more: Pick<Form, "printed" | "shortfall"> = {}): Form {
  return { clause, sql: (table) => `alter table ${table} ${clause}`, ...more };
}
