import type { Cut } from "../../domain/source.ts";
import type { CapturedTables } from "./tables.ts";

/**
 * Brings the captured tables in line with the catalog at a cut. `settle` is awaited wherever the destination may
 * commit: never between renames, which can trade names.
 */
export async function reconcile(tables: CapturedTables, cut: Cut, settle: () => Promise<void>): Promise<void> {
  const { planner } = tables;
  tables.check(cut.tables.map(({ shape }) => shape));
  const current = new Map(cut.tables.map((source) => [source.shape.id, source]));

  for (const table of tables.all()) {
    const { id } = table.source.shape;
    const source = current.get(id);
    if (source && table.plan) planner.checkRenames(table.source.shape, source.shape);
    if (source && table.plan && planner.digest(source.shape) === table.mapping) continue;
    tables.remove(table);
  }

  for (const table of tables.all()) {
    const known = table.source;
    const source = current.get(known.shape.id)!;
    if (JSON.stringify(known) === JSON.stringify(source)) continue;
    const copying = table.copy !== null;
    const need = await cut.copyNeed(known, source, copying);
    tables.reshape(table, source);
    if (need === "whole" || (need && copying)) tables.copyAgain(table);
    else if (need) tables.setCopy(table, { cursor: need.cursor, again: true, overlaps: true });
  }

  for (const source of cut.tables) {
    if (tables.get(source.shape.id)) continue;
    tables.add(source, true).estimated = cut.estimateRows(source);
    await settle();
  }
}
