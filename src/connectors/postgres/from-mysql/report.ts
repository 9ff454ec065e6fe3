import type { MysqlTable } from "../../../domain/mysql-structure.ts";
import type { StructureItem, StructureReport } from "../../../domain/structure.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import { columnDefinition } from "../destination/ddl/columns.ts";
import { createTable } from "../destination/ddl/definer.ts";
import { addPrimaryKey } from "../destination/ddl/keys.ts";
import { columnOf, type Layout } from "../destination/layout.ts";
import { identifier, qualified } from "../quote.ts";
import type { Compared, Comparison } from "./comparison.ts";
import { type Form, notCarried, PART_KINDS } from "./part.ts";
import { keysOn, type Present, removals } from "./present.ts";

const NEW_TABLE = { kind: "r", primaryKey: null, indexes: [] };

export function reportOn(comparison: Comparison): Omit<StructureReport, "ok"> {
  const { layouts, extension, extra } = comparison;
  const rank = ({ part }: Compared): number => PART_KINDS.indexOf(part.kind);
  const parts = comparison.parts.toSorted((a, b) => rank(a) - rank(b));
  const mending: StructureItem[] = [
    ...(extension ? [item("extension", "citext", "missing", [extension])] : []),
    ...[...layouts].flatMap(([table, layout]) => tableItems(table, layout)),
    ...extra
      .toSorted((a, b) => PART_KINDS.indexOf(b.kind) - PART_KINDS.indexOf(a.kind))
      .map((each) => item(each.kind, joined(each.table, each.name), "extra", dropping(each, comparison))),
    ...parts.flatMap((each) => partItem(each, comparison)),
  ];
  const left = [...parts.filter(({ state }) => state === "short").map(shortItem), ...comparison.notCarried];
  const asComment = ({ kind, name, sql }: StructureItem): string =>
    `Not carried: ${kind} ${name}\n${sql}`.replace(/^(?:-- )?/gm, "-- ");
  const script = [...mending.map(({ sql }) => sql), ...left.map(asComment)].map((text) => `${text}\n`).join("");
  return { items: [...mending, ...left], script };
}

/** The statements that give a table the part in this form, in place of what it has under that name. */
export function making({ part, relation, present }: Compared, form: Form, { own }: Comparison): string[] {
  const inTheWay = present || part.kind === "column type" ? keysOn({ ...part, relation }, own) : [];
  return [...removals([...inTheWay, ...(present ? [present] : [])]), form.sql(qualified(part.table.target))];
}

export function renaming({ part, present }: Compared): string {
  const { schema } = part.table.target;
  const [from, to] = [present!.name, identifier(part.name)];
  if (part.kind === "index") return `alter index ${qualified({ schema, name: from })} rename to ${to}`;
  return `alter table ${present!.table} rename constraint ${identifier(from)} to ${to}`;
}

export function dropping(present: Present, { own, layouts }: Comparison): string[] {
  const [table] = [...layouts].find(([, layout]) => layout?.oid === present.relation) ?? [];
  return removals([...keysOn(present, own), present], table?.target);
}

export function nameOf({ part }: Compared): string {
  return joined(formatTableName(part.table.target), part.name);
}

function partItem(compared: Compared, comparison: Comparison): StructureItem[] {
  const { part, state } = compared;
  if (state === "misnamed") return [item(part.kind, nameOf(compared), "different", [renaming(compared)])];
  if (state !== "missing" && state !== "different") return [];
  return [item(part.kind, nameOf(compared), state, making(compared, part.forms[0], comparison))];
}

function shortItem({ part, record }: Compared): StructureItem {
  const listed = notCarried(part.originKind ?? part.kind, part.table, part.origin, record!.shortfall!);
  return part.mend ? { ...listed, sql: `${listed.sql.replace(/^(?:-- )?/gm, "-- ")}\n${part.mend}` } : listed;
}

function tableItems({ target }: MysqlTable, layout: Layout | null): StructureItem[] {
  const name = formatTableName(target);
  if (!layout) {
    const schema = target.schema === "public" ? [] : [`create schema if not exists ${identifier(target.schema)}`];
    return [item("table", name, "missing", [...schema, createTable(target), ...addPrimaryKey(target, NEW_TABLE)])];
  }
  const columns = target.columns.filter((column) => !columnOf(layout, column.name));
  const key = layout.primaryKey ? [] : addPrimaryKey(target, layout);
  return [
    ...columns.map((column) =>
      item("column", joined(name, column.name), "missing", [
        `alter table ${qualified(target)} add ${columnDefinition(column)}`,
      ]),
    ),
    ...(key.length > 0 ? [item("primary key", name, "missing", key)] : []),
  ];
}

function item(kind: string, name: string, state: StructureItem["state"], statements: readonly string[]): StructureItem {
  return { kind, name, state, sql: `${statements.join(";\n")};` };
}

function joined(table: string, name: string): string {
  return name ? `${table}.${name}` : table;
}
