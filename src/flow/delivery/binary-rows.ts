/** So many tables may be exceptions before any other has shown the rule. */
const EXCEPTIONS = 2;

/** What became of the rows that came in binary form. Printing them as text costs more than the form saves. */
export class BinaryRows {
  /** Both hold table ids. */
  readonly #printed = new Set<string>();
  readonly #asSent = new Set<string>();

  note(tableId: string, wentAsSent: boolean): void {
    (wentAsSent ? this.#asSent : this.#printed).add(tableId);
  }

  /** Whether this table's next rows should come in that form. A new table is expected to be like most of the others. */
  payOff(tableId: string): boolean {
    if (this.#printed.has(tableId)) return false;
    return this.#asSent.has(tableId) || this.#printed.size <= this.#asSent.size + EXCEPTIONS;
  }
}
