// A freeze makes read-only the default of the database's transactions, and ends the sessions that began without that.
// An ordinary owner may do it, it lasts through a restart, and it adds no object. Privileges and triggers would change
// the schema, and a lock would end with its session.

import type { Freezer } from "../../domain/cutover.ts";
import type { PipelineIdentity } from "../../domain/pipeline.ts";
import { counted } from "../../lib/counts.ts";
import { sessionName } from "../common/sql/connection.ts";
import { cannotFreeze, outwait, outwaitPrepared } from "../common/sql/freeze.ts";
import { Connection, type ConnectionOptions } from "./connection.ts";
import { describeServer } from "./server.ts";

const SETTING = "default_transaction_read_only";
/**
 * The catalog keeps a value as it was spelled. These two spellings of "on" tell that SyncFlow set it, and what it
 * replaced. An owner may not store a setting of SyncFlow's own, and a record elsewhere could outlast a RESET by hand.
 */
const [WAS_UNSET, WAS_OFF] = ["tRUE", "yES"];
const NOT_PERMITTED = "42501";
const END_WITHIN_MS = 3000;

/** Managed services keep such superusers for their own monitoring. Nobody else can log in as one, or end its sessions. */
const SERVICE_ROLES = "'rdsadmin', 'cloudsqladmin', 'cloudsqlagent', 'azuresu', 'supabase_admin', 'cloud_admin'";

const SETTINGS = `
  select setrole, setdatabase <> 0 as local, split_part(entry, '=', 2) as value
  from pg_catalog.pg_db_role_setting, unnest(setconfig) entry
  where split_part(entry, '=', 1) = '${SETTING}'
    and setdatabase in (0, (select oid from pg_catalog.pg_database where datname = current_database()))`;
const MARKED = `from (${SETTINGS}) settings left join pg_catalog.pg_roles on oid = setrole
  where local and value in ('${WAS_UNSET}', '${WAS_OFF}')`;

// A role's setting beats the database's, and its setting for this database beats both.
const WRITABLE_SCOPES = `
  with settings as (${SETTINGS})
  select null as role, exists (select from settings where setrole = 0 and local) as local
  where not exists (select from settings where setrole = 0 and local and value::bool)
  union all
  select quote_ident(rolname), local
  from (select distinct on (setrole) * from settings order by setrole, local desc) strongest join pg_roles on oid = setrole
  where not value::bool and rolcanlogin and has_database_privilege(oid, current_database(), 'connect')
    and rolname not in (${SERVICE_ROLES})`;

const SESSIONS = String.raw`
  select pid, quote_ident(r.rolname) as role, r.rolsuper as superuser,
         me.rolsuper or (not r.rolsuper and (pg_has_role(r.oid, 'usage') or pg_has_role('pg_signal_backend', 'usage'))) as "mayEnd"
  from pg_stat_activity join pg_roles r on r.oid = usesysid join pg_roles me on me.rolname = current_user
  where datname = current_database() and coalesce(backend_type, 'client backend') = 'client backend'
    and application_name !~ '^syncflow \S+ (source|destination)' and r.rolname not in (${SERVICE_ROLES})
    and pid not in (select pid from pg_stat_replication)`;

// A session reads its settings a moment before it is listed, hence the pause.
const END_SESSIONS = `select pg_sleep(0.1);
  select *, case when "mayEnd" then pg_terminate_backend(pid) end from (${SESSIONS}) sessions`;

const SHARED_WITH_SYNCFLOW = `select from pg_stat_activity
  where datname = current_database() and (application_name = 'syncflow control' or starts_with(application_name, $1))`;

/** A dead node's freeze may still be under way in the server. A lift must come after it. */
const TAKE_TURN = `set ${SETTING} = off; set lock_timeout = '10s'; select pg_advisory_lock(hashtext('syncflow.freeze'))`;

/** Lets a session write through SyncFlow's freeze, but not to a database that its owner has made read-only. */
export const PASS_FREEZE = `select set_config('${SETTING}', 'off', false) where exists (select ${MARKED})`;
export const PASS_READ_ONLY = `set ${SETTING} = off`;

/** The database itself, or one role in it. Its name is quoted. */
interface Scope {
  readonly role: string | null;
  /** It has a setting for this database. */
  readonly local: boolean;
}

interface Session {
  readonly pid: number;
  readonly role: string;
  readonly superuser: boolean;
  readonly mayEnd: boolean;
}

export function createFreezer(pipeline: PipelineIdentity, options: ConnectionOptions): Freezer {
  return {
    check: () => Connection.use(options, (connection) => check(connection, pipeline)),
    freeze: () => Connection.use(options, freeze),
    lift: () => Connection.use(options, liftFreeze),
  };
}

