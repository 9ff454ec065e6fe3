// MySQL 8.0.22 can make one database read-only, for everybody. Where a reverse pipeline must write there, and in MariaDB,
// each table gets triggers that refuse all sessions but SyncFlow's. Either waits for the transactions that are open.

import type { CutoverRequest } from "../../domain/cutover.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";
import { shortDigest } from "../../lib/digest.ts";
import { cannotFreeze, outwaitPrepared } from "../common/sql/freeze.ts";
import type { Connection } from "./connection.ts";
import { ER, hasErrno, ignoreErrno } from "./errors.ts";
import { identifier, literal, qualified } from "./quote.ts";
import { describeServer, type Server } from "./server.ts";

const READ_ONLY_SINCE = 80_022;
const NEEDS_TRUSTED_CREATOR = 1419;
const XA_DENIED = 1401;
/** This empty table tells that it was SyncFlow that made the database read-only. */
const MARK = "syncflow_frozen";
const TRIGGER_PREFIX = "syncflow_freeze_";
const REFUSAL = `if @syncflow is null then signal sqlstate '25006' set mysql_errno = 1792,
  message_text = 'SyncFlow has frozen this database for a migration'; end if`;
/** The application's reads queue up behind DDL that waits, so the wait is short. */
const LOCK_WAIT_S = 3;
/** A dead node's freeze may still be under way in the server. A lift must come after it. */
const TAKE_TURN = `set lock_wait_timeout = ${LOCK_WAIT_S}; do get_lock(concat('syncflow freeze ', crc32(ifnull(database(), ''))), 30)`;

/** Changes nothing. Resolves to the databases that must be frozen, each with the way that the user may do it. */
export async function planFreeze(
  connection: Connection,
  tables: readonly TableName[],
  { reverse }: CutoverRequest,
): Promise<Map<string, "read-only" | "triggers">> {
  const server = await describeServer(connection);
  const hasReadOnly = server.flavor === "mysql" && server.version >= READ_ONLY_SINCE;
  const ways = new Map<string, "read-only" | "triggers">();
  for (const database of new Set(tables.map(({ schema }) => schema))) {
    if (hasReadOnly && (await isReadOnly(connection, database))) {
      if (!reverse) continue;
      const fix = `ALTER DATABASE ${identifier(database)} READ ONLY = 0;`;
      throw cannotFreeze(`${database} is read-only, for a reverse pipeline too`, fix);
    }
    const prefersReadOnly = hasReadOnly && !reverse;
    const readOnly = prefersReadOnly && (await mayMakeReadOnly(connection, database));
    if (!readOnly) await requireTriggerRights(connection, server, database, prefersReadOnly);
    ways.set(database, readOnly ? "read-only" : "triggers");
  }
  await requireNonePrepared(connection);
  return ways;
}

export async function freeze(
  connection: Connection,
  tables: readonly TableName[],
  request: CutoverRequest,
): Promise<void> {
  await connection.script(TAKE_TURN);
  for (const [schema, way] of await planFreeze(connection, tables, request)) {
    if (way === "read-only") {
      await connection.script(`create table if not exists ${qualified({ schema, name: MARK })} (id int primary key)`);
      await connection.script(`alter database ${identifier(schema)} read only = 1`).catch(inUse(schema));
      continue;
    }
    const present = new Set((await freezeTriggers(connection, schema)).map(({ name }) => name));
    for (const table of tables.filter((each) => each.schema === schema)) {
      const statements = ["insert", "update", "delete"].flatMap((event) => {
        const name = `${TRIGGER_PREFIX}${shortDigest(table.name)}_${event}`;
        return present.has(name) ? [] : creatingTrigger(name, event, table);
      });
      if (statements.length > 0) await connection.script(statements.join("; ")).catch(inUse(formatTableName(table)));
    }
  }
  await requireNonePrepared(connection);
}

