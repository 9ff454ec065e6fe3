import { isKind } from "../../domain/errors.ts";
import type { SourceSession } from "../../domain/source.ts";
import { formatTableName, sameTable } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import { comingNames, guessedNames } from "../tables/ruled-names.ts";
import type { CapturedTables } from "./captured-tables.ts";
import type { ForeignKeyWatch } from "./foreign-key-watch.ts";

/**
 * An edited mapping takes effect at the next cut, and its table's changes are skipped until then. For a table that needs
 * every change, this brings it into effect before the backlog is read.
 */
export async function applyEditedMappings(
  tables: CapturedTables,
  source: SourceSession,
  foreignKeys: ForeignKeyWatch,
): Promise<void> {
  const { planner } = tables;
  // A table without a digest came from another database, and is not in this log.
  const edited = tables
    .all()
    .filter((table) => !table.plan && table.mapping !== "" && planner.needsEveryChange(table.source.shape));
  const hasRules = planner.rules.count > 0 && !tables.logOnly && tables.all().length > 0;
  if (edited.length === 0 && !hasRules) return;
  const present = (await source.tables()).map(({ shape }) => shape);
  if (hasRules) (source.assignsIds ? applyGuessedNames : applyComingNames)(tables, present);
  await foreignKeys.refresh();
  if (edited.length === 0) return;
  tables.check(present);
  for (const table of edited) {
    const { shape } = table.source;
    if (!keepsItsNames(shape, present)) continue;
    try {
      planner.plan(shape, [], table.ruledNames);
    } catch (error) {
      // The mapping names a column that the backlog has yet to add.
      if (isKind(error, "fatal")) continue;
      throw error;
    }
    tables.clearNewlyHidden(table, table.source);
    tables.bequeath(table, shape);
    tables.remove(table);
    tables.copies.advance(tables.add(table.source, true, table.estimated), { type: "changesComeFirst" });
  }
}

/** A rule is written for today's names, and must also hide what the backlog has under older ones. */
function applyComingNames(tables: CapturedTables, present: readonly Shape[]): void {
  for (const shape of present) {
    const table = tables.get(shape.id);
    const names = table?.mapping && comingNames(table.source.shape, shape);
    if (names) tables.addRuledNames(table, names);
  }
}

/** As `applyComingNames`, where no id tells what a table has become. One whose name is gone may be any new one. */
function applyGuessedNames(tables: CapturedTables, present: readonly Shape[]): void {
  const known = tables.all().filter(({ mapping }) => mapping !== "");
  const names = new Set(known.map(({ source }) => formatTableName(source.shape)));
  const byName = new Map(present.map((shape) => [formatTableName(shape), shape]));
  const newcomers = present.filter((shape) => !names.has(formatTableName(shape)));
  for (const table of known) {
    const { shape } = table.source;
    const named = byName.get(formatTableName(shape));
    const columns = (named ? [named] : newcomers).flatMap((each) => guessedNames(shape, each));
    if (columns.length > 0) tables.addRuledNames(table, { tables: [], columns });
  }
}

/** A mapping is written for today's names. It would not hide a value that the backlog has under another name. */
function keepsItsNames(known: Shape, present: readonly Shape[]): boolean {
  const current = present.find(({ id }) => id === known.id) ?? present.find((shape) => sameTable(shape, known));
  if (!current || !sameTable(current, known)) return false;
  return known.columns.every(({ name }, place) => current.columns[place]?.name === name);
}
