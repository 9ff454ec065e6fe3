// SyncFlow repeats MySQL's cascades itself, and only where MySQL had them: not under `foreign_key_checks = 0`, nor for a
// TRUNCATE. So Postgres's own must not act on its writes. For a role that may not become a replica, a trigger on each
// child table sees to that, by skipping the rows that a cascade reaches.

import type { Connection } from "../connection.ts";
import { IS_SYNCFLOW } from "./trigger-parts.ts";

const TRIGGER = "syncflow_no_cascade";

const routineOf = (instance: string): string => `syncflow.skip_row_${instance}()`;

/** The statements that guard those of the tables that are not guarded yet. */
export async function guarding(
  connection: Connection,
  instance: string,
  children: readonly number[],
): Promise<string[]> {
  const tables = await connection.column(
    `select oid::regclass::text from pg_class c where oid = any ($1::oid[])
     and pg_has_role(relowner, 'usage') and not exists (select from pg_trigger where tgrelid = c.oid and tgname = '${TRIGGER}')`,
    [children],
  );
  const routine = routineOf(instance);
  // The writer switches ordinary triggers off, so this one is enabled ALWAYS.
  return tables.map(
    (table) => `create or replace function ${routine} returns trigger language plpgsql as 'begin return null; end';
      create trigger ${TRIGGER} before update or delete on ${table} for each row
        when (pg_trigger_depth() > 0 and ${IS_SYNCFLOW}) execute function ${routine};
      alter table ${table} enable always trigger ${TRIGGER}`,
  );
}

export function unguarding(instance: string): string {
  return `drop function if exists ${routineOf(instance)} cascade`;
}
