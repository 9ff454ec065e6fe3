// A merged table has one pipeline here. Without a lock, a second one could not draw versions or replace the view safely.
// So the table's records are entries of that pipeline's journal, and its view keeps the other pipelines out.

import { randomUUID } from "node:crypto";
import { FlowError } from "../../domain/errors.ts";
import type { MergeRecords } from "../../domain/merge.ts";
import type { Ownership, TableOwner, TableUse } from "../../domain/ownership.ts";
import type { PipelineIdentity } from "../../domain/pipeline.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";
import type { Target } from "../../domain/table.ts";
import { readTable, removalOf, WHOLE } from "./catalog.ts";
import type { Client } from "./client.ts";
import type { ClickHouseDefiner } from "./definer.ts";
import { readEntries } from "./journal.ts";
import type { ViewOwnership } from "./ownership.ts";
import type { StorageTables, Versions } from "./storage-tables.ts";
import type { Transaction } from "./transaction.ts";

const TENANT = "tenant:";
const RETIRED = { definition: 0, retired: true, copying: false, stale: true, sweeping: false, keyPending: false };

/** Stored as JSON. */
interface TenantRecord {
  readonly ownership: Ownership;
  readonly use: Omit<TableUse, "target">;
}

export class JournalMergeRecords implements MergeRecords {
  constructor(
    private readonly transaction: Transaction,
    private readonly tables: StorageTables,
    private readonly views: ViewOwnership,
    private readonly definer: ClickHouseDefiner,
  ) {}

  async lock(): Promise<void> {}

  async load(): Promise<{ ownerships: Ownership[]; uses: TableUse[] }> {
    const unmerged = (await this.views.load()).ownerships.filter(({ target }) => !target.tenant);
    const records = this.#tenants(TENANT).filter(({ ownership }) => ownership.target.id !== "");
    return {
      ownerships: [...unmerged, ...records.map(({ ownership }) => ownership)],
      uses: records.map(({ ownership, use }) => ({ ...use, target: ownership.target })),
    };
  }

  async ownerOf(target: Target): Promise<TableOwner | undefined> {
    const record = this.transaction.get<TenantRecord>(keyOf(target));
    return record && ownedBy(this.transaction.journal.pipeline, record.ownership, record.use.retired);
  }

  async save(ownership: Ownership, use?: TableUse): Promise<void> {
    this.transaction.set(keyOf(ownership.target), { ownership, use: { ...(use ?? RETIRED), target: undefined } });
  }

  async remove(target: Target): Promise<void> {
    this.transaction.set(keyOf(target), null);
  }

  async saveWhole(ownership: Ownership, isNew: boolean): Promise<void> {
    const { target } = ownership;
    // If this pipeline has had the table before, it was dropped with the tenants' rows, and someone else made it again.
    await this.#writeWhole(isNew && this.#wholeOf(target) ? { ...ownership, generation: randomUUID() } : ownership);
    if (!isNew || !(await readTable(this.transaction.client, target.name))?.layout) return;
    // This takes over the view that an earlier pipeline has left.
    const unchanged = { previous: target, target, kept: [], dropped: [], leftovers: [], displaced: [] };
    await this.definer.alter({ ...unchanged, created: false, added: target.columns, keepsValues: true });
  }

  async laterGenerations(): Promise<Ownership[]> {
    return [...this.transaction.read<Ownership>(WHOLE).values()].filter(({ generation }) => generation);
  }

  async isWritten(table: TableName, column: string, beside?: Target): Promise<boolean> {
    return this.#tenants(tenantsOf(table)).some(
      ({ ownership: { target }, use }) =>
        !use.retired &&
        target.tenant!.value !== beside?.tenant!.value &&
        target.columns.some(({ name }) => name === column),
    );
  }

  /** Stands in for `OwnershipStore.reserve`. It fails if another pipeline merges into the table. */
  async ownerOfWhole(table: TableName): Promise<TableOwner | undefined> {
    const { client, journal } = this.transaction;
    if (!(await this.open(table))) {
      const owner = await this.views.reserve(table);
      const refusal = whyNotShared(owner);
      if (refusal) throw refusal;
      if (owner && !owner.isThisPipeline) return owner;
      // The record is about a table that has gone, and not about one that someone else has put in its place.
      const found = await readTable(client, table.name);
      if (found && (found.layout || !found.view)) return undefined;
    }
    const whole = this.#wholeOf(table);
    return whole && ownedBy(journal.pipeline, whole, false);
  }

  /**
   * Undefined unless the table is this pipeline's. One that has lost rows gets a new generation, by which every tenant
   * is copied again. That must come first, since any new row would hide the loss.
   */
  async open(table: TableName): Promise<Versions | undefined> {
    const versions = await this.tables.find(table);
    if (versions?.lacksRows) {
      await this.#writeWhole({ ...this.#wholeOf(table)!, generation: randomUUID() });
      versions.acceptLoss();
    }
    return versions;
  }

  #tenants(prefix: string): TenantRecord[] {
    return [...this.transaction.read<TenantRecord>(prefix).values()];
  }

  #wholeOf({ name }: TableName): Ownership | undefined {
    return this.transaction.journal.get<Ownership>(WHOLE + name);
  }

  #writeWhole(ownership: Ownership): Promise<void> {
    return this.transaction.journal.write(new Map([[WHOLE + ownership.target.name, JSON.stringify(ownership)]]));
  }
}

/** Reads the pipeline's committed records of these tenants and whole tables. The function that it gives finds one. */
export async function readMergedOwners(client: Client, pipeline: PipelineIdentity, targets: readonly Target[]) {
  const entry = await readEntries(client, targets.filter(({ tenant }) => tenant).map(keyOf));
  return (target: Target): TableOwner | undefined => {
    const json = entry(pipeline.instance, keyOf(target));
    if (json === undefined) return undefined;
    if (target.tenant!.value === "") return ownedBy(pipeline, JSON.parse(json) as Ownership, false);
    const { ownership, use } = JSON.parse(json) as TenantRecord;
    return ownedBy(pipeline, ownership, use.retired);
  };
}

/** For a pipeline that merges, given the owner of the table's view. */
export function whyNotShared(owner: TableOwner | undefined): FlowError | null {
  if (!owner?.ownership.target.tenant || owner.isThisPipeline) return null;
  return new FlowError(
    "destination.table-claimed",
    `${formatTableName(owner.ownership.target)} is merged by the pipeline ${owner.pipelineId}, and in ClickHouse a table can have only one pipeline.`,
    "Tenants that are schemas or databases of one source can share it: have one pipeline read them all, with {schema} in destination.merge.value. " +
      `Otherwise give this pipeline another destination.schema, and read both tables through a view with UNION ALL. If that pipeline no longer exists: ${owner.removal}`,
  );
}

function keyOf(target: Target): string {
  const { value } = target.tenant!;
  return value === "" ? WHOLE + target.name : tenantsOf(target) + value;
}

function tenantsOf({ name }: TableName): string {
  return TENANT + JSON.stringify(name);
}

function ownedBy({ id, instance }: PipelineIdentity, ownership: Ownership, retired: boolean): TableOwner {
  return { pipelineId: id, isThisPipeline: true, retired, ownership, removal: removalOf(instance) };
}
