import { tableMissing } from "../../domain/destination-errors.ts";
import type { OwnedTable } from "../../domain/ownership.ts";
import { encodeValue, NULL_FIELD } from "../../domain/row.ts";
import type { TableName } from "../../domain/table-name.ts";
import {
  type DdlOutcome,
  KEY_BUILT,
  type TableChange,
  type TableDefiner,
  type TableDescription,
} from "../../domain/table-writer.ts";
import type { Column, Target } from "../../domain/table.ts";
import { type UnfitPolicy, valueUnfit } from "../../domain/unfit.ts";
import { readTable, type View } from "./catalog.ts";
import type { Client } from "./client.ts";
import { codecOf } from "./codecs.ts";
import { changedPlaces, convertValues } from "./convert-values.ts";
import { describe, whyImpossible } from "./description.ts";
import {
  addColumn,
  columnType,
  copyOtherTenants,
  createStorage,
  isPlainArray,
  type Layout,
  type StoredColumn,
  uniqueName,
} from "./layout.ts";
import { firstLayout, newStorageName, nextLayout } from "./next-layout.ts";
import { OpenTable } from "./open-table.ts";
import type { ViewOwnership } from "./ownership.ts";
import { moveRows } from "./rebuild.ts";
import { rowsLost, type StorageTables } from "./storage-tables.ts";
import type { Transaction } from "./transaction.ts";

/** Prepares a table's storage where no reader looks, and then has its view replaced. */
export class ClickHouseDefiner implements TableDefiner {
  readonly keepsDeletedKeys = true;
  /** A suspended table is being mended, so a copy of it follows. */
  #copyFollows = false;

  constructor(
    private readonly client: Client,
    private readonly transaction: Transaction,
    private readonly tables: StorageTables,
    private readonly views: ViewOwnership,
    private readonly unfit: UnfitPolicy,
  ) {}

  async whyImpossible(target: Target): Promise<string | null> {
    return whyImpossible(target);
  }

  async describe(target: Target): Promise<TableDescription | null> {
    // Each of a merged table's tenants asks, so its layout is read only once.
    const known = target.tenant && (await this.tables.find(target));
    const found = known ? { view: null, layout: known.layout } : await readTable(this.client, target.name);
    return describe(this.client, target, found);
  }

  async create(target: Target): Promise<DdlOutcome> {
    const [layout, found] = [firstLayout(target), await readTable(this.client, target.name)];
    await this.client.run(createStorage(layout));
    this.tables.clear(target.name);
    await this.views.install(target, found?.layout ? null : (found?.view ?? null), layout, []);
    return KEY_BUILT;
  }