export async function liftFreeze(connection: Connection, databases: Iterable<string>): Promise<boolean> {
  await connection.script(TAKE_TURN);
  const steps: string[] = [];
  for (const schema of new Set(databases)) {
    const marked = `select 1 from information_schema.tables where table_schema = ${literal(schema)} and table_name = '${MARK}'`;
    if (await connection.hasRows(marked))
      steps.push(`alter database ${identifier(schema)} read only = 0; drop table ${qualified({ schema, name: MARK })}`);
    const byTable = new Map<string, string>();
    for (const { name, table } of await freezeTriggers(connection, schema))
      byTable.set(table, `${byTable.get(table) ?? ""}drop trigger if exists ${qualified({ schema, name })};`);
    steps.push(...byTable.values());
  }
  // One table that is in use must not keep the others frozen.
  const failures: unknown[] = [];
  for (const step of steps) await connection.script(step).catch((error: unknown) => failures.push(error));
  if (failures.length > 0) throw failures[0];
  return steps.length > 0;
}

/** A condition on `information_schema.triggers` that leaves out those of a freeze. */
export const NOT_OF_FREEZE = `left(trigger_name, ${TRIGGER_PREFIX.length}) <> '${TRIGGER_PREFIX}'`;

function freezeTriggers(connection: Connection, database: string): Promise<{ name: string; table: string }[]> {
  return connection.query(`select trigger_name as name, event_object_table as \`table\` from information_schema.triggers
    where event_object_schema = ${literal(database)} and not (${NOT_OF_FREEZE})`);
}

function creatingTrigger(name: string, event: string, table: TableName): string {
  return `create trigger ${qualified({ schema: table.schema, name })} before ${event} on ${qualified(table)} for each row ${REFUSAL}`;
}

function isReadOnly(connection: Connection, database: string): Promise<boolean> {
  return connection.hasRows(`select 1 from information_schema.schemata_extensions
    where schema_name = ${literal(database)} and options like '%READ ONLY=1%'`);
}

// The server checks rights before it looks for a table. So a statement on one that is absent tests them, through roles too.
const absentTable = (schema: string): TableName => ({ schema, name: "syncflow_no_such_table" });

function errorOf(connection: Connection, statement: string): Promise<unknown> {
  return connection.script(statement).catch((error: unknown) => error);
}

async function mayMakeReadOnly(connection: Connection, database: string): Promise<boolean> {
  const table = qualified(absentTable(database));
  const mark = qualified({ schema: database, name: MARK });
  for (const statement of [
    `alter table ${table} comment ''`,
    `create table ${mark} like ${table}`,
    `drop table ${table}`,
  ])
    if (hasErrno(await errorOf(connection, statement), ...ER.denied)) return false;
  return true;
}

async function requireTriggerRights(
  connection: Connection,
  { account }: Server,
  database: string,
  hasReadOnly: boolean,
): Promise<void> {
  const error = await errorOf(connection, creatingTrigger(`${TRIGGER_PREFIX}trial`, "insert", absentTable(database)));
  if (!hasErrno(error, ...ER.denied, NEEDS_TRUSTED_CREATOR)) return;
  const grant = (rights: string): string => `GRANT ${rights} ON ${identifier(database)}.* TO ${account};`;
  if (hasReadOnly) throw cannotFreeze(`${account} may not make ${database} read-only`, grant("ALTER, CREATE, DROP"));
  const trusts = (await connection.value("select @@log_bin_trust_function_creators + 0")) === "1";
  const fix = `${grant("TRIGGER")}${trusts ? "" : " SET GLOBAL log_bin_trust_function_creators = ON;"}`;
  throw cannotFreeze(`${account} may not create triggers in ${database}`, fix);
}

/** MySQL lists them only to an administrator, but there they keep their locks, which the freeze waits for. */
function requireNonePrepared(connection: Connection): Promise<void> {
  const list = async (): Promise<string[]> =>
    ((await connection.query("xa recover").catch(ignoreErrno(ER.needsPrivilege, XA_DENIED))) ?? []).map((row) =>
      JSON.stringify(row),
    );
  return outwaitPrepared(list, "Find them with XA RECOVER, end each with XA COMMIT or XA ROLLBACK, then cut over.");
}

function inUse(name: string): (error: unknown) => never {
  return (error) => {
    if (!hasErrno(error, ER.lockWaitTimeout, ER.deadlock)) throw error;
    const fix = "End that transaction, which information_schema.innodb_trx lists, and cut over again.";
    throw cannotFreeze(`a transaction that uses ${name} has stayed open for over ${LOCK_WAIT_S} s`, fix);
  };
}
