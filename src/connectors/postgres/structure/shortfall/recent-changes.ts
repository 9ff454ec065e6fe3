// A catalog row's `xmin` tells which transaction last wrote it. So the catalog itself shows what is new or altered since
// a pipeline began, and nothing had to be noted at the time. Some upkeep, such as a GRANT, looks like a change too.

import type { Connection } from "../../connection.ts";
import { FIRST_USER_OID } from "../../source/catalog/relations.ts";
import type { Entry } from "../read/structure.ts";

/** The object as a whole, its comment, or one of a table's or domain's parts. */
type Aspect = "" | "comment" | `column ${string}` | `check ${string}`;

/** Whether that aspect of the source's object was made or altered since the pipeline began. */
export type IsRecent = (object: Pick<Entry, "catalog" | "oid">, aspect?: Aspect) => boolean;

const LISTING_CATALOGS = `
  select oid::regclass::text from pg_class where oid = any ($1) and oid <> 'pg_class'::regclass
    and has_table_privilege(oid, 'select') and exists (select from pg_attribute where attrelid = pg_class.oid and attname = 'oid')`;

const ofRelation = (oid: string, aspect: string, from: string): string =>
  `select 'pg_class'::regclass::oid, ${oid}, ${aspect}, r.xmin from ${from}`;

// The row in pg_class of an index or a materialized view is also written when that is only rebuilt.
const VERSIONS = [
  ofRelation("oid", "''", "pg_class r where relkind in ('r', 'p', 'f', 'v')"),
  ofRelation("indexrelid", "''", "pg_index r"),
  ofRelation("seqrelid", "''", "pg_sequence r"),
  ofRelation("ev_class", "''", "pg_rewrite r where rulename = '_RETURN'"),
  ofRelation("attrelid", "'column ' || attname", "pg_attribute r where attnum > 0"),
  ofRelation(
    "adrelid",
    "'column ' || attname",
    "pg_attrdef r join pg_attribute on (attrelid, attnum) = (adrelid, adnum)",
  ),
  ofRelation("conrelid", "'check ' || conname", "pg_constraint r where contype = 'c'"),
  "select 'pg_type'::regclass, contypid, 'check ' || conname, xmin from pg_constraint where contype = 'c'",
  "select 'pg_type'::regclass, enumtypid, '', xmin from pg_enum",
  "select classoid, objoid, 'comment', xmin from pg_description",
];

/** `since` is a transaction id. Without one, everything counts as recent. */
export async function readRecentChanges(
  source: Connection,
  entries: readonly Entry[],
  since: string | undefined,
): Promise<IsRecent> {
  if (since === undefined) return () => true;
  const catalogs = await source.column(LISTING_CATALOGS, [[...new Set(entries.map(({ catalog }) => catalog))]]);
  const versions = [...VERSIONS, ...catalogs.map((catalog) => `select tableoid, oid, '', xmin from ${catalog}`)];
  const recent = new Set(
    await source.column(
      `select concat_ws(' ', catalog, object, aspect) from (${versions.join(" union all ")}) v (catalog, object, aspect, writer)
       where object >= ${FIRST_USER_OID} and age(writer) between 0 and age($1::xid) - 1`,
      [since],
    ),
  );
  return ({ catalog, oid }, aspect = "") => recent.has(`${catalog} ${oid} ${aspect}`);
}
