import type { Write } from "../../../../domain/table-writer.ts";
import type { Target } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import type { DdlLocks } from "../ddl/ddl-locks.ts";
import { ForeignKeys, OWNED_TABLES, withChecksRun } from "./foreign-keys.ts";
import { type Silenced, type Switch, switchesOf } from "./switches.ts";

const TRIGGERS_KEPT_MS = 5000;

/** Stops triggers and foreign keys from acting on this session's writes, where the role may. */
export function becomeReplica(connection: Connection): Promise<boolean> {
  return connection.attempt("set session_replication_role = replica", "42501");
}

/**
 * For a role that may not become a replica. In the tables that it owns, it switches the triggers off within its own
 * transactions, and lifts the foreign keys while they are in the way. A replica needs it only to silence `all`.
 */
export class Enforcement {
  /** Undefined for a replica, on which no foreign key acts. */
  readonly keys: ForeignKeys | undefined;
  #triggers: { readonly at: number; readonly list: readonly Switch[] } | null = null;
  #disabled: readonly Switch[] = [];

  constructor(
    private readonly connection: Connection,
    private readonly instance: string,
    locks: DdlLocks | null,
    private readonly silenced: Silenced,
  ) {
    this.keys = locks ? new ForeignKeys(connection, instance, locks) : undefined;
  }

  async disableTriggers(): Promise<void> {
    if (this.#disabled.length > 0) return;
    this.#disabled = await this.#enabledTriggers();
    await this.connection.runAll(switching("off", this.#disabled));
  }

  /** For writes that are a whole transaction: the statements before and after them. Null if a key must be lifted. */
  async switchesAround(
    writes: readonly Write[],
    oidOf: (target: Target) => Promise<number>,
  ): Promise<{ off: string[]; on: string[] } | null> {
    if (this.keys && (await this.keys.cascadingTables(writes, oidOf)).length > 0) return null;
    const triggers = writes.length > 0 ? await this.#enabledTriggers() : [];
    return {
      off: switching("off", triggers),
      on: triggers.length > 0 ? withChecksRun(switching("on", triggers)) : [],
    };
  }

  /** The caller must run them, before a commit or any DDL. */
  statementsToEnableTriggers(): string[] {
    const statements = switching("on", this.#disabled);
    this.#disabled = [];
    return statements.length > 0 ? withChecksRun(statements) : [];
  }

  tablesChanged(): void {
    this.#triggers = null;
    this.keys?.tablesChanged();
  }

  rolledBack(): void {
    this.#disabled = [];
    if (this.keys) this.keys.liftedUntilCommit = false;
    this.tablesChanged();
  }

  async #enabledTriggers(): Promise<readonly Switch[]> {
    if (!this.#triggers || performance.now() - this.#triggers.at > TRIGGERS_KEPT_MS)
      this.#triggers = {
        at: performance.now(),
        list: await switchesOf(
          this.connection,
          `select oid from (${OWNED_TABLES}) owned`,
          [this.instance],
          this.silenced,
        ),
      };
    return this.#triggers.list;
  }
}

function switching(way: keyof Switch, switches: readonly Switch[]): string[] {
  return switches.map((each) => each[way]);
}
