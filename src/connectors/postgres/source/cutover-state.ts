import type { SourceCounter } from "../../../domain/counter.ts";
import { FlowError } from "../../../domain/errors.ts";
import type { SourceTable } from "../../../domain/source-table.ts";
import type { Handover } from "../../../domain/source.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";
import type { Connection } from "../connection.ts";
import { qualified } from "../quote.ts";
import { describeServer } from "../server.ts";
import { catalogStateOf } from "./catalog/catalog-state.ts";
import type { Publications } from "./publishing/publications.ts";

interface Sequence extends TableName, Pick<SourceCounter, "descending" | "columns"> {
  readonly readable: boolean;
}

// A sequence belongs to the column that owns it, and to each column whose default calls it.
const SEQUENCES = `
  with uses as (
    select objid as sequence, refobjid as relation, refobjsubid as number from pg_depend
    where classid = 'pg_class'::regclass and refclassid = 'pg_class'::regclass and deptype in ('a', 'i') and refobjsubid > 0
    union
    select refobjid, adrelid, adnum from pg_depend join pg_attrdef d on d.oid = objid
    where classid = 'pg_attrdef'::regclass and refclassid = 'pg_class'::regclass
  )
  select nspname as schema, relname as name, seqincrement < 0 as descending, coalesce(filled.columns, '[]') as columns,
         has_schema_privilege(n.oid, 'usage') and has_sequence_privilege(seqrelid, 'select') as readable
  from pg_sequence join pg_class c on c.oid = seqrelid join pg_namespace n on n.oid = relnamespace
  left join (
    select sequence, json_agg(json_build_object('tableId', relation::text, 'column', attname)) filter (where relation = any ($1::oid[])) as columns
    from uses join pg_attribute on attrelid = relation and attnum = number group by sequence
  ) filled on sequence = seqrelid
  where relpersistence <> 't' and nspname <> 'syncflow' and (filled.columns is not null or (sequence is null and not exists (
    select from pg_depend where classid = 'pg_class'::regclass and objid = seqrelid and deptype = 'e')))
  order by 1, 2`;

// Finds an open transaction that has written to one of the tables. Autovacuum, which has no user, is left out. A
// prepared transaction has no process at all, so the query cannot simply join `pg_stat_activity`.
const WRITERS = `
  select from pg_locks l
  where locktype = 'relation' and database = (select oid from pg_database where datname = current_database())
    and relation = any ($1::oid[]) and mode in ('RowExclusiveLock', 'AccessExclusiveLock')
    and not exists (select from pg_stat_activity a where a.pid = l.pid and usesysid is null)
  limit 1`;

// The transaction that made the publication. One that was altered since may still have its first tables' rows.
const BEGAN = `
  select writer::text from pg_publication p,
    lateral (select p.xmin union all select xmin from pg_publication_rel where prpubid = p.oid) written (writer)
  where pubname = any ($1) and age(writer) >= 0 order by age(writer) desc limit 1`;

export async function readCutoverState(
  connection: Connection,
  publications: Publications,
  tables: readonly SourceTable[],
): Promise<Handover> {
  const server = await describeServer(connection);
  const leaves = tables.flatMap((table) => catalogStateOf(table).leaves.map(({ oid }) => oid));
  const writing = await connection.findsRows(WRITERS, [leaves]);
  const { findings } = await publications.plan(connection, server);

  const counters: SourceCounter[] = [];
  const sequences = await connection.query<Sequence>(SEQUENCES, [tables.map(({ shape }) => shape.id)]);
  for (const { schema, name, descending, columns, readable } of sequences) {
    const sequence = { schema, name };
    // An unreadable sequence that no table uses, in a schema with no captured table, is probably another program's.
    if (!readable && columns.length === 0 && !tables.some(({ shape }) => shape.schema === schema)) continue;
    if (!readable) {
      throw new FlowError(
        "source.privilege",
        `the sequence ${formatTableName(sequence)} cannot be read by ${server.user}.`,
        `GRANT SELECT ON SEQUENCE ${qualified(sequence)} TO ${server.user};`,
      ).as("fatal");
    }
    const state = await connection.one<{ value: string; used: boolean }>(
      `select last_value::text as value, is_called as used from ${qualified(sequence)}`,
    );
    counters.push({ name: sequence, columns, descending, ...state });
  }
  const [began] = await connection.column(BEGAN, [publications.names]);
  return { gaps: findings, writing, counters, began };
}
