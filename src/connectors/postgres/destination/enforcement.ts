import type { Write } from "../../../domain/table-writer.ts";
import type { Target } from "../../../domain/table.ts";
import type { Connection } from "../connection.ts";
import { identifier } from "../quote.ts";
import type { DdlLocks } from "./ddl-locks.ts";
import { ForeignKeys, OWNED_TABLES, withChecksRun } from "./foreign-keys.ts";

const TRIGGERS_KEPT_MS = 5000;

// Postgres 14 counts a partition's copy of a trigger as internal, so there it is reached through its parent.
const TRIGGERS = `
  select case when relkind = 'p' and current_setting('server_version_num')::int < 150000 then '' else 'only ' end
    || tgrelid::regclass::text as table, tgname as name from pg_trigger join pg_class on pg_class.oid = tgrelid
  where not tgisinternal and tgenabled = 'O' and pg_has_role(relowner, 'usage')
    and coalesce(pg_partition_root(tgrelid)::oid, tgrelid) in (select oid from (${OWNED_TABLES}) owned)`;

interface Trigger {
  readonly table: string;
  readonly name: string;
}

/** Stops triggers and foreign keys from acting on this session's writes, where the role may. */
export function becomeReplica(connection: Connection): Promise<boolean> {
  return connection.attempt("set session_replication_role = replica", "42501");
}

/**
 * For a role that may not become a replica. In the tables that it owns, it switches the triggers off within its own
 * transactions, and lifts the foreign keys while they are in the way.
 */
export class Enforcement {
  readonly keys: ForeignKeys;
  #triggers: { readonly at: number; readonly list: readonly Trigger[] } | null = null;
  #disabled: readonly Trigger[] = [];

  constructor(
    private readonly connection: Connection,
    private readonly instance: string,
    locks: DdlLocks,
  ) {
    this.keys = new ForeignKeys(connection, instance, locks);
  }

  async disableTriggers(): Promise<void> {
    if (this.#disabled.length > 0) return;
    this.#disabled = await this.#enabledTriggers();
    await this.connection.runAll(switching("disable", this.#disabled));
  }

  /** For writes that are a whole transaction: the statements before and after them. Null if a key must be lifted. */
  async switchesAround(
    writes: readonly Write[],
    oidOf: (target: Target) => Promise<number>,
  ): Promise<{ off: string[]; on: string[] } | null> {
    if ((await this.keys.cascadingTables(writes, oidOf)).length > 0) return null;
    const triggers = writes.length > 0 ? await this.#enabledTriggers() : [];
    return {
      off: switching("disable", triggers),
      on: triggers.length > 0 ? withChecksRun(switching("enable", triggers)) : [],
    };
  }

  /** The caller must run them, before a commit or any DDL. */
  statementsToEnableTriggers(): string[] {
    const statements = switching("enable", this.#disabled);
    this.#disabled = [];
    return statements.length > 0 ? withChecksRun(statements) : [];
  }

  tablesChanged(): void {
    this.#triggers = null;
    this.keys.tablesChanged();
  }

  rolledBack(): void {
    this.#disabled = [];
    this.keys.liftedUntilCommit = false;
    this.tablesChanged();
  }

  async #enabledTriggers(): Promise<readonly Trigger[]> {
    if (!this.#triggers || performance.now() - this.#triggers.at > TRIGGERS_KEPT_MS)
      this.#triggers = { at: performance.now(), list: await this.connection.query<Trigger>(TRIGGERS, [this.instance]) };
    return this.#triggers.list;
  }
}

function switching(verb: "enable" | "disable", triggers: readonly Trigger[]): string[] {
  return triggers.map(({ table, name }) => `alter table ${table} ${verb} trigger ${identifier(name)}`);
}
