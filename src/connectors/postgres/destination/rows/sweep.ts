import { createHash } from "node:crypto";
import type { Connection } from "../../connection.ts";

/** While a table is copied again, each key that is written is noted here. The sweep then removes the other rows. */
export function sweepTable(instance: string, tableId: string): string {
  return `syncflow.seen_${instance}_${createHash("sha256").update(tableId).digest("hex").slice(0, 16)}`;
}

/** A key as it is noted there. `columns` are its SQL expressions. */
export function notedKey(columns: readonly string[]): string {
  return `row(${columns.join(", ")})::text`;
}

/** Drops the lists of kept rows too. */
export async function dropSweepTables(connection: Connection, instance: string): Promise<void> {
  const drops = await connection.column(
    `select 'drop table ' || oid::regclass::text from pg_class
     where relnamespace = 'syncflow'::regnamespace and relkind = 'r' and relname ~ $1`,
    [`^(seen|kept)_${instance}_`],
  );
  await connection.runAll(drops);
}
