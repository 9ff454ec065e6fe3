import type { MysqlStructure } from "../../../domain/mysql-structure.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";
import type { Layout } from "../destination/layout.ts";
import { addColumnParts, commentForm } from "./column-parts.ts";
import { addCheckPart, addForeignKeyPart } from "./constraint-parts.ts";
import { addIndexParts, otherIndexes } from "./index-parts.ts";
import { Namespace } from "./names.ts";
import { Parts } from "./part.ts";
import { TableContext } from "./table-context.ts";
import { addTriggerParts } from "./trigger-parts.ts";

/** What the translation depends on at the destination. */
export interface Surroundings {
  /** In the order of the structure's tables. */
  readonly layouts: readonly (Layout | null)[];
  /** See `TableContext.citext`. */
  readonly citext: string | null;
  /** The relations whose names no part may take. */
  readonly taken: readonly TableName[];
}

/** Translates a structure. It is pure. */
export function wantedParts(structure: MysqlStructure, surroundings: Surroundings): Parts {
  const { onlyIndexes: onlyPlain } = structure;
  const parts = new Parts();
  const contexts = contextsOf(structure, surroundings);
  const bySource = new Map(contexts.map((context) => [formatTableName(context.table.source), context]));

  const indexes = contexts.flatMap((context) =>
    otherIndexes(context, onlyPlain).map((index) => {
      const name = `${context.table.target.schema}\0${context.names.relations.fitted(index.name)}`;
      return { context, index, name };
    }),
  );
  const uses = new Map<string, number>();
  for (const { name } of indexes) uses.set(name, (uses.get(name) ?? 0) + 1);
  for (const { context, index, name } of indexes)
    addIndexParts(context, index, { onlyPlain, sharesName: uses.get(name)! > 1 }, parts);

  for (const context of contexts) {
    const { table } = context;
    for (const other of table.others)
      if (!onlyPlain || other.kind.endsWith("index"))
        parts.leaveOut(other.kind, table, other, "It has no equal in Postgres.");
    if (onlyPlain) continue;
    // What the source has named comes first, and so keeps its name.
    for (const check of table.checks) addCheckPart(context, check, parts);
    for (const key of table.foreignKeys)
      addForeignKeyPart(context, bySource.get(formatTableName(key.parent)), key, parts);
    for (const column of table.columns) addColumnParts(context, column, parts);
    addTriggerParts(context, parts);
    const origin = { name: "comment", text: table.comment };
    if (table.comment)
      parts.add({
        kind: "comment",
        table,
        name: "",
        origin,
        forms: [commentForm((on) => `table ${on}`, table.comment)],
      });
  }
  parts.notCarried.push(...structure.programs);
  return parts;
}

function contextsOf({ tables, naming }: MysqlStructure, { layouts, citext, taken }: Surroundings): TableContext[] {
  const targets = tables.map(({ target }) => target);
  const keys = targets.map(({ schema, name }) => ({ schema, name: `${name}_pkey` }));
  const namespacesOf = (schema: string) => {
    const names = [...taken, ...targets, ...keys].flatMap((each) => (each.schema === schema ? each.name : []));
    return { relations: new Namespace(naming, names), functions: new Namespace(naming) };
  };
  const schemas = new Map(
    Array.from(new Set(targets.map(({ schema }) => schema)), (name) => [name, namespacesOf(name)]),
  );
  return tables.map((table, place) => {
    const constraints = new Namespace(naming, [keys[place]!.name]);
    return new TableContext(table, layouts[place] ?? null, citext, {
      ...schemas.get(table.target.schema)!,
      constraints,
    });
  });
}
