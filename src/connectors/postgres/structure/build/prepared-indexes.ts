// Gives prepared tables the order of those that SyncFlow makes: the rows first, then the indexes side by side.

import { type Finding, FlowError, toFinding } from "../../../../domain/errors.ts";
import type { DestinationDefinition } from "../../../../domain/pipeline.ts";
import type { StructureStage } from "../../../../domain/structure.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import type { Connection } from "../../connection.ts";
import { isLockTimeout } from "../../destination/ddl/ddl-locks.ts";
import {
  building,
  finishing,
  type IndexDefinition,
  type LiftedIndex,
  LiftedIndexes,
  notPutBack,
} from "../../destination/ddl/lifted-indexes.ts";
import { ensureLiftedIndexesTable } from "../../destination/own-tables.ts";
import { literal } from "../../quote.ts";
import { refusalOf, type Workers } from "./workers.ts";

/** Of the index `i`, with its row `x` of pg_index, on the table `t`. `k` is its constraint. */
const STAYS = [
  // Changes find their rows by these. In a table without a primary key, any index may serve for that.
  "x.indisprimary or x.indisreplident",
  "not exists (select from pg_constraint where conrelid = t.oid and contype = 'p')",
  // Such a constraint cannot be made of an index that is built beforehand.
  "x.indisexclusion or k.oid is not null and t.relkind = 'p'",
  "not x.indisvalid or exists (select from pg_constraint where conindid = i.oid and contype = 'f')",
  "exists (select from pg_depend where classid = i.tableoid and objid in (i.oid, t.oid) and deptype in ('e', 'x'))",
  // The role must be able to make it again. From Postgres 17 on, a function may work for an insert and fail in a build.
  "not (pg_has_role(t.relowner, 'usage') and has_schema_privilege(t.relnamespace, 'create'))",
  "i.reltablespace <> 0 and not has_tablespace_privilege(i.reltablespace, 'create')",
  `exists (select from pg_depend d where classid = i.tableoid and objid = i.oid and refclassid = 'pg_proc'::regclass and not exists (
     select from pg_depend e where e.classid = d.refclassid and e.objid = d.refobjid and e.deptype = 'e'))`,
  // Foreign keys act on the writes of a role that is no replica. Each delete of a parent would read this whole table.
  `current_setting('session_replication_role') <> 'replica'
     and exists (select from pg_constraint where conrelid = t.oid and contype = 'f' and x.indkey[0] = any (conkey))`,
];

// A copied value of the type regclass may name an index.
const NAMES_RELATIONS = `select from pg_attribute join pg_class c on c.oid = attrelid join pg_type y on y.oid = atttypid
  where relkind = 'r' and c.oid >= 16384 and relnamespace <> 'syncflow'::regnamespace and 'regclass'::regtype in (y.oid, typelem, typbasetype)`;

/** Each of the indexes with its partitions' indexes, which go with it. */
const liftable = (indexes: readonly number[]): string => `
  select top.indrelid::regclass::text as table,
    case when bool_or(k.oid is not null) then format('alter table %s drop constraint %I', top.indrelid::regclass, own.relname)
      else format('drop index %s', top.indexrelid::regclass) end as drop,
    json_agg(json_build_object('relation', t.oid::int8, 'name', i.relname, 'definition', json_build_object(
      'unique', x.indisunique, 'body', substring(pg_get_indexdef(i.oid) from length(format('CREATE %sINDEX %I ON %s%s USING ',
        case when x.indisunique then 'UNIQUE ' end, i.relname, case when t.relkind = 'p' then 'ONLY ' end, t.oid::regclass)) + 1),
      'tablespace', coalesce((select spcname::text from pg_tablespace where oid = i.reltablespace), ''),
      'comment', obj_description(i.oid, 'pg_class'), 'clustered', x.indisclustered,
      'statistics', array(select json_build_object('column', attnum, 'target', attstattarget) from pg_attribute where attrelid = i.oid and attstattarget >= 0),
      'constraint', case when k.oid is not null then json_build_object('comment', obj_description(k.oid, 'pg_constraint'),
        'deferral', case when k.condeferred then 'initially deferred' when k.condeferrable then 'deferrable' else '' end) end))) as members
  from pg_index top join pg_class own on own.oid = top.indexrelid
  cross join lateral (select top.indexrelid union select relid::oid from pg_partition_tree(top.indexrelid)) tree (member)
  join pg_class i on i.oid = member join pg_index x on x.indexrelid = member join pg_class t on t.oid = x.indrelid
  left join pg_constraint k on k.conindid = member and k.conrelid = t.oid and k.contype <> 'f'
  where top.indexrelid = any (${literal(`{${indexes.join()}}`)}::oid[]) and not own.relispartition and not exists (${NAMES_RELATIONS})
  group by top.indrelid, top.indexrelid, own.relname having not bool_or(${STAYS.map((each) => `(${each})`).join(" or ")})`;

