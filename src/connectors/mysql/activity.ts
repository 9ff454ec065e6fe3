// Asks MySQL or MariaDB who is in the way. What they tell depends on the engine and on the user's privileges.
import type { Side } from "../../domain/error-catalogue.ts";
import { type Finding, finding } from "../../domain/errors.ts";
import type { TableName } from "../../domain/table-name.ts";
import {
  type Activity,
  type Blocker,
  describeBlockers,
  lockWait,
  slowStatement,
  standbyWait,
} from "../common/sql/wait-causes.ts";

/** A connection that is not the one that waits, or whose wait has timed out. */
interface Asker {
  query<Row>(text: string): Promise<Row[]>;
}

interface Holder {
  readonly id: string;
  /** The table, as two names in backticks. */
  readonly locked: string | null;
}

const ON_THE_NETWORK = ["Sending to client", "Writing to net", "Receiving from client", "Reading from net"];
const BUILDING = /^(altering table|copy to tmp table|creating index|enabling keys|repair by sorting)/i;

const quotedName = (lock: string): string => `concat('\`', ${lock}.object_schema, '\`.\`', ${lock}.object_name, '\`')`;

/** Each query selects the sessions that hold up the session `id`. The first is MySQL's, and the second MariaDB's. */
const rowLockHolders = (id: number): string[] => [
  `select holder.processlist_id as id, ${quotedName("l")} as locked
   from performance_schema.data_lock_waits w
   join performance_schema.data_locks l on l.engine_lock_id = w.requesting_engine_lock_id
   join performance_schema.threads waiter on waiter.thread_id = w.requesting_thread_id
   join performance_schema.threads holder on holder.thread_id = w.blocking_thread_id
   where waiter.processlist_id = ${id}`,
  `select holder.trx_mysql_thread_id as id, l.lock_table as locked
   from information_schema.innodb_lock_waits w
   join information_schema.innodb_locks l on l.lock_id = w.requested_lock_id
   join information_schema.innodb_trx waiter on waiter.trx_id = w.requesting_trx_id
   join information_schema.innodb_trx holder on holder.trx_id = w.blocking_trx_id
   where waiter.trx_mysql_thread_id = ${id}`,
];

const metadataLockHolders = (id: number): string => `
  select holder.processlist_id as id, ${quotedName("held")} as locked
  from performance_schema.metadata_locks wanted
  join performance_schema.metadata_locks held on held.object_type = wanted.object_type
    and held.object_schema <=> wanted.object_schema and held.object_name <=> wanted.object_name
  join performance_schema.threads waiter on waiter.thread_id = wanted.owner_thread_id
  join performance_schema.threads holder on holder.thread_id = held.owner_thread_id
  where wanted.lock_status = 'PENDING' and held.lock_status = 'GRANTED'
    and waiter.processlist_id = ${id} and holder.processlist_id <> ${id}`;

const openTransactions = (except: number): string => `
  select trx_mysql_thread_id as id, null as locked from information_schema.innodb_trx
  where trx_mysql_thread_id not in (0, ${except}, connection_id()) order by trx_started limit 20`;

/** What the session `id` is doing. */
export async function readActivity(asker: Asker, side: Side, id: number): Promise<Activity> {
  const [session] = await asker.query<{ state: string }>(
    `select coalesce(state, '') as state from information_schema.processlist where id = ${id} and command <> 'Sleep'`,
  );
  if (!session || ON_THE_NETWORK.includes(session.state)) return { working: false, cause: null };
  return { working: true, cause: await explain(asker, side, id, session.state) };
}

/** For a statement that gave way under `lock_wait_timeout`. By then the server no longer says who was in its way. */
export async function tableLockWait(asker: Asker, side: Side, table: TableName | null): Promise<Finding> {
  return lockWait(side, table, await describe(asker, await ifAllowed(asker, openTransactions(0))), false);
}

/** Adds to `cause` the sessions whose ids `query` selects. */
export async function withSessions(asker: Asker, cause: Finding, query: string): Promise<Finding> {
  const blockers = await describe(asker, await ifAllowed(asker, query));
  return blockers.length > 0
    ? { ...cause, message: `${cause.message} Running: ${describeBlockers(blockers)}.` }
    : cause;
}

async function explain(asker: Asker, side: Side, id: number, state: string): Promise<Finding> {
  if (/semi-sync/i.test(state)) return standbyWait(side);
  const forMetadata = /^waiting for .*(lock|flush)|^user lock/i.test(state);
  // The state of a session that waits for a row is that of any other write, so the locks are always asked.
  for (const query of forMetadata ? [metadataLockHolders(id)] : rowLockHolders(id)) {
    const holders = await ifAllowed<Holder>(asker, query);
    if (holders[0]) return lockWait(side, lockedTable(holders[0]), await describe(asker, holders));
  }
  // Without performance_schema, MySQL still tells that a transaction waits.
  const waitsForRow = `select 1 from information_schema.innodb_trx where trx_mysql_thread_id = ${id} and trx_state = 'LOCK WAIT'`;
  if (forMetadata || (await ifAllowed(asker, waitsForRow)).length > 0)
    return lockWait(side, null, await describe(asker, await ifAllowed(asker, openTransactions(id))), false);
  if (side === "destination" && BUILDING.test(state)) {
    const message = `connection ${id} is building an index or rebuilding a table (${state}).`;
    return finding("warning", "destination.index-building", null, message, "Wait for it.");
  }
  const slow = slowStatement(side, `connection ${id}`, state || null);
  return { ...slow, fix: `${slow.fix} It may be waiting for a row's lock, which only a user with PROCESS can see.` };
}

function lockedTable({ locked }: Holder): TableName | null {
  const [, schema, name] = /^`(.+?)`\.`(.+?)`/.exec(locked ?? "") ?? [];
  return schema && name ? { schema, name } : null;
}

async function describe(asker: Asker, holders: readonly Holder[]): Promise<Blocker[]> {
  const ids = [...new Set(holders.map(({ id }) => Number(id)))];
  if (ids.length === 0) return [];
  const byId = async (id: string, value: string, from: string, condition = "true") => {
    const query = `select ${id} as id, ${value} as value from ${from} where ${id} in (${ids.join()}) and ${condition}`;
    const rows = await ifAllowed<{ id: string; value: string | null }>(asker, query);
    return new Map(rows.map((row) => [Number(row.id), row.value]));
  };
  // `trx_started` is in the server's own time zone, whatever the session's is.
  const age = "timestampdiff(second, trx_started, convert_tz(utc_timestamp(), '+00:00', 'SYSTEM'))";
  const [users, ages, programs] = await Promise.all([
    byId("id", "user", "information_schema.processlist"),
    byId("trx_mysql_thread_id", age, "information_schema.innodb_trx"),
    byId("processlist_id", "attr_value", "performance_schema.session_connect_attrs", "attr_name = 'program_name'"),
  ]);
  return ids.map((id) => ({
    id: `connection ${id}`,
    user: users.get(id) ?? null,
    application: programs.get(id) ?? null,
    seconds: ages.get(id) ? Math.max(0, Number(ages.get(id))) : null,
  }));
}

/** No rows if the server lacks the table, or the user may not read it. */
function ifAllowed<Row>(asker: Asker, query: string): Promise<Row[]> {
  return asker.query<Row>(query).catch(() => []);
}