  async alter(change: TableChange): Promise<DdlOutcome> {
    const { client, transaction } = this;
    const { target, previous } = change;
    const { view, layout } = await this.#prepare(target);
    // A resync restores a table by altering it to what it is already. One tenant's copy restores no merged table.
    const restores = !target.tenant && (this.#copyFollows || previous.columns === target.columns);
    if (restores) (await this.tables.versionsOf(layout)).acceptLoss();
    const { key, added, rebuilds, ...planned } = nextLayout(layout, change);
    const columns = planned.columns.map((column) => {
      const fill = encodeValue(added.get(column.stored)?.fill ?? null);
      return added.has(column.stored) ? filled(column, this.encodeForOldRows(target, column, fill)) : column;
    });
    if (!rebuilds) {
      await this.#changeColumns(target, view, layout, columns);
      return KEY_BUILT;
    }

    const draft = this.views.draftName();
    const next = { id: layout.id, storage: draft, columns, key };
    // Postgres lifts a numeric's precision without rewriting a row, so no copy follows that either.
    const others = new Set(layout.columns.flatMap(({ stored, type }) => (type === "numeric" ? [] : stored)));
    const lifts = columns.some(({ stored, type }) => type === "numeric" && others.has(stored));
    const isHistory = target.mode !== "mirror" || target.keepsRows;
    const keepsValues = change.keepsValues === true || isHistory || (lifts && !this.#copyFollows);
    await client.run(createStorage(next));
    const versions = await this.tables.versionsOf(layout);
    if (versions.lacksRows) throw rowsLost(target);
    const moved = await moveRows(transaction, versions, next, keepsValues ? target : null).catch(
      async (error: unknown) => {
        await client.run(`drop table if exists ${draft}`);
        throw error;
      },
    );
    await this.#replaceStorage(target, view, layout, moved);
    return KEY_BUILT;
  }

  async rename(from: Target, to: TableName): Promise<void> {
    this.tables.clear(from.name, to.name);
    await this.views.rename(from, to);
  }

  // Dropping the stored column removes the values from every version of every row.
  async clearColumns(table: TableName, cleared: readonly Column[]): Promise<void> {
    if (!(await readTable(this.client, table.name))?.layout) return;
    const { view, layout } = await this.#prepare(table);
    const columns = layout.columns.map((column) =>
      cleared.some(({ name }) => name === column.name)
        ? filled({ ...column, stored: uniqueName("c", column.name), nullable: true }, NULL_FIELD)
        : column,
    );
    await this.#changeColumns(table, view, layout, columns);
  }

  /** Lets the view show any value of these array columns, which are given by their stored names. */
  async widenArrays(table: TableName, widened: ReadonlySet<string>): Promise<void> {
    const { view, layout } = await this.#prepare(table);
    const columns = layout.columns.map((each) => (widened.has(each.stored) ? { ...each, plainArray: false } : each));
    await this.#changeColumns(table, view, layout, columns);
  }

  // A tombstone would keep the key, which is what must go. So the table gets a new storage table without the rows.
  async removeRows(table: TableName & Pick<Target, "tenant">): Promise<void> {
    if (!(await readTable(this.client, table.name))?.layout) return;
    const { view, layout } = await this.#prepare(table);
    const draft = { ...layout, storage: this.views.draftName() };
    await this.client.run(createStorage(draft));
    if (table.tenant) await this.client.run(copyOtherTenants(layout, table.tenant, draft.storage));
    await this.#replaceStorage(table, view, layout, draft);
  }

  /** No DDL waits for a reader here. */
  async withoutWaiting<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#copyFollows = true;
    return work().finally(() => (this.#copyFollows = false));
  }

  async convertValues(previous: Target, table: OwnedTable): Promise<null> {
    if (changedPlaces(previous, table.target).length === 0) return null;
    const versions = (await this.tables.open([table.current]))(table.current);
    await convertValues(this.transaction, versions, previous, new OpenTable(table, versions.layout, this.unfit));
    return null;
  }

  /** If the rows cannot hold a value such as a new column's default, they are copied again, and become dead letters. */
  encodeForOldRows(target: Target, column: StoredColumn, field: string): string {
    const exact = field === NULL_FIELD ? field : codecOf(column.type).encode(field);
    if (exact !== undefined) return exact;
    if (this.#copyFollows) return NULL_FIELD;
    if (this.unfit === "replace") return codecOf(column.type).nearest(field);
    throw valueUnfit(target, { name: column.name, type: columnType(column) });
  }

  async #prepare(table: TableName) {
    const { view, layout } = (await readTable(this.client, table.name)) ?? {};
    if (!view || !layout) throw tableMissing(table);
    await this.transaction.spill(layout.storage);
    this.tables.clear(table.name);
    return { view, layout };
  }

  async #changeColumns(table: TableName, view: View, layout: Layout, columns: readonly StoredColumn[]): Promise<void> {
    const lacking = (some: readonly StoredColumn[], others: readonly StoredColumn[]): StoredColumn[] =>
      some.filter(({ stored }) => !others.some((other) => other.stored === stored));
    for (const column of lacking(columns, layout.columns)) await this.client.run(addColumn(layout, column));
    const drops = lacking(layout.columns, columns).map(
      ({ stored }) => `alter table ${layout.storage} drop column if exists ${stored}`,
    );
    await this.views.install(table, view, { ...layout, columns }, drops);
  }

  async #replaceStorage(table: TableName, view: View, old: Layout, draft: Layout): Promise<void> {
    const storage = newStorageName(table);
    await this.client.run(`rename table ${draft.storage} to ${storage}`);
    await this.views.install(table, view, { ...draft, storage }, [`drop table if exists ${old.storage}`]);
    this.transaction.moved(old.storage, storage);
  }
}

/** A new stored column, which has this field in every row that is there already. */
function filled(column: StoredColumn, fill: string): StoredColumn {
  return { ...column, fill, plainArray: column.plainArray && isPlainArray(fill) };
}
