import type { MergeRecords } from "../../../domain/merge.ts";
import type { Ownership, TableOwner, TableUse } from "../../../domain/ownership.ts";
import type { TableName } from "../../../domain/table-name.ts";
import type { Target } from "../../../domain/table.ts";
import { shortDigest } from "../../../lib/digest.ts";
import { ANY_TENANT_CLAIM, claimName, tenantClaimPrefix } from "./claim-name.ts";
import type { OwnTables, SqlClient } from "./dialect.ts";

/** A row of `table_claims`, stored as JSON. Both ownership stores can read it as one of theirs. */
interface StoredRecord extends Ownership, Omit<TableUse, "definition" | "keptRows"> {
  readonly keptRowsState?: TableUse["keptRows"];
  /** A mark for each column that the source writes, by which the server finds a column's writers. */
  readonly writes: readonly string[];
}

const RETIRED = { retired: true, copying: false, stale: true, sweeping: false, keyPending: false };
const IN_USE = { ...RETIRED, retired: false, stale: false };

export interface MergeRecordsParts {
  readonly rows: SqlClient;
  /** Given where DDL commits by itself. That layout of `table_claims` also has a table's id. */
  readonly ddl?: SqlClient;
  /** Takes a lock until the commit. */
  readonly lock: string;
  /** Fails if records that these cannot see hold the table. */
  readonly requireUnclaimed?: (table: TableName) => Promise<void>;
}

/**
 * The record of a whole table has the table's own name, which keeps out the pipelines that do not merge. Any one of
 * the table's pipelines holds it.
 */
export class SqlMergeRecords implements MergeRecords {
  readonly #table: string;

  constructor(
    private readonly own: OwnTables,
    private readonly parts: MergeRecordsParts,
  ) {
    this.#table = own.dialect.ownTable("table_claims");
  }

  async lock(): Promise<void> {
    await this.parts.rows.execute(this.parts.lock);
  }

  async load(): Promise<{ ownerships: Ownership[]; uses: TableUse[] }> {
    const records = (await this.#ours()).filter(({ target }) => target.id !== "");
    const uses = records.map(({ target, retired, copying, stale, sweeping, keptRowsState: keptRows }) => {
      return { target, definition: 0, retired, copying, stale, sweeping, keyPending: false, keptRows };
    });
    return { ownerships: records.map(toOwnership), uses };
  }

  async ownerOf(target: Target): Promise<TableOwner | undefined> {
    const [row] = await this.parts.rows.query<Record<"instance" | "pipelineId" | "claim", string>>(
      `select instance, pipeline_id as "pipelineId", claim
       from ${this.#table} join ${this.own.dialect.ownTable("checkpoints")} using (instance) where ${this.own.named(target)}`,
    );
    const record = row && (JSON.parse(row.claim) as StoredRecord);
    return record && this.own.owner(row, toOwnership(record), record.retired);
  }

  async save(ownership: Ownership, use?: TableUse): Promise<void> {
    const { retired, copying, stale, sweeping } = use ?? RETIRED;
    const writes = retired ? [] : ownership.target.columns.map(({ name }) => markOf(name));
    const state = { retired, copying, stale, sweeping, keyPending: false, keptRowsState: use?.keptRows };
    await this.parts.rows.execute(
      `${this.#removal(ownership.target)}; ${this.#insertion({ ...ownership, ...state, writes })}`,
    );
  }

  async remove(target: Target): Promise<void> {
    await this.parts.rows.execute(this.#removal(target));
  }

  async saveWhole(ownership: Ownership, isNew: boolean): Promise<void> {
    if (isNew) await this.parts.requireUnclaimed?.(ownership.target);
    const record = { ...ownership, ...IN_USE, writes: [] };
    const update = `update ${this.#table} set claim = ${this.own.json(record)} where ${this.own.named(ownership.target)}`;
    await (this.parts.ddl ?? this.parts.rows).execute(isNew ? this.#insertion(record) : update);
  }

  async laterGenerations(): Promise<Ownership[]> {
    const rows = await this.parts.rows.query<{ claim: string }>(
      `select claim from ${this.#table} where table_name not like '${ANY_TENANT_CLAIM}' and claim like '%"generation":%'`,
    );
    return rows.map(({ claim }) => toOwnership(JSON.parse(claim) as StoredRecord));
  }

  async isWritten(table: TableName, column: string, beside?: Target): Promise<boolean> {
    const others = beside ? `not (${this.own.named(beside)})` : "true";
    const found = await this.parts.rows.query(
      `select 1 from ${this.#table} where ${this.#tenantsOf(table)} and ${others} and claim like '%${markOf(column)}%' limit 1`,
    );
    return found.length > 0;
  }

  /** In the transaction that removes the pipeline: passes each whole table that it holds to another of its pipelines. */
  async handOver(): Promise<void> {
    const { own, parts } = this;
    if (!(await this.#ours()).some(({ target }) => target.tenant)) return;
    await this.lock();
    for (const { target } of await this.#ours()) {
      if (target.tenant?.value !== "") continue;
      const [heir] = await parts.rows.query<{ instance: string }>(
        `select instance from ${this.#table} where ${this.#tenantsOf(target)} and not (${own.ours}) limit 1`,
      );
      if (!heir) continue;
      const instance = own.dialect.literal(heir.instance);
      await parts.rows.execute(`update ${this.#table} set instance = ${instance} where ${own.named(target)}`);
    }
  }

  async #ours(): Promise<StoredRecord[]> {
    const select = `select claim from ${this.#table} where ${this.own.ours}`;
    return (await this.parts.rows.query<{ claim: string }>(select)).map(
      ({ claim }) => JSON.parse(claim) as StoredRecord,
    );
  }

  #tenantsOf({ schema, name }: TableName): string {
    return `schema_name = ${this.own.dialect.literal(schema)} and table_name like '${tenantClaimPrefix(name)}%'`;
  }

  #removal(target: Target): string {
    return `delete from ${this.#table} where ${this.own.named(target)}`;
  }

  #insertion(record: StoredRecord): string {
    const { schema, name } = claimName(record.target);
    // That layout takes an empty id to mean that the table is free.
    const id = this.parts.ddl ? [record.retired ? "" : "merged"] : [];
    const values = [schema, name, this.own.pipeline.instance, ...id].map(this.own.dialect.literal);
    return `insert into ${this.#table} values (${values.join()}, ${this.own.json(record)})`;
  }
}

/** Some engines ignore case in a column's name. In the others, that can only keep a column for longer. */
function markOf(column: string): string {
  return shortDigest(["column", column.toLowerCase()]);
}

function toOwnership({ target, created, stale, keptRows, generation }: StoredRecord): Ownership {
  return { target, created, stale, keptRows, generation, leftovers: [], definitions: [] };
}
