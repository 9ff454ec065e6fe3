// A foreign key's child column holds its parent's values. So a rule that hides the parent must hide the child too.

import { isDeepStrictEqual } from "node:util";
import type { RuledNames } from "../../domain/checkpoint.ts";
import type { StoredOffset } from "../../domain/pipeline-flow.ts";
import type { ColumnName, ColumnReference } from "../../domain/source.ts";
import { formatTableName } from "../../domain/table-name.ts";
import { type Shape, shapeNamed } from "../../domain/table.ts";
import { hides, type Parents, type Ruling } from "../../mapping/rules.ts";

/** By table, what is known of its columns' parents. */
export type ParentsByTable = ReadonlyMap<string, Parents>;

export interface RuledTable {
  readonly shape: Shape;
  readonly names: RuledNames | undefined;
}

/** The tables, with the names that the last run has stored for them. */
export function asLastRuled(shapes: readonly Shape[], offset: StoredOffset | null): RuledTable[] {
  return shapes.map((shape) => ({ shape, names: offset?.hiding?.[formatTableName(shape)]?.ruledNames }));
}

/** The catalog may be ahead of the log. Adds each reference once more where `shapes` have earlier names for it. */
export function withEarlierNames(references: readonly ColumnReference[], shapes: readonly Shape[]): ColumnReference[] {
  const byId = new Map(shapes.map((shape) => [shape.id, shape]));
  const earlier = (present: ColumnName): ColumnName => {
    const shape = present.ids && byId.get(present.ids.table);
    if (!shape) return present;
    const column = shape.columns.find(({ id }) => id === present.ids!.column)?.name ?? present.column;
    return { ...present, schema: shape.schema, name: shape.name, column };
  };
  return references.flatMap((reference) => {
    const renamed = { child: earlier(reference.child), parent: earlier(reference.parent) };
    return isDeepStrictEqual(renamed, reference) ? reference : [reference, renamed];
  });
}

/** Ids below this belong to no column of a source. */
const UNKNOWN_IDS = -1000;

/** Follows the references through any number of tables, also through those that are not among `known`. */
export function findParents(
  references: readonly ColumnReference[],
  known: readonly RuledTable[],
  rule: (table: RuledTable, parents: Parents | undefined) => Ruling,
): ParentsByTable {
  const tables = parentTables(references, known);
  let found: ParentsByTable = new Map();
  // Each round takes a rule one step further along every chain.
  for (let rounds = references.length; rounds > 0; rounds--) {
    const rulings = new Map(Array.from(tables, ([name, table]) => [name, rule(table, found.get(name))]));
    const next = new Map<string, Parents>();
    for (const { child, parent } of references) {
      const [parentTable, childTable] = [formatTableName(parent), formatTableName(child)];
      const { id } = tables.get(parentTable)!.shape.columns.find(({ name }) => name === parent.column)!;
      const ruling = rulings.get(parentTable)!.columns.get(id);
      const matched = ruling && hides(ruling) ? ruling.matched : null;
      // A column that is not known here may be hidden by an earlier name, so nothing says that it shows.
      if (!matched && id <= UNKNOWN_IDS) continue;
      next.set(childTable, [...(next.get(childTable) ?? []), { child: child.column, parent: nameOf(parent), matched }]);
    }
    if (isDeepStrictEqual(next, found)) break;
    found = next;
  }
  return found;
}

/** A referenced column that is not known gets a stand-in, which a rule can match by its name. */
function parentTables(references: readonly ColumnReference[], known: readonly RuledTable[]): Map<string, RuledTable> {
  const all = new Map(known.map((table) => [formatTableName(table.shape), table]));
  const parents = new Map<string, RuledTable>();
  for (const { parent } of references) {
    const table = formatTableName(parent);
    const { shape, names } = parents.get(table) ?? all.get(table) ?? { shape: shapeNamed(parent), names: undefined };
    const standIn = { id: UNKNOWN_IDS - shape.columns.length, name: parent.column, type: "text" };
    const hasColumn = shape.columns.some(({ name }) => name === parent.column);
    parents.set(table, { shape: hasColumn ? shape : { ...shape, columns: [...shape.columns, standIn] }, names });
  }
  return parents;
}

export function nameOf(column: ColumnName): string {
  return `${formatTableName(column)}.${column.column}`;
}
