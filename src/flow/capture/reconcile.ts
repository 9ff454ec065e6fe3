import type { Cut } from "../../domain/cut.ts";
import { FlowError } from "../../domain/errors.ts";
import type { SourceTable } from "../../domain/source-table.ts";
import { formatTableName, sameTable } from "../../domain/table-name.ts";
import { mappedShape } from "../tables/suspension.ts";
import { blame, onTable, placeOf } from "../tables/table-fault.ts";
import { findWaitingTables } from "../tables/waiting-tables.ts";
import type { CapturedTables } from "./captured-tables.ts";
import { openCursor } from "./cursor-seal.ts";
import type { ForeignKeyWatch } from "./foreign-key-watch.ts";

/**
 * Brings the captured tables in line with the catalog at a cut. `mayCommit` is awaited wherever the destination
 * may commit. That is never between two renames, since tables can swap their names.
 */
export async function reconcile(
  tables: CapturedTables,
  cut: Cut,
  mayCommit: () => Promise<void>,
  foreignKeys?: ForeignKeyWatch,
): Promise<void> {
  const { planner } = tables;
  const current = new Map(cut.tables.map((source) => [source.shape.id, source]));
  const roots = new Map(
    tables.all().flatMap(({ source }) => source.parts?.map((part) => [part, source.shape.id]) ?? []),
  );
  const formerRootOf = ({ shape, parts = [shape.id] }: Pick<SourceTable, "shape" | "parts">): string | undefined =>
    parts.map((part) => roots.get(part)).find((root) => root !== undefined && root !== shape.id);
  const present = [...cut.tables.map(({ shape }) => shape), ...(cut.postponed ?? [])];
  const waiting = findWaitingTables(tables, present, (shape) => formerRootOf(current.get(shape.id) ?? { shape }));
  // A table that this cut does not have whole cannot be marked, and the next cut would not know where it came from.
  for (const [id, { unmapped }] of waiting) if (unmapped && !current.has(id)) throw FlowError.of(unmapped, "fatal");
  const unmet = new Set(planner.unmetMappings(present));
  bequeathToNewTables(tables, cut.tables, formerRootOf);
  await foreignKeys?.refresh(cut.tables.map(({ shape }) => shape));

  for (const table of tables.all()) {
    const { id } = table.source.shape;
    const source = current.get(id);
    const known = mappedShape(table);
    if (source && table.plan) onTable(known, () => planner.checkRenames(known, source.shape));
    const cause = waiting.get(id);
    if (cause && (table.plan || table.suspended)) tables.suspend(table, cause);
    if (source && table.suspended) {
      tables.reshape(table, source);
      continue;
    }
    if (source && table.plan && planner.digest(source.shape) === table.mapping) continue;
    if (source) tables.clearNewlyHidden(table, source);
    if (source && table.mapping !== "") tables.bequeath(table, source.shape);
    // It was dropped, or its mapping was edited. In that case it is added again below.
    if (!source && unmet.has(formatTableName(known))) tables.leaveOut(table);
    else tables.remove(table);
  }

  const add = (source: SourceTable | undefined): void => {
    if (!source || tables.get(source.shape.id)) return;
    const root = formerRootOf(source);
    if (root) addRowTypes(source);
    tables.add(source, true, cut.estimateRows(source), root, waiting.get(source.shape.id));
  };
  // A column may have the row type of a new table, which must then be made first.
  const addRowTypes = ({ shape }: SourceTable): void => {
    for (const type of shape.types) if (type.kind === "composite") add(current.get(type.table ?? ""));
  };
  // Before any commit, since what shows that they must wait is gone after this cut.
  for (const id of waiting.keys()) add(current.get(id));

  for (const source of cut.tables) {
    const table = tables.get(source.shape.id);
    if (!table || JSON.stringify(table.source) === JSON.stringify(source)) continue;
    addRowTypes(source);
    const cursor = table.copy.name === "copying" ? openCursor(table.plan!, table.copy.cursor) : null;
    const sentAll = cursor === null && planner.outboxOf(source.shape) && cut.loggedEveryInsert?.(table.source, source);
    const need = sentAll
      ? null
      : await cut
          .copyNeed(tables.copies.passOverLostParts(table, source, cut), source, cursor)
          .catch(blame(placeOf(source.shape)));
    tables.reshape(table, source);
    if (need === "whole") tables.copies.recopy(table);
    else if (need === "gap") tables.copies.invalidate(table);
    else if (need) tables.copies.copyPart(table, need.cursor);
  }

  // After a commit, no stored state would tell any more that these were partitions, or what rules hid of them.
  for (const source of cut.tables) if (formerRootOf(source) || tables.inherits(source.shape)) add(source);
  for (const source of cut.tables) {
    add(source);
    await mayCommit();
  }
}

/** A new table may hold the rows of the one that it was a partition of, whose name it took, or that went as it came. */
function bequeathToNewTables(
  tables: CapturedTables,
  present: readonly SourceTable[],
  formerRootOf: (source: SourceTable) => string | undefined,
): void {
  const ruled = tables.all().filter(({ ruledNames }) => ruledNames);
  const ids = new Set(present.map(({ shape }) => shape.id));
  const names = new Set(present.map(({ shape }) => formatTableName(shape)));
  const gone = new Set(
    ruled.filter(({ source: { shape } }) => !ids.has(shape.id) && !names.has(formatTableName(shape))),
  );
  // A table without a digest is from another database, where its id meant another table.
  const isNew = ({ shape }: SourceTable): boolean => !tables.get(shape.id)?.mapping;
  for (const source of ruled.length > 0 ? present.filter(isNew) : [])
    for (const table of ruled) {
      const { shape } = table.source;
      const precedes =
        sameTable(shape, source.shape) ||
        (table.mapping !== "" && (gone.has(table) || formerRootOf(source) === shape.id));
      if (precedes) tables.bequeath(table, source.shape);
    }
}
