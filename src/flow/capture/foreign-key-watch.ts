import { isDeepStrictEqual } from "node:util";
import type { SourceSession } from "../../domain/source.ts";
import type { Shape } from "../../domain/table.ts";
import { withEarlierNames } from "../tables/foreign-keys.ts";
import type { CapturedTables } from "./captured-tables.ts";
import { namesIn } from "./inherited-names.ts";

/** Keeps the rules in step with the source's foreign keys, for which it asks the source between two reads of the log. */
export class ForeignKeyWatch {
  /** A column may have come to reference a hidden one. No change may be read until `refresh` has told. */
  isStale = false;
  readonly isNeeded: boolean;
  /** By table id, the shapes that wait for `refresh`. */
  readonly #reshaped = new Map<string, Shape>();
  readonly #waiting: (() => void)[] = [];

  constructor(
    private readonly tables: CapturedTables,
    private readonly source: SourceSession,
  ) {
    this.isNeeded = tables.planner.rules.count > 0 && source.columnReferences !== undefined;
  }

  noteReshape(known: Shape, current: Shape): void {
    this.isStale ||=
      this.isNeeded && current.columns.some(({ name }) => !known.columns.some((column) => column.name === name));
    if (this.isStale) this.#reshaped.set(current.id, current);
  }

  /** A new shape has its columns' defaults, so it must not be sent before it is known which of them are hidden. */
  whenCurrent(step: () => void): void {
    if (this.isStale) this.#waiting.push(step);
    else step();
  }

  /** `coming` has the tables that capture is about to follow. */
  async refresh(coming: readonly Shape[] = [...this.#reshaped.values()]): Promise<void> {
    if (!this.isNeeded) return;
    const { tables } = this;
    // A cut may lack a locked table, whose columns can be hidden by earlier names. One without a digest is from
    // another database.
    const ids = new Set(coming.map(({ id }) => id));
    const others = tables.all().filter(({ source, mapping }) => mapping !== "" && !ids.has(source.shape.id));
    const shapes = [...others.map(({ source }) => source.shape), ...coming];
    const references = withEarlierNames(await this.source.columnReferences!(shapes), shapes);
    const ruled = shapes.map((shape) => {
      const table = tables.get(shape.id);
      return { shape, names: table ? namesIn(table, shape) : tables.namesToInherit(shape) };
    });
    tables.planner.followForeignKeys(references, ruled);
    this.isStale = false;
    this.#reshaped.clear();
    for (const step of this.#waiting.splice(0)) step();
    for (const table of tables.all()) {
      const ruling = tables.planner.ruling(table.source.shape, table.ruledNames);
      // A step that has left a table's columns as they were has given it the new names, but no new plan.
      const isPlanned = !table.plan || isDeepStrictEqual(ruling.names, table.plan.ruling.names);
      if (!isPlanned || !isDeepStrictEqual(ruling.names, table.ruledNames))
        tables.addRuledNames(table, { tables: [], columns: [] });
    }
  }
}
