// Asks Postgres who is in the way. Reading pg_locks is not free, so ask only once a wait has lasted.
import type { Side } from "../../domain/error-catalogue.ts";
import { type Finding, finding } from "../../domain/errors.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";
import {
  type Activity,
  type Blocker,
  describeBlockers,
  lockWait,
  slowStatement,
  standbyWait,
} from "../common/sql/wait-causes.ts";
import { qualified } from "./quote.ts";

/** A connection that is not the one that waits, or whose wait has timed out and been rolled back. */
interface Asker {
  query<Row>(text: string, values: unknown[]): Promise<Row[]>;
}

interface Waiter {
  readonly working: boolean;
  readonly type: string | null;
  readonly event: string | null;
}

const WAITER = `
  select (state !~ '^idle' or backend_type = 'walsender') and wait_event_type is distinct from 'Client' as working,
         wait_event_type as type, wait_event as event
  from pg_stat_activity where pid = $1`;

const tableName = (oid: string): string =>
  `(select json_build_object('schema', nspname, 'name', relname) from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = ${oid})`;

// A session that waits for a row holds a lock on the tuple, and waits for the transaction that changed it.
const LOCKED_TABLE = `
  select ${tableName("relation")} as table from pg_locks
  where pid = $1 and relation is not null and (not granted or locktype = 'tuple') order by granted limit 1`;

const INDEX_BUILD = `select ${tableName("relid")} as table, phase from pg_stat_progress_create_index where pid = $1`;

/** The sessions whose pids the query `pids` selects, the oldest transaction first. A prepared one has no pid. */
const sessions = (pids: string): string => `
  select coalesce('pid ' || nullif(pid, 0), 'a prepared transaction') as id, usename::text as "user",
         coalesce(nullif(application_name, ''), nullif(backend_type, 'client backend')) as application,
         extract(epoch from clock_timestamp() - xact_start)::float8 as seconds
  from (${pids}) pids (pid) left join pg_stat_activity using (pid) order by xact_start, pid`;

// The session ahead in the lock's queue may itself be waiting, and the one to end is at the head of the chain.
const BLOCKERS = sessions(`
  with recursive chain (pid) as (select unnest(pg_blocking_pids($1)) union select unnest(pg_blocking_pids(pid)) from chain)
  select pid from chain`);

const LOCK_HOLDERS = sessions(`
  select distinct pid from pg_locks
  where relation = to_regclass($1) and mode = coalesce($2, mode) and granted and pid is distinct from pg_backend_pid()
    and database = (select oid from pg_database where datname = current_database())`);

const OPEN_WRITERS = sessions(`
  select distinct pid from pg_locks
  where locktype = 'transactionid' and mode = 'ExclusiveLock' and granted
    and ($1::xid8 is null or age(transactionid) > age($1::xid8::xid))`);

/** What the session `pid` is doing. */
export async function readActivity(asker: Asker, side: Side, pid: number): Promise<Activity> {
  const [waiter] = await asker.query<Waiter>(WAITER, [pid]);
  if (!waiter?.working) return { working: false, cause: null };
  // A role that may not read the locks must not make a working server look dead.
  return { working: true, cause: await explain(asker, side, pid, waiter).catch(() => null) };
}

/** For a statement that gave way under `lock_timeout`. */
export async function tableLockWait(asker: Asker, side: Side, table: TableName): Promise<Finding> {
  return lockWait(side, table, await asker.query<Blocker>(LOCK_HOLDERS, [qualified(table), null]).catch(() => []));
}

/** Null once nothing keeps the table from being read. */
export async function readLockWait(asker: Asker, side: Side, table: TableName): Promise<Finding | null> {
  const holders = await asker.query<Blocker>(LOCK_HOLDERS, [qualified(table), "AccessExclusiveLock"]);
  return holders.length > 0 ? lockWait(side, table, holders) : null;
}

/** For a slot that waits for the transactions that have written: those below `belowXid`, or else all. */
export async function slotWait(asker: Asker, belowXid: string | null = null): Promise<Finding> {
  return cutWaiting(await asker.query<Blocker>(OPEN_WRITERS, [belowXid]).catch(() => []));
}

export function cutWaiting(blockers: readonly Blocker[]): Finding {
  const who = blockers.length > 0 ? `: ${describeBlockers(blockers)}` : "";
  return finding(
    "warning",
    "source.cut-waiting",
    null,
    `a copy or a schema change is waiting for a long transaction at the source to end${who}.`,
    "Commit or end it: SELECT pid, xact_start FROM pg_stat_activity WHERE backend_xid IS NOT NULL ORDER BY 2;",
  );
}

async function explain(asker: Asker, side: Side, pid: number, { type, event }: Waiter): Promise<Finding> {
  if (event === "SyncRep") return standbyWait(side);
  if (type === "Lock") {
    const blockers = await asker.query<Blocker>(BLOCKERS, [pid]);
    const [locked] = await asker.query<{ table: TableName | null }>(LOCKED_TABLE, [pid]);
    // At the source, only a new slot waits for a transaction as such.
    if (side === "source" && event === "transactionid" && !locked) return cutWaiting(blockers);
    return lockWait(side, locked?.table ?? null, blockers);
  }
  const [build] = await asker.query<{ table: TableName | null; phase: string }>(INDEX_BUILD, [pid]);
  if (!build || side !== "destination") return slowStatement(side, `pid ${pid}`, event && `${type}: ${event}`);
  // A table that was made in the same transaction has no name yet for other sessions.
  const message = `pid ${pid} is building an index${build.table ? ` on ${formatTableName(build.table)}` : ""} (${build.phase}).`;
  const fix = "Wait for it. A higher maintenance_work_mem makes it faster.";
  return finding("warning", "destination.index-building", build.table, message, fix);
}
