import { ownedByOther } from "../../../domain/destination-errors.ts";
import { isKind } from "../../../domain/errors.ts";
import type { Ddl, Ownership, OwnershipStore, TableOwner, TableUse } from "../../../domain/ownership.ts";
import type { TableName } from "../../../domain/table-name.ts";
import type { OwnTables, SqlClient, SqlDialect } from "./dialect.ts";

/** A row of `table_claims`, stored as JSON. */
interface StoredOwnership extends Omit<Ownership, "leftovers"> {
  readonly leftovers: readonly string[];
  /** Statements that complete the last DDL. No row is written until they have run. */
  readonly owed?: readonly string[];
  /** DDL that may or may not have run. It has if the table's fingerprint is no longer `looked`. */
  readonly pending?: { readonly looked: string; readonly next: StoredOwnership };
}

/** A row of `table_uses`, stored as JSON. */
type StoredUse = Omit<TableUse, "copying" | "keyPending">;

/** This layout keeps only a leftover's name. No column has this id. */
const UNKNOWN_ID = -99;

export interface DdlClient extends SqlClient {
  /** Differs whenever the table's definition does. It is stored, so the method must not change. */
  fingerprint(table: TableName): Promise<string>;
  /** The statements may have run before. */
  runOwed(statements: readonly string[]): Promise<void>;
}

/**
 * Ownership for an engine whose DDL commits by itself. What the DDL will make of a table is stored before it runs, so
 * that the next run can find out what happened. Only the uses are written in the rows' transaction.
 */
export class JournaledOwnership implements OwnershipStore {
  readonly #table: SqlDialect["ownTable"];

  constructor(
    private readonly own: OwnTables,
    private readonly rows: SqlClient,
    /** Commits each statement. */
    private readonly ddl: DdlClient,
  ) {
    this.#table = own.dialect.ownTable;
  }

  /** Also completes any DDL that a crash interrupted. */
  async load(): Promise<{ ownerships: Ownership[]; uses: TableUse[] }> {
    const read = async <Stored>(column: string, table: string): Promise<Stored[]> => {
      const select = `select ${column} as json from ${this.#table(table)} where ${this.own.ours}`;
      return (await this.ddl.query<{ json: string }>(select)).map(({ json }) => JSON.parse(json) as Stored);
    };
    const ownerships: Ownership[] = [];
    for (const { pending, ...record } of await read<StoredOwnership>("claim", "table_claims")) {
      const now = pending && (await this.ddl.fingerprint(record.target)) !== pending.looked ? pending.next : record;
      if (pending ?? record.owed) await this.#complete(record.target, now);
      ownerships.push(toOwnership(now));
    }
    const uses = await read<StoredUse>("state", "table_uses");
    return { ownerships, uses: uses.map((use) => ({ ...use, copying: false, keyPending: false })) };
  }

  async ownerOf(table: TableName): Promise<TableOwner | undefined> {
    return (await this.#readOwner(table))?.owner;
  }

  async reserve(table: TableName): Promise<TableOwner | undefined> {
    const { owner, instance } = (await this.#readOwner(table)) ?? {};
    if (!owner?.retired || owner.isThisPipeline) return owner;
    const theirs = `instance = ${this.own.dialect.literal(instance!)}`;
    await this.ddl.execute(`delete from ${this.#table("table_claims")} where ${this.own.named(table)} and ${theirs}`);
    return undefined;
  }

  async change<Outcome>(before: Ownership | null, after: Ownership, ddl: Ddl<Outcome>): Promise<Outcome> {
    const record = toStored(before ?? { ...after, definitions: [] });
    const looked = await this.ddl.fingerprint(record.target);
    let next = toStored(after);
    await this.#write(before?.target ?? null, { ...record, pending: { looked, next } });
    const outcome = await ddl(async (owed) => {
      next = { ...next, owed };
      await this.#write(record.target, { ...record, pending: { looked, next } });
    });
    await this.#complete(record.target, next);
    return outcome;
  }

  async saveUse({ target, definition, retired, stale, sweeping, keptRows }: TableUse): Promise<void> {
    const { dialect, instance, ours } = this.own;
    const [table, id] = [this.#table("table_uses"), dialect.literal(target.id)];
    const state = this.own.json({ target, definition, retired, stale, sweeping, keptRows } satisfies StoredUse);
    await this.rows.execute(`delete from ${table} where ${ours} and table_id = ${id};
      insert into ${table} values (${instance}, ${id}, ${retired}, ${state})`);
  }

  async #complete(replaced: TableName, { owed = [], ...record }: StoredOwnership): Promise<void> {
    if (owed.length === 0) return this.#write(replaced, record);
    await this.#write(replaced, { ...record, owed });
    await this.ddl.runOwed(owed);
    await this.#write(record.target, record);
  }

  async #write(replaced: TableName | null, record: StoredOwnership): Promise<void> {
    const { dialect, instance, ours } = this.own;
    const { target } = record;
    const [schema, name, id] = [target.schema, target.name, target.id].map(dialect.literal);
    const [table, claim] = [this.#table("table_claims"), this.own.json(record)];
    try {
      await this.ddl.execute(
        replaced
          ? `update ${table} set schema_name = ${schema}, table_name = ${name}, table_id = ${id}, claim = ${claim} where ${ours} and ${this.own.named(replaced)}`
          : `insert into ${table} values (${schema}, ${name}, ${instance}, ${id}, ${claim})`,
      );
    } catch (error) {
      // The name is the key, so of two pipelines that want one table, the second is rejected.
      const owner = isKind(error, "rejected") && (await this.ownerOf(target));
      throw owner ? ownedByOther(target, owner) : error;
    }
  }

  async #readOwner(table: TableName): Promise<{ owner: TableOwner; instance: string } | undefined> {
    const [row] = await this.ddl.query<Record<"instance" | "pipelineId" | "claim" | "free", string>>(`
      select instance, pipeline_id as pipelineId, claim, table_id = '' or retired is true or pipeline_id is null as free
      from ${this.#table("table_claims")} left join ${this.#table("checkpoints")} using (instance)
        left join ${this.#table("table_uses")} using (instance, table_id)
      where ${this.own.named(table)}`);
    if (!row) return undefined;
    const ownership = toOwnership(JSON.parse(row.claim) as StoredOwnership);
    return { owner: this.own.owner(row, ownership, Number(row.free) === 1), instance: row.instance };
  }
}

function toOwnership(stored: StoredOwnership): Ownership {
  const { target, created, stale, definitions, leftovers, keptRows, generation } = stored;
  return {
    target,
    created,
    stale,
    definitions,
    keptRows,
    generation,
    leftovers: leftovers.map((name) => ({ id: UNKNOWN_ID, name })),
  };
}

function toStored({ leftovers, ...ownership }: Ownership): StoredOwnership {
  return { ...ownership, leftovers: leftovers.map(({ name }) => name) };
}
