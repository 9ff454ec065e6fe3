export type Row = Readonly<Record<string, unknown>>;

export interface PlainRecord {
  readonly id: string;
  readonly table: string;
  readonly operation: "snapshot" | "insert" | "update" | "delete" | "truncate" | "copy-begin" | "copy-end";
  readonly key: Row | null;
  readonly before: Row | null;
  readonly after: Row | null;
}

/** The rows of one table that has a key. Applying its records in order keeps them exact, even if some come again. */
export class Replica {
  readonly rows: Map<string, Row>;
  /** The keys that have had no record since a copy began. */
  stale: Set<string>;

  constructor(rows: Iterable<[string, Row]> = [], stale: Iterable<string> = []) {
    this.rows = new Map(rows);
    this.stale = new Set(stale);
  }

  apply({ operation, key, after }: PlainRecord): void {
    if (operation === "copy-begin") this.stale = new Set(this.rows.keys());
    else if (operation === "copy-end") for (const each of this.stale) this.#set(each, null);
    else if (operation === "truncate") for (const each of this.rows.keys()) this.#set(each, null);
    else this.#set(JSON.stringify(key), after);
  }

  #set(key: string, row: Row | null): void {
    this.stale.delete(key);
    if (row) this.rows.set(key, row);
    else this.rows.delete(key);
  }
}
