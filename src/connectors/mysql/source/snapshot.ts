import { finding, FlowError } from "../../../domain/errors.ts";
import { Connection } from "../connection.ts";
import { ER, hasErrno, ignoreErrno } from "../errors.ts";
import { qualified } from "../quote.ts";
import type { Result } from "../results.ts";
import { NO_SUCH_TABLE } from "./catalog.ts";
import type { SourceContext } from "./context.ts";
import { type BinlogPosition, logEndOf } from "./offset.ts";

const UNLOCKED_TRIES = 3;
const HOLD_S = 2;
const BEGIN = "start transaction with consistent snapshot, read only";
const SET_UP = "set session transaction isolation level repeatable read; set lock_wait_timeout = 1";

// FLUSH TABLES would wait for these, and the application's statements on their tables would queue up behind it.
export const LONG_STATEMENTS = `
  select id from information_schema.processlist
  where command in ('Query', 'Execute') and time >= 1 and info is not null and state <> 'User lock' and user <> 'system user' limit 1`;

export const CUT_WAITING = finding(
  "warning",
  "source.cut-waiting",
  null,
  "a copy or a schema change is waiting for a long statement at the source to end.",
  "Let it finish or end it: SELECT id, time, info FROM information_schema.processlist ORDER BY time DESC;",
);

export const CATALOG_CHANGING = finding(
  "warning",
  "source.cut-waiting",
  null,
  "a copy or a schema change is waiting for a moment in which no captured table is created, altered or dropped.",
  "Pause the job that changes tables all the time, or list its tables in source.exclude.",
);

export interface Snapshot {
  readonly place: BinlogPosition;
  /** Set only for MySQL, and only if it has GTIDs on. */
  readonly gtids: string | null;
}

/**
 * Opens a transaction that sees exactly the commits before a binlog position. MariaDB reports that position itself.
 * MySQL needs a moment in which nothing commits, or else a brief lock. Returns null if that lock would block the
 * application.
 */
export async function takeSnapshot(context: SourceContext, connection: Connection): Promise<Snapshot | null> {
  await connection.script(SET_UP);
  if (context.mariadb) {
    const rows = await connection.query<{ Variable_name: string; Value: string }>(
      `${BEGIN}; show session status like 'binlog_snapshot_%'`,
    );
    const status = new Map(rows.map((row) => [row.Variable_name.toLowerCase(), row.Value]));
    const [file, position] = [status.get("binlog_snapshot_file")!, Number(status.get("binlog_snapshot_position"))];
    return { place: { file, position }, gtids: null };
  }

  const hasGtids = context.variables.get("gtid_mode") === "ON";
  const snapshotOf = ({ rows: [status] }: Result): Snapshot => ({
    place: logEndOf(status!),
    gtids: hasGtids ? status!.Executed_Gtid_Set! : null,
  });
  // Try without the lock. A transaction owns its GTID from before it is logged until it is visible. So if none is owned
  // and none was added, nothing committed while the snapshot was taken.
  for (let tries = 0; hasGtids && tries < UNLOCKED_TRIES; tries++) {
    const executed = "select @@global.gtid_executed as gtids";
    const results = await connection.script(
      `${executed}; ${BEGIN}; ${context.statusStatement}; select @@global.gtid_owned as gtids; ${executed}`,
    );
    const [before, , , owned, after] = results.map(({ rows }) => rows[0]?.["gtids"]);
    if (owned === "" && before === after) return snapshotOf(results[2]!);
    await connection.query("rollback");
  }

  if (await connection.hasRows(LONG_STATEMENTS)) return null;
  const open = `${BEGIN}; ${context.statusStatement}`;
  try {
    // These are sent as one message, so that the server releases the lock even if this process stalls or dies.
    return snapshotOf((await connection.script(`flush tables with read lock; ${open}; unlock tables`))[2]!);
  } catch (error) {
    if (hasErrno(error, ER.lockWaitTimeout)) return null;
    // Amazon RDS refuses the global lock with the error of a wrong password.
    if (!hasErrno(error, ER.accessDenied, ER.needsPrivilege)) throw error;
  }
  try {
    const results = await withTablesLocked(context, () => connection.script(open));
    return results && snapshotOf(results[1]!);
  } catch (error) {
    if (!hasErrno(error, ...ER.denied)) throw error;
    if (hasGtids) return null;
    throw noLock();
  }
}

/**
 * Runs `work` while no transaction is writing to a selected table, or committing such a write. The locks need their own
 * connection, because beginning a transaction releases them. Returns null if they cannot be had at once.
 */
async function withTablesLocked(context: SourceContext, work: () => Promise<Result[]>): Promise<Result[] | null> {
  const { tables } = await context.catalogReader.read();
  if (tables.length === 0) return work();
  const locks = tables.map(({ definition }) => `${qualified(definition)} read`);
  return Connection.use(context.options, async (holder) => {
    // If this process stalls, the server ends the idle session. UNLOCK then fails, and the snapshot is not used.
    const lock = `set lock_wait_timeout = 1, wait_timeout = ${HOLD_S}; lock tables ${locks.join()}`;
    if (!(await holder.script(lock).catch(ignoreErrno(ER.lockWaitTimeout, ER.deadlock, ...NO_SUCH_TABLE)))) return null;
    const results = await work();
    await holder.query("unlock tables");
    return results;
  });
}

function noLock(): FlowError {
  return new FlowError(
    "source.privilege",
    "a copy needs its binlog position, but the source has no GTIDs, and refuses both the global read lock and table locks.",
    "GRANT LOCK TABLES on the captured databases to the user, or set gtid_mode = ON.",
  ).as("fatal");
}
