import type { RuledNames, TableState } from "../../domain/checkpoint.ts";
import { sameTable } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";
import { isAwaitingCopy } from "../tables/copy-state.ts";
import { joinNames, namesForHeir, withPossibleRenames } from "../tables/ruled-names.ts";
import type { CapturedTable } from "./captured-table.ts";

/** The ruled names that tables take over from those whose rows they may hold. */
export class InheritedNames {
  /** By the id of a table that is about to be added. */
  readonly #byHeir = new Map<string, RuledNames | undefined>();

  bequeath(table: CapturedTable, heir: Shape): void {
    const names = joinNames(this.#byHeir.get(heir.id), namesIn(table, heir));
    if (names) this.#byHeir.set(heir.id, names);
  }

  has(id: string): boolean {
    return this.#byHeir.has(id);
  }

  take(shape: Shape, leftOut: Iterable<TableState>): RuledNames | undefined {
    const names = this.of(shape, leftOut);
    this.#byHeir.delete(shape.id);
    return names;
  }

  of(shape: Shape, leftOut: Iterable<TableState>): RuledNames | undefined {
    const returning = [...leftOut].map(({ source, ruledNames }) => {
      if (source.shape.id === shape.id) return ruledNames;
      return sameTable(source.shape, shape) ? namesForHeir(ruledNames, source.shape, shape) : undefined;
    });
    return joinNames(this.#byHeir.get(shape.id), ...returning);
  }
}

/** The table's ruled names, for its next shape or for another table. */
export function namesIn({ source, ruledNames, mapping, copy }: CapturedTable, next: Shape): RuledNames | undefined {
  const known = source.shape;
  if (mapping === "" || known.id !== next.id) return namesForHeir(ruledNames, known, next);
  const mayBeGuessed = isAwaitingCopy(copy) || (copy.name === "copying" && copy.missesRows);
  return mayBeGuessed ? withPossibleRenames(ruledNames, known, next) : ruledNames;
}
