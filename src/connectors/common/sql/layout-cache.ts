import { tableMissing } from "../../../domain/destination-errors.ts";
import { isKind } from "../../../domain/errors.ts";
import type { OwnedTable } from "../../../domain/ownership.ts";
import type { TableName } from "../../../domain/table-name.ts";

/** A table's owner may alter it at any time, so what is known of it goes out of date. */
const KEPT_MS = 5000;
/** Splitting a rejected batch causes many failures in a row. A layout this fresh is not read again for each. */
const TRUSTED_MS = 100;

/** Remembers what the destination's catalog says of each table. */
export class LayoutCache<Layout> {
  readonly #known = new Map<string, { readonly layout: Layout; readonly at: number }>();

  #transactionEndedAt = 0;

  constructor(
    private readonly read: (table: TableName) => Promise<Layout | null>,
    /** The part of a layout that decides whether a write can succeed. */
    private readonly relevantPart: (layout: Layout) => unknown = (layout) => layout,
  ) {}

  /** After a failure, a layout from an earlier transaction is never trusted: its table may just have been mended. */
  transactionEnded(): void {
    this.#transactionEndedAt = performance.now();
  }

  clear(): void {
    this.#known.clear();
  }

  /** For a layout that was just read, together with others. */
  remember({ current }: OwnedTable, layout: Layout): void {
    this.#known.set(current.id, { layout, at: performance.now() });
  }

  async of({ current }: OwnedTable, maxAgeMs = KEPT_MS): Promise<Layout> {
    const known = this.#known.get(current.id);
    if (known && performance.now() - known.at < maxAgeMs) return known.layout;
    const layout = await this.read(current);
    if (!layout) throw tableMissing(current);
    this.#known.set(current.id, { layout, at: performance.now() });
    return layout;
  }

  /** Runs `write` a second time if it was refused and one of the tables turns out to have been altered. */
  async retryIfAltered(tables: readonly OwnedTable[], write: () => Promise<void>): Promise<void> {
    try {
      await write();
    } catch (error) {
      if (!isKind(error, "rejected") && !isKind(error, "fatal")) throw error;
      const known = await this.#digest(tables, Infinity);
      const trustedSince = Math.max(performance.now() - TRUSTED_MS, this.#transactionEndedAt);
      if (known === (await this.#digest(tables, performance.now() - trustedSince))) throw error;
      await write();
    }
  }

  async #digest(tables: readonly OwnedTable[], maxAgeMs: number): Promise<string> {
    const parts = [];
    for (const table of tables) parts.push(this.relevantPart(await this.of(table, maxAgeMs)));
    return JSON.stringify(parts);
  }
}
