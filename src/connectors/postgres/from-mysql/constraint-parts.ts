import type { MysqlCheck, MysqlForeignKey } from "../../../domain/mysql-structure.ts";
import { columnList, identifier, qualified } from "../quote.ts";
import { constraintForms } from "./column-parts.ts";
import { type Part, type Parts, UNTRANSLATABLE } from "./part.ts";
import type { TableContext } from "./table-context.ts";
import { columnsIn, ifTranslatable, translate } from "./translate.ts";
import { asCondition, typeOfColumn } from "./values.ts";

/** As `pg_constraint` stores them. */
const ACTION_CODES = { cascade: "c", "set null": "n", restrict: "r" };

export function addCheckPart(context: TableContext, origin: MysqlCheck, parts: Parts): void {
  const { table, names } = context;
  const condition = ifTranslatable(() => asCondition(translate(origin.condition, context.asTyped)));
  if (!condition || !context.isMirror) return parts.leaveOut("check", table, origin, UNTRANSLATABLE);
  const name = names.constraints.take(origin.name);
  const forms = constraintForms(`add constraint ${identifier(name)} check (${condition})`);
  // A row that breaks a check on numbers was let in. One that breaks any other may show that the meanings differ.
  const isExact = columnsIn(origin.condition).every((column) =>
    ["integer", "decimal", "float"].includes(typeOfColumn(context.asTyped(column)!)),
  );
  parts.add({ kind: "check", table, name, origin, forms: isExact ? forms : [forms[0]] });
}

/** `parent` is undefined if that table is not captured. */
export function addForeignKeyPart(
  child: TableContext,
  parent: TableContext | undefined,
  origin: MysqlForeignKey,
  parts: Parts,
): void {
  const { table } = child;
  const leaveOut = (why: string): void => parts.leaveOut("foreign key", table, origin, why);
  if (!parent) return leaveOut("Its parent is not captured.");
  const namesIn = (context: TableContext, names: readonly string[]): string[] =>
    names.flatMap((name) => context.unchanged(name)?.name ?? []);
  const [columns, parentColumns] = [namesIn(child, origin.columns), namesIn(parent, origin.parentColumns)];
  const hasColumns = columns.length === origin.columns.length && parentColumns.length === columns.length;
  if (!hasColumns || !child.isMirror || !parent.isMirror || parent.table.filtered)
    return leaveOut("A mapping changes its columns, or the rows of one of its tables.");
  if (!hasUniqueKey(parent, origin.parentColumns))
    return leaveOut("Postgres needs a unique key on the parent's columns.");

  const { onDelete, onUpdate } = origin;
  const name = child.names.constraints.take(origin.name);
  const { schema, name: parentName } = parent.table.target;
  const reference = `${qualified(parent.table.target)} (${columnList(parentColumns)}) on delete ${onDelete} on update ${onUpdate}`;
  const clause = `add constraint ${identifier(name)} foreign key (${columnList(columns)}) references ${reference}`;
  const actions = ACTION_CODES[onDelete] + ACTION_CODES[onUpdate];
  const printed = JSON.stringify([...columns, schema, parentName, ...parentColumns, actions, "valid"]);
  const part: Omit<Part, "lacking"> = {
    kind: "foreign key",
    table,
    name,
    origin,
    forms: constraintForms(clause, printed),
  };
  parts.add(part, "Postgres cannot compare its columns with the parent's, or those are not unique there.");
}

function hasUniqueKey({ table }: TableContext, columns: readonly string[]): boolean {
  const sorted = (names: readonly string[]): string =>
    names
      .map((name) => name.toLowerCase())
      .toSorted()
      .join("\0");
  return table.indexes.some(
    ({ unique, parts }) =>
      unique && sorted(parts.map(({ value }) => (value.kind === "column" ? value.name : ""))) === sorted(columns),
  );
}
