import { availableParallelism } from "node:os";
import { isKind } from "../../domain/errors.ts";
import { Connection, type ConnectionOptions } from "./connection.ts";

const MOST_BY_DEFAULT = 4;
/** These are left for the pipeline's own cuts and checks, and for whoever else needs one. */
const LEFT_FREE = 5;

const FREE_CONNECTIONS = `
  select least(
    current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
      - (select count(*) from pg_stat_activity where datid is not null),
    (select nullif(rolconnlimit, -1) - (select count(*) from pg_stat_activity where usesysid = r.oid)
     from pg_roles r where rolname = session_user),
    (select nullif(datconnlimit, -1) - (select count(*) from pg_stat_activity where datid = d.oid)
     from pg_database d where datname = current_database()))::int`;

/** By default a connection for every two cores, since each keeps a process busy at both ends. */
export function copyConnectionsOf({ copyConnections }: { readonly copyConnections?: number }): number {
  return copyConnections ?? Math.max(1, Math.min(MOST_BY_DEFAULT, availableParallelism() >> 1));
}

/**
 * Opens up to `wanted` connections beside `first`, as far as the server has them to spare. Through a pooler it opens
 * none, because a pooler makes a client wait where it has no connection left.
 */
export async function openSpareConnections(
  first: Connection,
  options: ConnectionOptions,
  wanted: number,
): Promise<Connection[]> {
  if (wanted === 0 || first.proxied) return [];
  const length = Math.min(wanted, (await first.value<number>(FREE_CONNECTIONS)) - LEFT_FREE);
  const open = (): Promise<Connection | null> =>
    Connection.open(options).catch((error: unknown) => (isKind(error, "outage") ? null : Promise.reject(error)));
  return (await Promise.all(Array.from({ length }, open))).filter((connection) => connection !== null);
}
