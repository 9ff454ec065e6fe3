import { isDeepStrictEqual } from "node:util";
import type { SourceSession } from "../../domain/source.ts";
import type { Shape } from "../../domain/table.ts";
import type { CapturedTables } from "./captured-tables.ts";
import { namesIn } from "./inherited-names.ts";

/** Keeps the rules in step with the source's foreign keys. No log shows those, so it asks the catalog. */
export class ForeignKeyWatch {
  /** A column has come that may reference a hidden one. No change may be read until `refresh` has told. */
  isStale = false;
  readonly #isNeeded: boolean;

  constructor(
    private readonly tables: CapturedTables,
    private readonly source: SourceSession,
  ) {
    this.#isNeeded = tables.planner.rules.count > 0 && source.columnReferences !== undefined;
  }

  noteReshape(known: Shape, current: Shape): void {
    this.isStale ||=
      this.#isNeeded && current.columns.some(({ name }) => !known.columns.some((column) => column.name === name));
  }

  /** `present` has the tables that capture is about to follow, if those are not the present ones. */
  async refresh(present?: readonly Shape[]): Promise<void> {
    if (!this.#isNeeded) return;
    const { tables } = this;
    const shapes = present ?? tables.all().map(({ source }) => source.shape);
    const references = await this.source.columnReferences!(shapes);
    const ruled = shapes.map((shape) => {
      const table = tables.get(shape.id);
      return { shape, names: table ? namesIn(table, shape) : tables.namesToInherit(shape) };
    });
    tables.planner.followForeignKeys(references, ruled);
    this.isStale = false;
    for (const table of tables.all()) {
      const { names } = tables.planner.ruling(table.source.shape, table.ruledNames);
      if (!isDeepStrictEqual(names, table.ruledNames)) tables.addRuledNames(table, { tables: [], columns: [] });
    }
  }
}
