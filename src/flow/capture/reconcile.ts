import type { Cut, SourceTable } from "../../domain/source.ts";
import { blame, onTable, placeOf } from "../tables/table-fault.ts";
import type { CapturedTables } from "./captured-tables.ts";

/**
 * Brings the captured tables in line with the catalog at a cut. `mayCommit` is awaited wherever the destination
 * may commit. That is never between two renames, since tables can swap their names.
 */
export async function reconcile(tables: CapturedTables, cut: Cut, mayCommit: () => Promise<void>): Promise<void> {
  const { planner } = tables;
  tables.check(cut.tables.map(({ shape }) => shape));
  const current = new Map(cut.tables.map((source) => [source.shape.id, source]));
  const roots = new Map(
    tables.all().flatMap(({ source }) => source.parts?.map((part) => [part, source.shape.id]) ?? []),
  );
  const formerRootOf = ({ shape, parts = [shape.id] }: SourceTable): string | undefined =>
    parts.map((part) => roots.get(part)).find((root) => root !== undefined && root !== shape.id);

  for (const table of tables.all()) {
    const { id } = table.source.shape;
    const source = current.get(id);
    if (source && table.plan) onTable(source.shape, () => planner.checkRenames(table.source.shape, source.shape));
    const mapsRows = table.suspended ? planner.mapsColumns(table.suspended.shape) : table.plan?.rows;
    for (const part of mapsRows ? (table.source.parts ?? []) : [])
      if (current.has(part)) planner.checkDetached(table.source.shape, current.get(part)!.shape);
    if (source && table.suspended) {
      tables.reshape(table, source);
      continue;
    }
    if (source && table.plan && planner.digest(source.shape) === table.mapping) continue;
    if (source) tables.clearNewlyHidden(table, source);
    // It was dropped, or its mapping was edited. In that case it is added again below.
    tables.remove(table);
  }

  const add = (source: SourceTable | undefined): void => {
    if (!source || tables.get(source.shape.id)) return;
    const root = formerRootOf(source);
    if (root) addRowTypes(source);
    tables.add(source, true, cut.estimateRows(source), root);
  };
  // A column may have the row type of a new table, which must then be made first.
  const addRowTypes = ({ shape }: SourceTable): void => {
    for (const type of shape.types) if (type.kind === "composite") add(current.get(type.table ?? ""));
  };

  for (const source of cut.tables) {
    const table = tables.get(source.shape.id);
    if (!table || JSON.stringify(table.source) === JSON.stringify(source)) continue;
    addRowTypes(source);
    const need = await cut
      .copyNeed(tables.passOverLostParts(table, source, cut), source, table.copy.name !== "streaming")
      .catch(blame(placeOf(source.shape)));
    tables.reshape(table, source);
    if (need === "whole") tables.recopy(table);
    else if (need === "gap") tables.invalidate(table);
    else if (need) tables.advanceCopy(table, { type: "partNeeded", cursor: need.cursor, now: Date.now() });
  }

  // After a commit, no stored state would tell any more that these were partitions.
  for (const source of cut.tables) if (formerRootOf(source)) add(source);
  for (const source of cut.tables) {
    add(source);
    await mayCommit();
  }
}
