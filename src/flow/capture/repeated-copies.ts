import type { Finding } from "../../domain/errors.ts";
import type { SourceTable } from "../../domain/source-table.ts";
import { type CopyState, isAwaitingCopy } from "../tables/copy-state.ts";
import { copyRepeats } from "./table-warnings.ts";

const WARN_FROM = 3;

interface Copied {
  readonly source: SourceTable;
  readonly copy: CopyState;
}

/** Counts how often each table's copy has had to begin again since the table last streamed. */
export class RepeatedCopies {
  readonly #times = new Map<Copied, number>();

  /** Call it before the table's copy gets the state `next`. */
  note(table: Copied, next: CopyState): void {
    if (next.name === "streaming") this.forget(table);
    else if (table.copy.name === "copying" && isAwaitingCopy(next))
      this.#times.set(table, (this.#times.get(table) ?? 0) + 1);
  }

  has(table: Copied): boolean {
    return this.#times.has(table);
  }

  forget(table: Copied): void {
    this.#times.delete(table);
  }

  warnings(): Finding[] {
    return [...this.#times].flatMap(([{ source }, times]) => (times >= WARN_FROM ? copyRepeats(source.shape) : []));
  }
}
