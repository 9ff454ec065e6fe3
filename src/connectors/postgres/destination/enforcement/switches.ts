import type { Connection } from "../../connection.ts";

/** The statements that switch something off for SyncFlow's writes, and on again before the commit. */
export interface Switch {
  readonly off: string;
  readonly on: string;
}

/**
 * `triggers`: the ordinary ones. `all`: also rules, forced row security, and triggers that fire even for a replica. A
 * copy of the source's own has acted there already.
 */
export type Silenced = "triggers" | "all";

const modeOf = (column: string): string =>
  `case ${column} when 'A' then 'always ' when 'R' then 'replica ' else '' end`;

/** The switches of those `tables` (a query for OIDs) that the role owns, and of their partitions. */
export function switchesOf(
  connection: Connection,
  tables: string,
  values: readonly unknown[],
  silenced: Silenced,
): Promise<Switch[]> {
  const active =
    silenced === "all"
      ? "('A', case current_setting('session_replication_role') when 'replica' then 'R' else 'O' end)"
      : "('O')";
  // Postgres 14 counts a partition's copy of a trigger as internal, so there it is reached through its parent.
  return connection.query(
    `select 'alter table ' || target || ' ' || off as off, 'alter table ' || target || ' ' || back as on from (
       select tgrelid, format('disable trigger %I', tgname), format('enable %strigger %I', ${modeOf("tgenabled")}, tgname)
       from pg_trigger where not tgisinternal and tgenabled::text in ${active}
       union all
       select ev_class, format('disable rule %I', rulename), format('enable %srule %I', ${modeOf("ev_enabled")}, rulename)
       from pg_rewrite where ${silenced === "all"} and rulename <> '_RETURN' and ev_enabled::text in ${active}
       union all
       select oid, 'no force row level security', 'force row level security'
       from pg_class where ${silenced === "all"} and relforcerowsecurity and row_security_active(oid)
     ) switch (relation, off, back) join pg_class c on c.oid = relation,
       concat(case when relkind <> 'p' or current_setting('server_version_num')::int >= 150000 then 'only ' end, relation::regclass) target
     where pg_has_role(relowner, 'usage') and coalesce(pg_partition_root(relation)::oid, relation) in (${tables})
     order by relation`,
    values,
  );
}
