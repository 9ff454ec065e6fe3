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
  /** The tables that have been asked for and are yet to be read. */
  #wanted: { readonly tables: TableName[]; readonly layouts: Promise<(Layout | null)[]> } | null = null;
  #transactionEndedAt = 0;

  constructor(
    private readonly read: (table: TableName) => Promise<Layout | null>,
    /** The part of a layout that decides whether a write can succeed. */
    private readonly relevantPart: (layout: Layout) => unknown = (layout) => layout,
    /** Reads several tables with one query. It gets those that are asked for at the same time. */
    private readonly readAll?: (tables: readonly TableName[]) => Promise<(Layout | null)[]>,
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
    const layout = await this.#readWithOthers(current);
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

  async #readWithOthers(table: TableName): Promise<Layout | null> {
    const { readAll } = this;
    if (!readAll) return this.read(table);
    this.#wanted ??= {
      tables: [],
      layouts: Promise.resolve().then(async () => {
        const { tables } = this.#wanted!;
        this.#wanted = null;
        return tables.length === 1 ? [await this.read(tables[0]!)] : readAll(tables);
      }),
    };
    const place = this.#wanted.tables.push(table) - 1;
    return (await this.#wanted.layouts)[place] ?? null;
  }

  async #digest(tables: readonly OwnedTable[], maxAgeMs: number): Promise<string> {
    const layouts = await Promise.all(tables.map((table) => this.of(table, maxAgeMs)));
    return JSON.stringify(layouts.map((layout) => this.relevantPart(layout)));
  }
}