interface Liftable {
  readonly table: string;
  readonly drop: string;
  readonly members: readonly {
    readonly relation: number;
    readonly name: string;
    readonly definition: IndexDefinition;
  }[];
}

export interface Unrestored {
  readonly index: LiftedIndex;
  readonly warning: Finding;
}

/** Others write to a table that keeps its rows or is merged, and rely on its indexes. */
export function mayLiftIndexes({ existing, merge }: DestinationDefinition): boolean {
  return existing !== "keep" && !merge;
}

/** Drops those of the indexes that can safely be made again, where the table is empty and nobody is using it. */
export async function liftIndexes(workers: Workers, instance: string, indexes: readonly number[]): Promise<void> {
  if (indexes.length === 0) return;
  const { main } = workers;
  const [, found] = await main.script(`set local search_path = pg_catalog; ${liftable(indexes)}`);
  const byTable = new Map<string, Liftable[]>();
  for (const each of found!.rows as Liftable[])
    if (!byTable.get(each.table)?.push(each)) byTable.set(each.table, [each]);
  if (byTable.size === 0 || (await refusalOf(ensureLiftedIndexesTable(main)))) return;
  const lifted = new LiftedIndexes(main, instance);
  for (const [table, own] of byTable) {
    const statements = [
      `lock ${table} nowait`,
      // It fails, by a division by zero, if the table has a row.
      `select 1 / (not exists (select from ${table}))::int`,
      ...own.flatMap(({ members, drop }) => [...members.map((member) => lifted.noting(member)), drop]),
    ];
    await refusalOf(main.runAll(statements)).catch((error: unknown) => isLockTimeout(error) || Promise.reject(error));
  }
}

/** Makes the lifted indexes again, those of the largest table first. Resolves to those that are refused. */
export async function restoreIndexes(
  workers: Workers,
  instance: string,
  entered: (stage: StructureStage) => void,
): Promise<Unrestored[]> {
  const lifted = new LiftedIndexes(workers.main, instance);
  const indexes = await lifted.list();
  if (indexes.length === 0) return [];
  entered("indexes");
  const refusals = new Map<LiftedIndex, FlowError>();
  const run = async (index: LiftedIndex, statements: readonly string[], connection: Connection): Promise<void> => {
    const error = refusals.has(index) ? null : await refusalOf(connection.runAll(statements));
    if (error) refusals.set(index, error);
  };
  const ofRows = indexes.filter(({ isPartitioned }) => !isPartitioned);
  await workers.share(ofRows.map((index) => (connection) => run(index, building(index), connection)));
  for (const index of indexes) {
    // Adding a constraint waits for the table's readers, and later ones queue up behind it.
    const statements = ["set local lock_timeout = '2s'", ...(index.isPartitioned ? building(index) : [])];
    await run(index, [...statements, ...finishing(index), lifted.forgetting(index)], workers.main).catch(
      (error: unknown) => Promise.reject(isLockTimeout(error) ? inUse(index) : error),
    );
  }
  return Array.from(refusals, ([index, error]) => ({
    index,
    warning: { ...toFinding(notPutBack(index, error)), level: "warning" },
  }));
}

function inUse({ name, table }: LiftedIndex): FlowError {
  const message = `the index ${name} cannot be put back while a transaction is using ${formatTableName(table)}.`;
  return new FlowError("destination.contention", message, "Let that transaction end.");
}
