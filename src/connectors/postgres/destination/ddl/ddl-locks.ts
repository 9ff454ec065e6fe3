import { type Finding, isKind } from "../../../../domain/errors.ts";
import type { TableName } from "../../../../domain/table-name.ts";
import { GAVE_WAY, GiveWay, tableInUse } from "../../../common/sql/give-way.ts";
import { lockWait } from "../../../common/sql/wait-causes.ts";
import { tableLockWait } from "../../activity.ts";
import type { Connection } from "../../connection.ts";
import { hasState } from "../../errors.ts";
import { tryUnderSavepoint } from "../dialect.ts";

// A little over the default `deadlock_timeout`, after which autovacuum lets a waiting session through.
const BRIEFLY = "set local lock_timeout = '1200ms'";
const AS_BEFORE = "set local lock_timeout = 0";

// Within a transaction, the server would otherwise go on showing the sessions as they were at its first look.
const BLOCKS_READERS = `
  select pg_stat_clear_snapshot(), exists (
    select from pg_locks join pg_class c on c.oid = relation
    where pid = pg_backend_pid() and mode = 'AccessExclusiveLock' and relkind in ('r', 'p') and relpersistence <> 't'
      and relnamespace <> 'syncflow'::regnamespace) as blocks`;

/**
 * Wraps all DDL, so that the writer can enable triggers before it and forget the tables' layouts after it. With `locked`,
 * it gives way to that table's readers, and may be called again.
 */
export type Altering = <Result>(ddl: () => Promise<Result>, locked?: TableName) => Promise<Result>;

export function isLockTimeout(error: unknown): boolean {
  return hasState(error, "55P03");
}

/** The server refused the statement itself, so trying again would not help. */
export function isRefusal(error: unknown): boolean {
  return isKind(error, "rejected") || isKind(error, "fatal");
}

/** The statements, each of which fails if it does not get its locks soon. */
export function briefly(statements: readonly string[]): string[] {
  return [BRIEFLY, ...statements, AS_BEFORE];
}

/** Runs DDL in the open transaction so that it gives way to the readers of its table. */
export class DdlLocks extends GiveWay {
  constructor(
    private readonly connection: Connection,
    signal: AbortSignal | undefined,
  ) {
    super(signal);
  }

  /** `ddl` may be undone, and called again. */
  run<Result>(table: TableName, ddl: () => Promise<Result>): Promise<Result> {
    const { connection } = this;
    const attempt = async (): Promise<Result | typeof GAVE_WAY> => {
      await connection.script(`savepoint gives_way; ${BRIEFLY}`);
      try {
        const result = await ddl();
        await connection.script(`${AS_BEFORE}; release gives_way`);
        return result;
      } catch (error) {
        if (!isLockTimeout(error)) throw error;
        await connection.script("rollback to gives_way; release gives_way");
        return GAVE_WAY;
      }
    };
    return this.retry(attempt, () => this.#explain(table));
  }

  /** As `tryUnderSavepoint`, for statements that may lock several tables. */
  attempt(statements: readonly string[], tolerates: (error: unknown) => boolean): Promise<boolean> {
    const attempt = async (): Promise<boolean | typeof GAVE_WAY> => {
      let timedOut = false;
      const undoes = (error: unknown): boolean => (timedOut = isLockTimeout(error)) || tolerates(error);
      const done = await tryUnderSavepoint(this.connection, briefly(statements).join("; "), undoes);
      return timedOut ? GAVE_WAY : done;
    };
    return this.retry(attempt, () => this.#explain(null));
  }

  async #explain(table: TableName | null): Promise<Finding> {
    const { connection } = this;
    const { blocks } = await connection.one<{ blocks: boolean }>(BLOCKS_READERS);
    const cause = table ? await tableLockWait(connection, "destination", table) : lockWait("destination", null, []);
    // The transaction has altered another table already. Only its end lets that table's readers through.
    if (blocks) throw tableInUse(cause);
    return cause;
  }
}
