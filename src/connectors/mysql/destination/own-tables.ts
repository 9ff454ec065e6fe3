import { shortDigest } from "../../../lib/digest.ts";
import {
  OWN_TABLES_FORMAT,
  OwnTables,
  requireKnownFormat,
  type SqlClient,
  type SqlDialect,
} from "../../common/sql/dialect.ts";
import { JournaledOwnership } from "../../common/sql/journaled-ownership.ts";
import { SqlMergeRecords } from "../../common/sql/merge-records.ts";
import type { Connection } from "../connection.ts";
import { ER, ignoreErrno } from "../errors.ts";
import { literal } from "../quote.ts";
import { USUAL_WAITS } from "./batch-commit.ts";
import { readLayout } from "./layout.ts";
import { whyMergedElsewhere } from "./other-databases.ts";

const INSTANCE = "instance varchar(64) not null";
const TABLE_ID = "table_id varchar(640) not null";

/** Each has a column `instance`. JSON is stored as text, which the server leaves as it is. */
export const OWN_TABLES = {
  syncflow_checkpoints: `${INSTANCE} primary key, pipeline_id varchar(255) not null, epoch bigint not null, checkpoint longtext,
    letter_id bigint not null default 0, letter_revision bigint not null default 0`,
  syncflow_table_states: `${INSTANCE}, ${TABLE_ID}, state longtext not null, event_count bigint not null default 0,
    primary key (instance, table_id)`,
  syncflow_table_claims: `schema_name varchar(64), table_name varchar(64), ${INSTANCE}, ${TABLE_ID}, claim longtext not null,
    primary key (schema_name, table_name), key (instance)`,
  syncflow_table_uses: `${INSTANCE}, ${TABLE_ID}, retired bool not null, state longtext not null, primary key (instance, table_id)`,
  syncflow_seen_keys: `${INSTANCE}, table_hash binary(8), key_hash binary(32), primary key (instance, table_hash, key_hash)`,
  syncflow_processed_events: `${INSTANCE}, first_frame bigint, last_frame bigint not null, first_position text not null,
    last_position text not null, events bigint not null, processed_at datetime(6) not null, primary key (instance, first_frame)`,
  syncflow_dead_letters: `${INSTANCE}, id bigint, part int, revision bigint not null, pending longtext, letter longtext not null,
    primary key (instance, id, part), key (instance, revision)`,
};

export async function hasOwnTables(connection: Connection): Promise<boolean> {
  // The server does not tell a user without rights to a table whether it exists.
  const found = await connection
    .one("select version from syncflow_format")
    .catch(ignoreErrno(ER.noSuchTable, ...ER.denied));
  if (found) requireKnownFormat(Number(found.version));
  return Boolean(found);
}

/** The format's row comes last, so a set-up that was cut short is done again. */
export async function ensureOwnTables(connection: Connection): Promise<void> {
  if (await hasOwnTables(connection)) return;
  const tables = Object.entries({ ...OWN_TABLES, syncflow_format: "version int primary key" }).map(
    ([name, columns]) =>
      `create table if not exists ${name} (${columns}) engine = InnoDB row_format = dynamic collate utf8mb4_bin`,
  );
  await connection.script([...tables, `insert ignore into syncflow_format values (${OWN_TABLES_FORMAT})`].join("; "));
}

/** It looks first, because IF NOT EXISTS would still need the privilege to create a table. */
export async function ensureFreshnessTable(connection: Connection): Promise<void> {
  if (await connection.query("select 1 from syncflow_freshness limit 0").catch(ignoreErrno(ER.noSuchTable))) return;
  await connection.script(`create table if not exists syncflow_freshness (${INSTANCE} primary key,
    pipeline_id varchar(255) not null, current_as_of datetime(3), dead_letters bigint not null default 0
  ) engine = InnoDB collate utf8mb4_bin`);
}

/** The binlog has no free-form messages, so a reverse pipeline marks its transactions by a write to a table of this name. */
export async function ensureMarkTable(connection: Connection, mark: string): Promise<void> {
  await connection.script(`create table if not exists ${mark} (id int primary key, turns bigint not null) engine = InnoDB;
    insert ignore into ${mark} values (1, 0)`);
}

export async function dropOwnTables(connection: Connection): Promise<void> {
  if (!(await hasOwnTables(connection)) || (await connection.hasRows("select 1 from syncflow_checkpoints limit 1")))
    return;
  const tables = ["syncflow_format", "syncflow_freshness", ...Object.keys(OWN_TABLES)];
  await connection.script(`drop table if exists ${tables.join()}`).catch(ignoreErrno(...ER.denied));
}

export const MYSQL_DIALECT: SqlDialect = {
  ownTable: (name) => `syncflow_${name}`,
  literal,
  insertIfAbsent: (rest) => `insert ignore into ${rest}`,
  begin: "begin",
  now: "now(6)",
  // A row may have been rejected for the very reason that it is larger than a packet.
  deadLetterPartLength: 100_000,
};

export function sqlClient(connection: Connection): SqlClient & { close(): void } {
  return {
    query: (statements) => connection.query(statements),
    execute: async (statements) => (await connection.script(statements)).at(-1)!.affected,
    close: connection.close,
  };
}

// A pipeline that waits here may hold the table that the lock's holder must alter. The server cannot see that circle,
// since DDL has its own connection, so the wait is limited.
const LOCK_MERGED = `set innodb_lock_wait_timeout = 15; select version from syncflow_format for update; ${USUAL_WAITS}`;

export function mergeRecords(own: OwnTables, rows: Connection, ddl: Connection): SqlMergeRecords {
  return new SqlMergeRecords(own, {
    rows: sqlClient(rows),
    ddl: sqlClient(ddl),
    lock: LOCK_MERGED,
    async requireUnclaimed(table) {
      const refusal = await whyMergedElsewhere(ddl, table);
      if (refusal) throw refusal;
    },
  });
}

export function ownershipStore(own: OwnTables, rows: Connection, ddl: Connection): JournaledOwnership {
  return new JournaledOwnership(own, sqlClient(rows), {
    ...sqlClient(ddl),
    fingerprint: async (table) => shortDigest(await readLayout(ddl, table)),
    async runOwed(statements) {
      const script = ["set lock_wait_timeout = 60, innodb_lock_wait_timeout = 60", ...statements].join("; ");
      // A table that someone has dropped since a crash must not keep every later run from starting.
      await ddl.script(script).catch(ignoreErrno(ER.noSuchTable));
    },
  });
}
