import { tableMissing } from "../../domain/destination-errors.ts";
import { FlowError } from "../../domain/errors.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";
import { IN_DATABASE, readTables } from "./catalog.ts";
import { type Layout, PENDING, VERSION } from "./layout.ts";
import { listOf } from "./quote.ts";
import { inTurns, type Transaction } from "./transaction.ts";

/** Stored as JSON, with each commit that writes the table. */
interface VersionMarks {
  /** No row, and no sweep's start, has this version or a higher one. */
  next: number;
  /** `storage` holds a row with this version, unless it has lost rows. */
  written: number;
  readonly storage: string;
}

/** Hands out a table's versions. They go on from the table's own rows, whichever pipeline wrote those. */
export class Versions {
  constructor(
    readonly layout: Layout,
    private readonly marks: VersionMarks,
    private readonly transaction: Transaction,
    public lacksRows: boolean,
  ) {}

  draw(): number {
    return this.marks.next++;
  }

  /** Call it once versions were drawn. `written` is that of the last row that the transaction adds. */
  save(written = this.marks.written): void {
    this.marks.written = written;
    this.transaction.set(`versions:${this.layout.id}`, this.marks);
  }

  /** Ahead of a copy, which brings back whatever the table has lost. */
  acceptLoss(): void {
    this.lacksRows = false;
    this.save(0);
  }
}

/** The tables that a run writes. Each transaction checks that they are still what the run took them for. */
export class StorageTables {
  /** By the view's name. `stamp` changes with any DDL on the view or its storage table. */
  readonly #known = new Map<string, { readonly versions: Versions; readonly stamp: string; isChecked: boolean }>();

  constructor(private readonly transaction: Transaction) {}

  /** The function that it gives fails for a table that is gone, has lost rows, or is another pipeline's now. */
  async open(tables: readonly TableName[]): Promise<(table: TableName) => Versions> {
    await this.#check(new Set(tables.map(({ name }) => name)));
    return (table) => {
      const { versions } = this.#known.get(table.name) ?? {};
      if (!versions) throw tableMissing(table);
      if (versions.lacksRows) throw rowsLost(table);
      return versions;
    };
  }

  /** As `open`, but it fails for nothing. Undefined if the table is gone or another pipeline's. */
  async find({ name }: TableName): Promise<Versions | undefined> {
    await this.#check(new Set([name]));
    return this.#known.get(name)?.versions;
  }

  /** For DDL, which may meet a table that has lost rows, or that another pipeline has left. */
  async versionsOf(layout: Layout): Promise<Versions> {
    const { storage, id } = layout;
    const { transaction } = this;
    await transaction.spill(storage);
    const partitions = await transaction.client.rows<{ name: string; highest: number }>(
      `select ${PENDING} as name, max(${VERSION}) as highest from ${storage} group by name`,
    );
    await transaction.dropAbandoned(storage, partitions);
    const seen = partitions.filter(({ name }) => name === "" || name === transaction.pending);
    const written = Math.max(0, ...seen.map(({ highest }) => highest));
    const stored = transaction.get<VersionMarks>(`versions:${id}`);
    const next = Math.max(stored?.next ?? 0, written + 1);
    const wanted = stored?.storage === storage ? stored.written : 0;
    return new Versions(layout, { next, written: wanted, storage }, transaction, wanted > written);
  }

  /** After a commit. */
  checkAgain(): void {
    for (const known of this.#known.values()) known.isChecked = false;
  }

  /** After DDL on the tables of these names. Without any, after a rollback. */
  clear(...names: string[]): void {
    for (const name of names.length > 0 ? names : this.#known.keys()) this.#known.delete(name);
  }

  async #check(names: ReadonlySet<string>): Promise<void> {
    const unchecked = [...this.#known].filter(([name, { isChecked }]) => !isChecked && names.has(name));
    const stamps = await this.#stamps(unchecked.map(([name, { versions }]) => [name, versions.layout]));
    for (const [name, known] of unchecked) known.isChecked = stamps.get(name) === known.stamp;
    await this.#load([...names].filter((name) => !this.#known.get(name)?.isChecked));
  }

  async #load(names: readonly string[]): Promise<void> {
    if (names.length === 0) return;
    const { client, journal } = this.transaction;
    this.clear(...names);
    const layouts: [string, Layout][] = [];
    for (const [name, { view, layout }] of await readTables(client, names))
      if (layout && view?.instance === journal.pipeline.instance) layouts.push([name, layout]);
    const stamps = await this.#stamps(layouts);
    await inTurns(layouts, async ([name, layout]) => {
      this.#known.set(name, { versions: await this.versionsOf(layout), stamp: stamps.get(name)!, isChecked: true });
    });
  }

  async #stamps(layouts: readonly (readonly [name: string, Layout])[]): Promise<Map<string, string>> {
    if (layouts.length === 0) return new Map();
    const names = layouts.flatMap(([name, { storage }]) => [name, storage]);
    const rows = await this.transaction.client.rows<Record<"name" | "stamp", string>>(`select name,
      toString((uuid, metadata_modification_time)) as stamp from system.tables where ${IN_DATABASE} and name in ${listOf(names)}`);
    const stamps = new Map(rows.map(({ name, stamp }) => [name, stamp]));
    return new Map(layouts.map(([name, { storage }]) => [name, `${stamps.get(name)} ${stamps.get(storage)}`]));
  }
}

export function rowsLost(table: TableName): FlowError {
  return new FlowError(
    "destination.schema-mismatch",
    `${formatTableName(table)} lacks the last row that was written to it: it was restored or emptied in the destination.`,
    "It needs a new copy. If none begins, resync this table.",
  );
}
