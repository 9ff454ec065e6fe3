import type { Connection } from "../../connection.ts";

const OF_TABLES = {
  pg_attribute: "attrelid",
  pg_attrdef: "adrelid",
  pg_index: "indrelid",
  pg_inherits: "inhrelid",
  pg_rewrite: "ev_class",
  pg_policy: "polrelid",
  pg_sequence: "seqrelid",
  pg_statistic_ext: "stxrelid",
  pg_foreign_table: "ftrelid",
};
const OF_SCHEMAS = { pg_namespace: "oid", pg_type: "typnamespace", pg_proc: "pronamespace" };
const OTHERS =
  `pg_enum pg_operator pg_opclass pg_opfamily pg_amop pg_amproc pg_cast pg_collation pg_conversion pg_extension
  pg_language pg_transform pg_event_trigger pg_foreign_data_wrapper pg_foreign_server pg_ts_config pg_ts_config_map pg_ts_dict
  pg_seclabel`.split(/\s+/);

const IN_SCHEMAS = "in (select oid from schemas)";
const IN_TABLES = "in (select oid from tables)";
const sum = (each: string, rows: string): string =>
  `(select count(*) || ':' || coalesce(sum(${each}), 0) from ${rows})`;
const versions = (rows: string): string => sum("xmin::text::int8", rows);
const contents = (fields: string, rows: string): string =>
  sum(`hashtextextended((${fields})::text collate "C", 0)`, rows);

// SyncFlow's own schema is left out, as it is from the dump. A new table there would cost another run of pg_dump.
// A row's `xmin` changes with the row. Where it also changes without the structure, as with a TRUNCATE, or when a trigger
// is switched off and on again, the contents count instead.
const STAMP = `
  with schemas as (select oid from pg_namespace where nspname !~ '^pg_' and nspname not in ('information_schema', 'syncflow')),
    tables as (select oid from pg_class where relnamespace ${IN_SCHEMAS})
  select concat_ws(' ', ${[
    contents(
      `oid, relname, relnamespace, relowner, relam, relpersistence, reloptions, relreplident, relrowsecurity, relforcerowsecurity,
       relpartbound, relacl, relispopulated`,
      `pg_class where relnamespace ${IN_SCHEMAS}`,
    ),
    contents("oid, reloptions", "pg_class where relkind = 't' and reloptions is not null"),
    contents("t", `pg_trigger t where not tgisinternal and tgrelid ${IN_TABLES}`),
    contents("m", "pg_user_mappings m"),
    versions(`pg_constraint where connamespace ${IN_SCHEMAS}`),
    versions(`pg_depend where classid = 'pg_class'::regclass and deptype = 'a' and objid ${IN_TABLES}`),
    versions("pg_description where objoid >= 16384 or classoid = 'pg_namespace'::regclass"),
    ...Object.entries(OF_TABLES).map(([catalog, table]) => versions(`${catalog} where ${table} ${IN_TABLES}`)),
    ...Object.entries(OF_SCHEMAS).map(([catalog, schema]) => versions(`${catalog} where ${schema} ${IN_SCHEMAS}`)),
    ...OTHERS.map(versions),
  ].join(", ")}) as stamp`;

/** Differs once anything has changed that pg_dump would show. It takes no lock on a table. */
export async function readStamp(connection: Connection): Promise<string> {
  return (await connection.prepared<{ stamp: string }>("structure", STAMP, []))[0]!.stamp;
}