async function check(connection: Connection, pipeline: PipelineIdentity): Promise<void> {
  const { user, database } = await describeServer(connection);
  if (await connection.findsRows(SHARED_WITH_SYNCFLOW, [sessionName(pipeline, "destination", null)])) {
    const fix = "Stop the application's writes yourself, and cut over without a freeze.";
    throw cannotFreeze(`${database} also holds the destination, or SyncFlow's control tables`, fix);
  }
  for (const scope of await connection.query<Scope>(WRITABLE_SCOPES)) {
    const permitted = await connection.attempt(`begin; ${freezing(scope, database)}`, NOT_PERMITTED);
    await connection.script("rollback");
    if (permitted) continue;
    if (!scope.role)
      throw cannotFreeze(`${user} does not own the database`, `ALTER DATABASE ${database} OWNER TO ${user};`);
    throw cannotFreeze(
      `the role ${scope.role} has ${SETTING} = off, which ${user} may not change`,
      `ALTER ROLE ${scope.role}${scope.local ? ` IN DATABASE ${database}` : ""} RESET ${SETTING};`,
    );
  }
  const protectedOnes = (await connection.query<Session>(SESSIONS)).filter(({ mayEnd }) => !mayEnd);
  if (protectedOnes.length > 0) throw staysOpen(protectedOnes, user);
  await requireNonePrepared(connection);
}

async function freeze(connection: Connection): Promise<void> {
  await connection.script(TAKE_TURN);
  const { user, database } = await describeServer(connection);
  const scopes = await connection.query<Scope>(WRITABLE_SCOPES);
  const sessions = await alterAndEndSessions(
    connection,
    scopes.map((scope) => freezing(scope, database)),
  );
  const left = await outwaitSessions(connection, sessions);
  if (left.length > 0) throw staysOpen(left, user);
  await requireNonePrepared(connection);
}

export async function liftFreeze(connection: Connection): Promise<boolean> {
  await connection.script(TAKE_TURN);
  const marked = await connection.query<Pick<Scope, "role"> & { value: string }>(
    `select quote_ident(rolname) as role, value ${MARKED}`,
  );
  if (marked.length === 0) return false;
  const { database } = await describeServer(connection);
  const statements = marked.map(
    ({ role, value }) =>
      `${altering(role, database)} ${value === WAS_OFF ? `set ${SETTING} = off` : `reset ${SETTING}`}`,
  );
  // A session that began during the freeze would stay read-only for as long as a pool keeps it.
  const sessions = await alterAndEndSessions(connection, statements);
  await outwaitSessions(
    connection,
    sessions.filter(({ mayEnd }) => mayEnd),
  );
  return true;
}

/** It is one message, so that the server does all of it even if this process dies. */
async function alterAndEndSessions(connection: Connection, statements: readonly string[]): Promise<Session[]> {
  const results = await connection.script(["begin", ...statements, "commit", END_SESSIONS].join("; "));
  return results.at(-1)!.rows as Session[];
}

async function outwaitSessions(connection: Connection, sessions: readonly Session[]): Promise<Session[]> {
  const list = (): Promise<number[]> => connection.column<number>("select pid from pg_stat_activity");
  const left = await outwait(
    sessions.map(({ pid }) => pid),
    list,
    END_WITHIN_MS,
  );
  return sessions.filter(({ pid }) => left.includes(pid));
}

function requireNonePrepared(connection: Connection): Promise<void> {
  return outwaitPrepared(
    () => connection.column("select transaction::text from pg_prepared_xacts where database = current_database()"),
    "Find them in pg_prepared_xacts, end each with COMMIT PREPARED or ROLLBACK PREPARED, then cut over.",
  );
}

function freezing({ role, local }: Scope, database: string): string {
  return `${altering(role, database)} set ${SETTING} = '${local ? WAS_OFF : WAS_UNSET}'`;
}

function altering(role: string | null, database: string): string {
  return role ? `alter role ${role} in database ${database}` : `alter database ${database}`;
}

function staysOpen(sessions: readonly Session[], user: string): Error {
  const roles = [...new Set(sessions.map(({ role }) => role))].join(", ");
  const named = `${counted(sessions.length, "open session")} of ${roles}, such as the process ${sessions[0]!.pid}`;
  if (sessions.every(({ mayEnd }) => mayEnd)) return cannotFreeze(`it is slow to end ${named}`, "Cut over again.");
  const fix = sessions.some(({ superuser, mayEnd }) => superuser && !mayEnd)
    ? "Close the sessions of superusers, or put a superuser into the source's URL."
    : `GRANT pg_signal_backend TO ${user};`;
  return cannotFreeze(`${user} may not end ${named}`, fix);
}
