import type { FlowError } from "../../../../domain/errors.ts";
import { readWithoutBlocking } from "../../../common/sql/source.ts";
import type { Connection } from "../../connection.ts";
import { hasState } from "../../errors.ts";
import { loadIndexes } from "../../index-loading.ts";
import { qualified } from "../../quote.ts";
import { LOCKED_OR_CHANGED, type Relation, stampOf } from "../catalog/relations.ts";
import { canBeRead } from "../catalog/tables.ts";
import { nameUntilReadable } from "./lock-waits.ts";

/** Ends a read in a cut's transaction, and releases its locks. */
export const UNLOCK = "rollback to unlocked";

const BLOCKED_BY =
  "select from pg_locks where not granted and locktype = 'relation' and $1 = any (pg_blocking_pids(pid))";

// A lock that is only waited for keeps a new reader out too.
const EXCLUSIVELY_LOCKED = `
  select relation from pg_locks where locktype = 'relation' and mode = 'AccessExclusiveLock'
    and database = (select oid from pg_database where datname = current_database())`;

// This uses a subquery, because a join would be planned as a scan of all tables on every call.
const UNCHANGED = `
  select oid from json_to_recordset($1) as was (oid oid, filenode oid, stamp text, schema name, name name)
  where stamp = ${stampOf("was.oid")} and (
    select relfilenode = filenode and relname = name and schema = (select nspname from pg_namespace where oid = relnamespace)
    from pg_class where oid = was.oid)`;

export interface RelationSize {
  /** Of the heap alone. */
  readonly pages: number;
  /** With TOAST, so that a table with large values counts as large. */
  readonly bytes: number;
}

/** By OID, the locked relations that are still as the snapshot shows them. */
export type Sizes = ReadonlyMap<number, RelationSize>;

export function lockStatements(leaves: readonly Relation[], waits: boolean): string {
  const names = leaves.map((leaf) => `only ${qualified(leaf)}`).join();
  const loads = loadIndexes(leaves.filter(({ indexesExpressions }) => indexesExpressions));
  return [`lock ${names} in access share mode ${waits ? "" : "nowait"}`, ...loads].join("; ");
}

/**
 * Locks a cut's relations just for the length of a read. A relation that has changed since the snapshot is not read,
 * because one that was rewritten would be empty in it.
 */
export class TableLocks {
  constructor(
    private readonly connection: Connection,
    /** This connection is outside the snapshot, so it sees the catalog as it is now. */
    private readonly control: Connection,
    /** Ends the cut, when a read keeps another session waiting. */
    private readonly abort: (error: FlowError) => Promise<void>,
  ) {}

  /** Resolves to "changed" unless all of them can be read and locked, and are unchanged. */
  async withAll<Result>(
    leaves: readonly Relation[],
    work: (sizes: Sizes) => Promise<Result>,
  ): Promise<Result | "changed"> {
    if (!leaves.every(canBeRead)) return "changed";
    return this.#withLock(leaves, true, async (sizes) => (sizes.size === leaves.length ? work(sizes) : "changed"));
  }

  /**
   * For unrelated tables. It waits for no lock, since it would hold those of the other tables meanwhile. Those that are
   * locked or gone are left out.
   */
  async withUnchanged<Result>(
    leaves: readonly Relation[],
    work: (sizes: Sizes) => Promise<Result>,
  ): Promise<Result | "changed"> {
    const readable = leaves.filter(canBeRead);
    const result = await this.#withLock(readable, false, work);
    if (result !== "changed") return result;
    const locked = new Set(await this.control.column<number>(EXCLUSIVELY_LOCKED));
    const unchanged = new Set((await this.#unchanged(readable)).map(({ oid }) => oid));
    return this.#withLock(
      readable.filter(({ oid }) => unchanged.has(oid) && !locked.has(oid)),
      false,
      work,
    );
  }

  async #withLock<Result>(
    leaves: readonly Relation[],
    waits: boolean,
    work: (sizes: Sizes) => Promise<Result>,
  ): Promise<Result | "changed"> {
    if (leaves.length === 0) return work(new Map());
    const { connection, control, abort } = this;
    const measured = await this.#lockAndMeasure(leaves, waits);
    const holder = { blocksOthers: () => control.findsRows(BLOCKED_BY, [connection.pid]), abort };
    return readWithoutBlocking(leaves[0]!, holder, async () => {
      const unchanged = measured && (await this.#unchanged(leaves));
      const result = unchanged ? await work(new Map(unchanged.map(({ oid }) => [oid, measured.get(oid)!]))) : "changed";
      await connection.script(UNLOCK);
      return result;
    });
  }

  async #lockAndMeasure(leaves: readonly Relation[], waits: boolean): Promise<Sizes | null> {
    try {
      const results = await this.connection.script(`${lockStatements(leaves, waits)};
        select oid, (pg_relation_size(oid) / current_setting('block_size')::int)::float8 as pages, pg_table_size(oid)::float8 as bytes
        from unnest('{${leaves.map(({ oid }) => oid).join()}}'::oid[]) oid`);
      return new Map((results.at(-1)!.rows as (RelationSize & { oid: number })[]).map((row) => [row.oid, row]));
    } catch (error) {
      if (!hasState(error, ...LOCKED_OR_CHANGED)) throw error;
      if (waits) void nameUntilReadable(this.control, leaves[0]!);
      return null;
    }
  }

  #unchanged(leaves: readonly Relation[]): Promise<{ oid: number }[]> {
    const expected = leaves.map(({ oid, filenode, stamp, schema, name }) => ({ oid, filenode, stamp, schema, name }));
    return this.control.prepared("unchanged", UNCHANGED, [JSON.stringify(expected)]);
  }
}
