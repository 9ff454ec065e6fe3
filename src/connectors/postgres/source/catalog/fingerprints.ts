import type { Connection } from "../../connection.ts";
import { FIRST_USER_OID, USER_RELATIONS } from "./relations.ts";

const sumOfRows = (from: string, row = "xmin"): string =>
  `(select count(*) || ':' || coalesce(sum(hashtext(${row}::text)), 0) from ${from})`;

const TABLES = `${USER_RELATIONS} and c.relkind in ('r', 'p', 'f', 'c', 'v', 'm')`;
const userTable = (oid: string): string => `${oid} >= ${FIRST_USER_OID} and ${oid} in (select c.oid from ${TABLES})`;
const CATALOG_SUMS = [
  sumOfRows(TABLES, "(c.xmin, n.xmin)"),
  sumOfRows(`pg_attribute where attnum > 0 and ${userTable("attrelid")}`),
  sumOfRows(`pg_index where (indisprimary or indisreplident) and ${userTable("indrelid")}`),
  sumOfRows(`pg_type where oid >= ${FIRST_USER_OID} and typtype in ('e', 'd', 'r')`),
  sumOfRows("pg_enum"),
  sumOfRows("pg_inherits"),
  sumOfRows("pg_publication"),
  // `pg_depend` has a row for each table and each schema in a publication. Postgres 14 lacks the schemas' own catalog.
  sumOfRows("pg_depend where refclassid = 'pg_publication'::regclass"),
  // What our user may read also depends on its role.
  sumOfRows("pg_auth_members"),
  "(select (rolsuper, rolbypassrls, rolinherit)::text from pg_roles where rolname = current_user)",
];
const FOREIGN_KEYS_SUM = sumOfRows("pg_constraint where contype = 'f'");

/** A cheap digest of the catalog. It changes with any DDL that affects capture, which gives some row a new `xmin`. */
export function readFingerprint(connection: Connection, withForeignKeys: boolean): Promise<string> {
  const sums = withForeignKeys ? [...CATALOG_SUMS, FOREIGN_KEYS_SUM] : CATALOG_SUMS;
  return connection.value(`select concat_ws(' ', ${sums.join(", ")})`);
}

/** A digest that changes with these enums' labels or composites' fields. The stream announces neither. */
export async function readTypeFingerprint(connection: Connection, types: readonly string[]): Promise<string> {
  const labels = sumOfRows("pg_enum where enumtypid = any ($1)");
  const fields = sumOfRows(
    "pg_attribute where attrelid = any (array(select typrelid from pg_type where oid = any ($1)))",
  );
  // The stream asks this at each read, and planning would be most of its cost.
  const text = `select concat_ws(' ', ${labels}, ${fields}) as digest`;
  return (await connection.prepared<{ digest: string }>("type digest", text, [types]))[0]!.digest;
}
