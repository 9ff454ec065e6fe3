import type { CapturedTable } from "./captured-table.ts";
import type { CutFacts } from "./decisions.ts";

/** Holds the captured tables, and knows which have changed, wait for a cut, or are suspended. */
export class TableIndex {
  readonly #tables = new Map<string, CapturedTable>();
  readonly #changedIds = new Set<string>();
  readonly #awaitingCut = new Set<CapturedTable>();
  readonly #suspended = new Set<CapturedTable>();

  get(id: string): CapturedTable | undefined {
    return this.#tables.get(id);
  }

  all(): CapturedTable[] {
    return [...this.#tables.values()];
  }

  /** In the order of their turns. */
  get awaitingCut(): ReadonlySet<CapturedTable> {
    return this.#awaitingCut;
  }

  get suspended(): ReadonlySet<CapturedTable> {
    return this.#suspended;
  }

  get hasStreaming(): boolean {
    return this.#tables.size > this.#awaitingCut.size + this.#suspended.size;
  }

  get hasChanges(): boolean {
    return this.#changedIds.size > 0;
  }

  needOfCut(): CutFacts["tablesNeed"] {
    for (const { copy, plan } of this.#awaitingCut) if (copy.name !== "streaming" || !plan) return "copy";
    return this.#awaitingCut.size > 0 ? "rereads" : null;
  }

  /** The table does not count as changed by this. */
  put(table: CapturedTable): void {
    this.#tables.set(table.source.shape.id, table);
    this.#sort(table);
  }

  update(table: CapturedTable, fields: Partial<CapturedTable>): void {
    Object.assign(table, fields);
    this.markChanged(table.source.shape.id);
    this.#sort(table);
  }

  remove(table: CapturedTable): void {
    this.#tables.delete(table.source.shape.id);
    this.#awaitingCut.delete(table);
    this.#suspended.delete(table);
    this.markChanged(table.source.shape.id);
  }

  /** The table's next update puts it behind the others that wait for a cut. */
  loseTurn(table: CapturedTable): void {
    this.#awaitingCut.delete(table);
  }

  markChanged(id: string): void {
    this.#changedIds.add(id);
  }

  takeChangedIds(): string[] {
    const ids = [...this.#changedIds];
    this.#changedIds.clear();
    return ids;
  }

  #sort(table: CapturedTable): void {
    const { copy, plan, rereads, extraKeys, suspended } = table;
    const needsCut = copy.name !== "streaming" || !plan || rereads.size + extraKeys.length > 0;
    if (needsCut && !suspended) this.#awaitingCut.add(table);
    else this.#awaitingCut.delete(table);
    if (suspended) this.#suspended.add(table);
    else this.#suspended.delete(table);
  }
}
