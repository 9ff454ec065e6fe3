import { OWN_TABLES_FORMAT, requireKnownFormat } from "../../common/sql/dialect.ts";
import type { Connection } from "../connection.ts";
import { identifier } from "../quote.ts";

/** "syncflow" in ASCII. */
export const SET_UP_LOCK = "x'73796e63666c6f77'::bigint";

// JSON is stored as text, since jsonb would reorder it and cannot hold every string.
const TABLES = `
  create table syncflow.format as select ${OWN_TABLES_FORMAT} as version;
  create table syncflow.checkpoints (
    instance text primary key, pipeline_id text not null, epoch bigint not null, checkpoint text,
    letter_id bigint not null default 0, letter_revision bigint not null default 0
  ) with (fillfactor = 20);
  create table syncflow.table_states (
    instance text references syncflow.checkpoints on delete cascade, table_id text,
    state text not null, event_count bigint not null default 0, primary key (instance, table_id)
  ) with (fillfactor = 50);
  create table syncflow.table_claims (
    schema_name text, table_name text, instance text not null references syncflow.checkpoints on delete cascade,
    claim text not null, primary key (schema_name, table_name)
  );
  create table syncflow.processed_events (
    instance text references syncflow.checkpoints on delete cascade, first_frame bigint, last_frame bigint not null,
    first_position text not null, last_position text not null, events bigint not null,
    processed_at timestamptz not null default now(), primary key (instance, first_frame)
  );
  create table syncflow.dead_letters (
    instance text references syncflow.checkpoints on delete cascade, id bigint, revision bigint not null,
    pending text, letter text not null, primary key (instance, id), unique (instance, revision)
  );
  create table syncflow.lifted_keys (
    instance text references syncflow.checkpoints on delete cascade, referencing regclass, name text,
    referenced regclass not null, definition text not null, primary key (referencing, name)
  )`;

export async function hasOwnTables(connection: Connection): Promise<boolean> {
  const found = await connection.findsRows(
    "select from pg_class c join pg_namespace n on n.oid = relnamespace where nspname = 'syncflow' and relname = 'format'",
  );
  if (found) requireKnownFormat(await connection.value<number>("select version from syncflow.format"));
  return found;
}

export async function ensureOwnTables(connection: Connection): Promise<void> {
  if (await hasOwnTables(connection)) return;
  await connection.script(`begin; select pg_advisory_xact_lock(${SET_UP_LOCK})`);
  if (!(await hasOwnTables(connection))) {
    await ensureSchema(connection, "syncflow");
    await connection.script(TABLES);
  }
  await connection.script("commit");
}

/** Whatever is in the way stays: another pipeline's use, another's ownership, or an object that depends on them. */
export async function dropOwnTables(connection: Connection): Promise<void> {
  if (!(await hasOwnTables(connection))) return;
  const inTheWay = ["42501", "2BP01", "55P03"];
  const tables = await connection.column(
    "select oid::regclass::text from pg_class where relnamespace = 'syncflow'::regnamespace and relkind = 'r'",
  );
  const lock = `begin; set local lock_timeout = '2s'; select pg_advisory_xact_lock(${SET_UP_LOCK}); lock syncflow.checkpoints`;
  const unused =
    (await connection.attempt(lock, ...inTheWay)) && !(await connection.findsRows("select from syncflow.checkpoints"));
  const owesIndexes =
    unused &&
    (await hasLiftedIndexesTable(connection)) &&
    (await connection.findsRows("select from syncflow.lifted_indexes limit 1"));
  const dropped = unused && !owesIndexes && (await connection.attempt(`drop table ${tables.join()}`, ...inTheWay));
  await connection.script(dropped ? "commit" : "rollback");
  if (dropped) await connection.attempt("drop schema syncflow", ...inTheWay);
}

// It has no foreign key, since adding one would lock the checkpoints of the other pipelines.
const FRESHNESS = `create table if not exists syncflow.freshness (
  instance text primary key, pipeline_id text not null, current_as_of timestamptz, dead_letters bigint not null default 0
) with (fillfactor = 20)`;

export function hasFreshnessTable(connection: Connection): Promise<boolean> {
  return connection.value("select to_regclass('syncflow.freshness') is not null");
}

export async function ensureFreshnessTable(connection: Connection): Promise<void> {
  if (await hasFreshnessTable(connection)) return;
  await connection.script(`select pg_advisory_xact_lock(${SET_UP_LOCK}); ${FRESHNESS}`);
}

// Few databases ever need it. Like the table above, it has no foreign key.
const LIFTED_CHECKS = `create table if not exists syncflow.lifted_checks (
  instance text not null, relation regclass, domain regtype, name name not null)`;

export function hasLiftedChecksTable(connection: Connection): Promise<boolean> {
  return connection.value("select to_regclass('syncflow.lifted_checks') is not null");
}

export async function ensureLiftedChecksTable(connection: Connection): Promise<void> {
  if (await hasLiftedChecksTable(connection)) return;
  await connection.script(`select pg_advisory_xact_lock(${SET_UP_LOCK}); ${LIFTED_CHECKS}`);
}

// Only a first copy into prepared tables needs it.
const LIFTED_INDEXES = `create table if not exists syncflow.lifted_indexes (
  instance text, relation regclass, name text, definition text not null, primary key (instance, relation, name))`;

export function hasLiftedIndexesTable(connection: Connection): Promise<boolean> {
  return connection.value(
    "select coalesce(has_table_privilege(to_regclass('syncflow.lifted_indexes'), 'select'), false)",
  );
}

export async function ensureLiftedIndexesTable(connection: Connection): Promise<void> {
  await connection.script(`select pg_advisory_xact_lock(${SET_UP_LOCK}); ${LIFTED_INDEXES}`);
}

// Only a pipeline that carries a structure from MySQL needs it.
const CARRIED_PARTS = `create table if not exists syncflow.carried_parts (
  instance text, relation regclass, kind text, name text, wanted text, printed text, shortfall text,
  primary key (instance, relation, kind, name))`;

export function hasCarriedPartsTable(connection: Connection): Promise<boolean> {
  return connection.value("select to_regclass('syncflow.carried_parts') is not null");
}

export async function ensureCarriedPartsTable(connection: Connection): Promise<void> {
  if (await hasCarriedPartsTable(connection)) return;
  await connection.script(`select pg_advisory_xact_lock(${SET_UP_LOCK}); ${CARRIED_PARTS}`);
}

/** CREATE SCHEMA IF NOT EXISTS would need the right to create one even where it exists. */
export async function ensureSchema(connection: Connection, schema: string): Promise<void> {
  const exists = await connection.findsRows("select from pg_namespace where nspname = $1", [schema]);
  if (!exists) await connection.script(`create schema ${identifier(schema)}`);
}
