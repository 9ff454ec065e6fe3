import { isKind } from "../../../domain/errors.ts";
import { OwnTables, type SqlClient, type SqlDialect } from "../../common/sql/dialect.ts";
import { SqlMergeRecords } from "../../common/sql/merge-records.ts";
import { TransactionalOwnership } from "../../common/sql/transactional-ownership.ts";
import type { Connection } from "../connection.ts";
import { literal } from "../quote.ts";

export const POSTGRES_DIALECT: SqlDialect = {
  ownTable: (name) => `syncflow.${name}`,
  literal,
  insertIfAbsent: (rest) => `insert into ${rest} on conflict do nothing`,
  begin: "begin; set constraints all deferred",
  now: "now()",
};

export function sqlClient(connection: Connection): SqlClient & { close(): void } {
  return {
    query: async <Row>(statements: string) => (await connection.script(statements)).at(-1)!.rows as Row[],
    execute: async (statements) => (await connection.script(statements)).at(-1)!.rowCount ?? 0,
    close: connection.close,
  };
}

const LOCK_CLAIMS = "select pg_advisory_xact_lock(hashtext('syncflow.table_claims'))";

export function ownershipStore(own: OwnTables, connection: Connection): TransactionalOwnership {
  return new TransactionalOwnership(own, sqlClient(connection), LOCK_CLAIMS);
}

export function mergeRecords(own: OwnTables, connection: Connection): SqlMergeRecords {
  return new SqlMergeRecords(own, { rows: sqlClient(connection), lock: LOCK_CLAIMS });
}

/** Runs `statements` under a savepoint. Undoes them and resolves to false at an error that `tolerates` accepts. */
export async function tryUnderSavepoint(
  connection: Connection,
  statements: string,
  tolerates: (error: unknown) => boolean,
): Promise<boolean> {
  try {
    await connection.script(`savepoint attempt; ${statements}; release attempt`);
    return true;
  } catch (error) {
    if (!tolerates(error)) throw error;
    await connection.script("rollback to attempt; release attempt");
    return false;
  }
}

/** The rows of the last of `statements`, with every name qualified that is not built in. Their effects are undone. */
export async function lookQualified<Row>(connection: Connection, statements: string): Promise<Row[]> {
  const undo = "rollback to look; release look";
  try {
    const results = await connection.script(
      `savepoint look; set local search_path = pg_catalog; ${statements}; ${undo}`,
    );
    return results.at(-3)!.rows as Row[];
  } catch (error) {
    if (!isKind(error, "outage")) await connection.script(undo);
    throw error;
  }
}
