import type { TableName } from "../../../../domain/table-name.ts";
import type { Tokens } from "./tokens.ts";

export type Rename = readonly [from: TableName, to: TableName];

/** What a statement in the binlog does, as far as it concerns the rows of tables. */
export type Statement =
  | { readonly kind: "truncate" | "drop"; readonly tables: readonly TableName[] }
  /** `replace` first drops any table of that name. `items` are its columns and keys. */
  | { readonly kind: "create" | "replace"; readonly table: TableName; readonly items: readonly Tokens[] }
  | { readonly kind: "drop-database"; readonly database: string }
  | { readonly kind: "rename"; readonly renames: readonly Rename[] }
  /** It may have changed the tables' rows or keys, in a way that the statement does not show. */
  | { readonly kind: "unknown-effect"; readonly tables: readonly TableName[] }
  | Alter
  /** A write logged without its rows. `target` is its table, if certain. `emptied` is set for a DELETE of all rows. */
  | { readonly kind: "write"; readonly target: TableName | null; readonly emptied?: TableName }
  | { readonly kind: "harmless" };

export interface Alter {
  readonly kind: "alter";
  readonly table: TableName;
  readonly clauses: readonly Tokens[];
  readonly renamedTo: TableName | null;
  /** The table that a partition is exchanged with, converted from or converted to. */
  readonly other: TableName | null;
  /** It is an ALTER IGNORE, which deletes the rows that violate the new definition. */
  readonly ignores: boolean;
}

const HARMLESS = [
  "create",
  "alter",
  "drop",
  "rename",
  "grant",
  "revoke",
  "set",
  "flush",
  "analyze",
  "optimize",
  "install",
  "uninstall",
  "release",
];

export function readStatement(tokens: Tokens): Statement {
  if (tokens.take("set statement")) tokens.skipPast("for");
  const tables = (): TableName[] => tokens.list().map((item) => item.table());

  if (tokens.take("truncate table", "truncate")) return { kind: "truncate", tables: [tokens.table()] };
  const create = tokens.take("create or replace table", "create table if not exists", "create table");
  if (create) {
    const kind = create.includes("replace") ? "replace" : "create";
    return { kind, table: tokens.table(), items: tokens.group()?.list() ?? [] };
  }
  if (tokens.take("drop table", "drop tables")) {
    tokens.take("if exists");
    return { kind: "drop", tables: tables() };
  }
  if (tokens.take("drop database", "drop schema", "create or replace database", "create or replace schema")) {
    tokens.take("if exists");
    return { kind: "drop-database", database: tokens.database() };
  }
  if (tokens.take("rename table", "rename tables")) {
    tokens.take("if exists");
    return { kind: "rename", renames: tokens.list().map(readRename) };
  }
  if (tokens.take("repair table", "repair tables")) return { kind: "unknown-effect", tables: tables() };
  if (tokens.take("drop index if exists", "drop index")) {
    const primary = tokens.name().toLowerCase() === "primary" && tokens.skipPast("on");
    return primary ? { kind: "unknown-effect", tables: [tokens.table()] } : { kind: "harmless" };
  }
  const alter = tokens.take(
    "alter table",
    "alter online table",
    "alter ignore table",
    "alter online ignore table",
    "alter ignore online table",
  );
  if (alter) return readAlter(tokens, alter.includes("ignore"));
  if (tokens.done || tokens.sees(...HARMLESS)) return { kind: "harmless" };

  return readWrite(tokens);
}

function readWrite(tokens: Tokens): Statement {
  const verb = tokens.take("insert", "replace", "update", "delete");
  if (!verb) return { kind: "write", target: null };
  while (tokens.take("low_priority", "delayed", "high_priority", "quick", "ignore", "into"));
  if (verb === "delete" && !tokens.take("from")) return { kind: "write", target: null };
  const target = tokens.table();
  if (verb === "delete" && tokens.done) return { kind: "write", target, emptied: target };
  // An UPDATE or a DELETE that goes on in any other way may write to several tables.
  const single = verb === "insert" || verb === "replace" || tokens.sees("set", "where", "order by", "limit");
  return { kind: "write", target: single ? target : null };
}

function readRename(item: Tokens): Rename {
  const from = item.table();
  item.skipPast("to");
  return [from, item.table()];
}

function readAlter(tokens: Tokens, ignores: boolean): Alter {
  tokens.take("if exists");
  const table = tokens.table();
  if (tokens.take("wait", "nowait") === "wait") tokens.next();
  let renamedTo: TableName | null = null;
  let other: TableName | null = null;
  // This also splits lists of partitions or ORDER BY columns, which is safe: unknown pieces make the result inexact.
  const clauses = tokens.list().filter((clause) => {
    if (clause.sees("rename") && !clause.sees("rename column", "rename index", "rename key")) {
      clause.take("rename to", "rename as", "rename =", "rename");
      renamedTo = clause.table();
      return false;
    }
    if (clause.sees("exchange partition", "convert partition", "convert table") && clause.skipPast("table"))
      other = clause.table();
    return true;
  });
  return { kind: "alter", table, clauses, renamedTo, other, ignores };
}
