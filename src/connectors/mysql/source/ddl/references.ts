// Reads what a statement in the binlog says about foreign keys, whatever their actions.

import type { ColumnReference } from "../../../../domain/source.ts";
import type { TableName } from "../../../../domain/table-name.ts";
import { NOT_A_COLUMN } from "./alter.ts";
import type { Tokens } from "./tokens.ts";

/**
 * The foreign keys in one item of a CREATE TABLE, or one clause of an ALTER TABLE, which is not consumed. `keyOf` gives
 * a table's primary key, for a key that names no column of its parent.
 */
export function referencesIn(item: Tokens, child: TableName, keyOf: (table: TableName) => string[]): ColumnReference[] {
  if (!item.has("references")) return [];
  const tokens = item.rest();
  const verb = tokens.take("add", "modify", "change");
  tokens.take("column");
  tokens.take("if not exists", "if exists");
  const items = tokens.group()?.list();
  if (items) return items.flatMap((each) => referencesIn(each, child, keyOf));

  if (verb === "change") tokens.name();
  const isConstraint = tokens.has("foreign key") && tokens.skipPast("foreign key");
  const columns = isConstraint ? tokens.groupItems().map((part) => part.name()) : [tokens.name()];
  // The word is reserved, but may follow a dot in an expression.
  if (!tokens.skipPast("references")) return [];
  // A parent without a database is in the child's, whichever one the session uses.
  const parent = tokens.table(child.schema);
  const named = tokens.group()?.list();
  // Without a list, MariaDB takes the child's own names, and MySQL the primary key.
  const parentColumns = named?.map((part) => part.name()) ?? (tokens.dialect.mariadb ? columns : keyOf(parent));
  return columns.map((column, place) => ({
    child: { schema: child.schema, name: child.name, column },
    parent: { ...parent, column: parentColumns[place] ?? column },
  }));
}

/** The column that a clause of an ALTER TABLE renames, or drops, in which case `to` is null. It is not consumed. */
export function columnMovedBy(clause: Tokens): { readonly from: string; readonly to: string | null } | null {
  const tokens = clause.rest();
  const verb = tokens.take("rename column", "change", "drop");
  if (!verb || (verb === "drop" && tokens.sees("primary key", ...NOT_A_COLUMN))) return null;
  tokens.take("column");
  tokens.take("if exists");
  const from = tokens.name();
  if (verb === "rename column") tokens.take("to");
  return { from, to: verb === "drop" ? null : tokens.name() };
}
