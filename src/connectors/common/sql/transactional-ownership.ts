import type {
  Ddl,
  GroupOwnership,
  Leftover,
  Ownership,
  OwnershipStore,
  TableOwner,
  TableRecord,
  TableUse,
} from "../../../domain/ownership.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";
import type { Target } from "../../../domain/table.ts";
import { claimName } from "./claim-name.ts";
import type { OwnTables, SqlClient } from "./dialect.ts";

/** A row of `table_claims`, stored as JSON. It holds a table's `Ownership` and its `TableUse` in one. */
type StoredOwnership = Pick<Ownership, "target" | "created" | "keptRows" | "generation"> &
  Omit<TableUse, "target" | "definition" | "keptRows"> & {
    readonly leftovers?: readonly Leftover[];
    readonly keptRowsState?: TableUse["keptRows"];
  };

const UNUSED = { retired: true, copying: false, stale: false, sweeping: false, keyPending: false };

/** Ownership for an engine whose DDL commits with the rows, so that a record is simply written after its DDL. */
export class TransactionalOwnership implements OwnershipStore, GroupOwnership {
  readonly groups: GroupOwnership = this;
  readonly #table: string;
  readonly #uses = new Map<string, TableUse>();

  constructor(
    private readonly own: OwnTables,
    private readonly client: SqlClient,
    /** Takes a lock until the commit, which puts two pipelines that want one table in order. */
    private readonly lock: string,
  ) {
    this.#table = own.dialect.ownTable("table_claims");
  }

  async load(): Promise<{ ownerships: Ownership[]; uses: TableUse[] }> {
    const rows = await this.client.query<{ claim: string }>(`select claim from ${this.#table} where ${this.own.ours}`);
    const records = rows.map(({ claim }) => JSON.parse(claim) as StoredOwnership);
    // A source table may have left retired tables behind under other names. Only the one in use keeps its id.
    records.sort((a, b) => Number(b.retired) - Number(a.retired));
    const byId = new Map(records.map((record) => [record.target.id, record]));
    for (const record of records) {
      const { target } = record;
      if (target.id !== "" && byId.get(target.id) !== record)
        await this.#write(target, { ...toOwnership(record), target: { ...target, id: "" } });
    }
    for (const { target, retired, copying, stale, sweeping, keyPending, keptRowsState: keptRows } of byId.values())
      this.#uses.set(target.id, { target, definition: 0, retired, copying, stale, sweeping, keyPending, keptRows });
    return { ownerships: Array.from(byId.values(), toOwnership), uses: [...this.#uses.values()] };
  }

  /** The owners of any pipeline's tables, by formatted name. `lock` runs first, in the same round trip. */
  async owners(condition = "true", lock = ""): Promise<Map<string, TableOwner>> {
    const rows = await this.client.query<{ instance: string; pipelineId: string; claim: string }>(
      `${lock}; select instance, pipeline_id as "pipelineId", claim
       from ${this.#table} join ${this.own.dialect.ownTable("checkpoints")} using (instance) where ${condition}`,
    );
    return new Map(
      rows.map((row) => {
        const record = JSON.parse(row.claim) as StoredOwnership;
        return [formatTableName(claimName(record.target)), this.own.owner(row, toOwnership(record), record.retired)];
      }),
    );
  }

  async ownerOf(table: TableName): Promise<TableOwner | undefined> {
    return (await this.owners(this.own.named(table))).get(formatTableName(table));
  }

  /** By formatted name. */
  ownersOf(tables: readonly TableName[], lock = ""): Promise<Map<string, TableOwner>> {
    return this.owners(tables.map((table) => `(${this.own.named(table)})`).join(" or "), lock);
  }

  async reserve(table: TableName): Promise<TableOwner | undefined> {
    const owner = (await this.owners(this.own.named(table), this.lock)).get(formatTableName(table));
    if (!owner?.retired || owner.isThisPipeline) return owner;
    await this.client.execute(`delete from ${this.#table} where ${this.own.named(table)}`);
    return undefined;
  }

  async change<Outcome>(before: Ownership | null, after: Ownership, ddl: Ddl<Outcome>): Promise<Outcome> {
    const outcome = await ddl(async () => {});
    await this.#write(before?.target ?? null, after, this.#uses.get(after.target.id));
    return outcome;
  }

  async saveUse(use: TableUse, ownership: Ownership | undefined): Promise<void> {
    this.#uses.set(use.target.id, use);
    if (ownership) await this.#write(ownership.target, ownership, use);
  }

  async reserveUnowned(targets: readonly Target[]): Promise<Target[]> {
    const owners = await this.ownersOf(targets, this.lock);
    return targets.filter((target) => !owners.has(formatTableName(target)));
  }

  async saveAll(records: readonly TableRecord[], tables: "new" | "known"): Promise<void> {
    const statements = records.map(({ ownership, use }) =>
      this.#writing(tables === "new" ? null : ownership.target, ownership, use),
    );
    await this.client.execute(statements.join("; "));
    for (const { use } of records) this.#uses.set(use.target.id, use);
  }

  async #write(replaced: TableName | null, ownership: Ownership, use?: TableUse): Promise<void> {
    await this.client.execute(this.#writing(replaced, ownership, use));
  }

  #writing(replaced: TableName | null, { target, created, leftovers, keptRows }: Ownership, use?: TableUse): string {
    const { dialect, instance, ours } = this.own;
    const { retired, copying, stale, sweeping, keyPending } = use ?? UNUSED;
    const record: StoredOwnership = {
      target,
      created,
      leftovers,
      retired,
      copying,
      stale,
      sweeping,
      keyPending,
      keptRows,
      keptRowsState: use?.keptRows,
    };
    const [schema, name, claim] = [target.schema, target.name, JSON.stringify(record)].map(dialect.literal);
    return replaced
      ? `update ${this.#table} set schema_name = ${schema}, table_name = ${name}, claim = ${claim} where ${ours} and ${this.own.named(replaced)}`
      : `insert into ${this.#table} values (${schema}, ${name}, ${instance}, ${claim})`;
  }
}

function toOwnership({ target, created, stale, leftovers = [], keptRows, generation }: StoredOwnership): Ownership {
  return { target, created, stale, leftovers, keptRows, generation, definitions: [] };
}
