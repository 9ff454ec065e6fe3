import { FlowError } from "../../../../domain/errors.ts";
import type { StructureStage, UncarriedData } from "../../../../domain/structure.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import { chunksOf } from "../../../../lib/chunks.ts";
import { shortDigest } from "../../../../lib/digest.ts";
import type { Connection } from "../../connection.ts";
import { forcedAmong, seeingAllRows } from "../../destination/enforcement/row-security.ts";
import { identifier, literal, qualified } from "../../quote.ts";
import { refusalOf, type Workers } from "../build/workers.ts";
import type { Ledger } from "../ledger.ts";
import type { Relation } from "../read/facts.ts";
import { reachable, type Structure } from "../read/structure.ts";
import type { DumpedStructure } from "../source.ts";
import type { Ends } from "./large-objects.ts";

const SMALL_PAGES = 128;
const SMALL_TABLES_PER_STATEMENT = 25;

// Analyzing a partitioned table analyzes its partitions too. Autovacuum never does it, and may have seen only a part of
// a copy, so only an ANALYZE by name counts.
const UNANALYZED = `
  with due as (
    select name, c.oid, coalesce(pg_partition_root(c.oid), c.oid) as root, case relkind when 'p' then 1e9 else relpages end as pages
    from unnest($1::text[]) name join pg_class c on c.oid = to_regclass(name)
    where pg_stat_get_last_analyze_time(c.oid) is null or name = any ($2))
  select name, pages::int from due where root = oid or root not in (select oid from due) order by pages desc`;

const OWNER_BYPASSES = `select from pg_class c join pg_roles r on r.oid = relowner where c.oid = $1 and (rolsuper or rolbypassrls)`;
const FORCED = `select ${forcedAmong("array(select to_regclass(name)::oid from unnest($1::text[]) name)")}`;

type Entered = (stage: StructureStage) => void;

export function carriedRelations({ structure, leftOut }: DumpedStructure, kinds: readonly string[]): Relation[] {
  return structure.entries.flatMap((entry) =>
    entry.relation && kinds.includes(entry.relation.kind) && !leftOut.has(entry) ? entry.relation : [],
  );
}

/** Analyzes the tables that never were, and those that are named in `again`. */
export async function analyzeTables(
  workers: Workers,
  dumped: DumpedStructure,
  again: ReadonlySet<string>,
  entered: Entered,
): Promise<void> {
  const names = carriedRelations(dumped, ["r", "p"]).map(qualified);
  const due = await workers.main.query<{ name: string; pages: number }>(UNANALYZED, [names, [...again]]);
  if (due.length > 0) entered("statistics");
  const small = due.filter(({ pages }) => pages < SMALL_PAGES);
  const groups = [
    ...due.flatMap((table) => (table.pages < SMALL_PAGES ? [] : [[table]])),
    ...chunksOf(small, SMALL_TABLES_PER_STATEMENT),
  ];
  await workers.share(
    groups.map(
      (tables) => (connection) =>
        analyze(
          connection,
          tables.map(({ name }) => name),
        ),
    ),
  );
}

/** A table that is refused, as one whose foreign child cannot be reached, must not cost the others their statistics. */
async function analyze(connection: Connection, names: readonly string[]): Promise<void> {
  const refusal = await refusalOf(connection.script(`analyze ${names.join(", ")}`));
  if (refusal && names.length > 1) for (const name of names) await analyze(connection, [name]);
}

/**
 * Refreshes each materialized view that the source has refreshed since ours was. Resolves to the refusals.
 * `beforeRefresh` must wait for the rows that the source's refresh has seen.
 */
export async function refreshViews(
  { source, destination }: Ends,
  dumped: DumpedStructure,
  ledger: Ledger,
  beforeRefresh: () => Promise<void>,
): Promise<UncarriedData[]> {
  const views = carriedRelations(dumped, ["m"]).filter(({ populated }) => populated);
  const known = views.length > 0 ? await ledger.notes("refreshed") : new Set();
  const [notes, refusals]: [string[], UncarriedData[]] = [[], []];
  for (const view of views) {
    const name = qualified(view);
    const file = `pg_relation_filenode(${literal(name)})`;
    const refresh = async (): Promise<void> => {
      // A concurrent refresh keeps the file, and shows only in the rows.
      const rows = view.readable ? `, count(*), sum(xmin::text::int8)) from ${name}` : ")";
      const theirs = await source.value(`select concat_ws(' ', ${file}${rows}`);
      const noteNow = async (): Promise<string> =>
        shortDigest([name, theirs, await destination.value(`select ${file}`)]);
      if (!known.has(await noteNow())) {
        await beforeRefresh();
        // A refresh sees what the view's owner does. At the source, that may be more than the policies show.
        const forcing = carriedRelations(dumped, ["r", "p"]).filter(({ forcesRowSecurity }) => forcesRowSecurity);
        const seesAll = forcing.length > 0 && (await source.findsRows(OWNER_BYPASSES, [view.oid]));
        const forced = seesAll ? await destination.value<string[]>(FORCED, [forcing.map(qualified)]) : [];
        await destination.runAll(seeingAllRows(forced, [refreshing(dumped.structure, view)]));
      }
      notes.push(await noteNow());
      await ledger.add("refreshed", notes.slice(-1));
    };
    const error = await refusalOf(refresh());
    if (error)
      refusals.push({ kind: "materialized view", name: formatTableName(view), error: notRefreshed(view, error) });
  }
  if (views.length > 0) await ledger.keepOnly("refreshed", notes);
  return refusals;
}

/** A view that this one reads may have been emptied since. It is filled only for the time of the transaction. */
function refreshing(structure: Structure, view: Relation): string {
  const read = reachable([structure.entryOf(view)!], ({ needs }) =>
    needs.filter(({ relation }) => relation?.kind === "v" || relation?.populated === false),
  );
  const emptied = structure.entries.flatMap((entry) =>
    read.has(entry) && entry.relation?.populated === false ? entry.relation : [],
  );
  return [
    // The view's query sees what the application would, row security included.
    "set local row_security = on",
    `select set_config('search_path', concat_ws(', ', nullif(current_setting('search_path'), ''), ${literal(identifier(view.schema))}), true)`,
    ...[...emptied, view].map((each) => `refresh materialized view ${qualified(each)}`),
    ...emptied.map((each) => `refresh materialized view ${qualified(each)} with no data`),
    `analyze ${qualified(view)}`,
  ].join("; ");
}

function notRefreshed(view: Relation, { message }: FlowError): FlowError {
  return new FlowError(
    "pipeline.structure-differs",
    `the materialized view ${formatTableName(view)} cannot be refreshed: ${message}`,
    "Remove the cause. Or, at the source, drop the view or refresh it WITH NO DATA. Then cut over. A forced cutover goes ahead without it.",
  );
}
