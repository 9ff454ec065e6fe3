import type { Ddl, Ownership, OwnershipStore, TableOwner, TableUse } from "../../domain/ownership.ts";
import type { TableName } from "../../domain/table-name.ts";
import {
  commentFor,
  named,
  OWNERSHIP,
  type OwnershipRecord,
  readOwners,
  readTable,
  readViews,
  USE,
  type View,
  WHOLE,
} from "./catalog.ts";
import type { Client } from "./client.ts";
import { draftName } from "./drafts.ts";
import { ignoreMissing } from "./errors.ts";
import { type Journal, LAYOUT } from "./journal.ts";
import { type Layout, randomId, viewQuery } from "./layout.ts";
import { identifier, literal } from "./quote.ts";
import type { Transaction } from "./transaction.ts";

/**
 * Puts views in place, each with its ownership. No DDL can have a condition, so each step that readers would notice
 * uses a draft that was made before the fence was checked. A new run drops all drafts, so a frozen run's step fails.
 */
export class ViewOwnership implements OwnershipStore {
  /** What the DDL under way must record. */
  #next: Ownership | null = null;

  constructor(
    private readonly client: Client,
    private readonly journal: Journal,
    private readonly transaction: Transaction,
  ) {}

  draftName(): string {
    return draftName(this.journal.pipeline.instance);
  }

  async load(): Promise<{ ownerships: Ownership[]; uses: TableUse[] }> {
    const { client, journal } = this;
    const records = journal.read<OwnershipRecord>(OWNERSHIP);
    const ownerships: Ownership[] = [];
    for (const view of (await readViews(client)).values()) {
      const record = view && records.get(view.record);
      if (!record) continue;
      for (const statement of record.cleanup) await client.run(statement).catch(ignoreMissing);
      ownerships.push(named(record.ownership, view, client));
    }
    return { ownerships, uses: [...journal.read<TableUse>(USE).values()] };
  }

  async ownerOf({ name }: TableName): Promise<TableOwner | undefined> {
    const views = await readViews(this.client, [name]);
    return (await readOwners(this.client, this.journal.pipeline, [views.get(name)])).get(name);
  }

  // Another pipeline's ownership ends by itself, when its view is replaced.
  async reserve(table: TableName): Promise<TableOwner | undefined> {
    const owner = await this.ownerOf(table);
    return owner?.retired && !owner.isThisPipeline ? undefined : owner;
  }

  async change<Outcome>(_before: Ownership | null, after: Ownership, ddl: Ddl<Outcome>): Promise<Outcome> {
    this.#next = after;
    try {
      const outcome = await ddl(async () => {});
      const { view, layout } = (this.#next && (await readTable(this.client, after.target.name))) ?? {};
      if (layout) await this.install(after.target, view!, layout, []);
      return outcome;
    } finally {
      this.#next = null;
    }
  }

  async saveUse(use: TableUse): Promise<void> {
    this.transaction.set(USE + use.target.id, use);
  }

  /** Lets the table's name show `layout`, in place of the view `replaced`. Outside `change`, its ownership stays. */
  async install(table: TableName, replaced: View | null, layout: Layout, cleanup: readonly string[]): Promise<void> {
    const { client, journal } = this;
    const ownership =
      this.#next ?? journal.get<Ownership>(WHOLE + table.name) ?? (await this.ownerOf(table))!.ownership;
    const [draft, record, name] = [this.draftName(), randomId(), identifier(table.name)];
    const comment = literal(commentFor({ instance: journal.pipeline.instance, record }));
    await client.run(`create view ${draft} as (${viewQuery(layout, client.address.database)}) comment ${comment}`);
    await journal.write(
      new Map([
        [LAYOUT + record, JSON.stringify(layout)],
        [OWNERSHIP + record, JSON.stringify({ ownership, cleanup } satisfies OwnershipRecord)],
      ]),
    );
    await client.run(replaced ? `exchange tables ${draft} and ${name}` : `rename table ${draft} to ${name}`);
    this.#next = null;
    if (!replaced) return;
    if (cleanup.length > 0) this.transaction.purge();
    journal.forget(LAYOUT + replaced.record, OWNERSHIP + replaced.record);
    for (const statement of [`drop view ${draft}`, ...cleanup]) await client.run(statement);
  }

  async rename(from: TableName, to: TableName): Promise<void> {
    const { client } = this;
    this.#next = null;
    if (!(await readViews(client, [from.name])).get(from.name)) return;
    const [draft, used] = [this.draftName(), this.draftName()];
    await client.run(`create view ${draft} as select 1`);
    await this.journal.fence();
    await client.run(`rename table ${draft} to ${used}, ${identifier(from.name)} to ${identifier(to.name)}`);
    await client.run(`drop view ${used}`);
  }
}
