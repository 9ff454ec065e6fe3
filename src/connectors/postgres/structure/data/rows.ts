// Rows that no log carries. They are compared by a sum, and copied whole where it differs.

import { FlowError } from "../../../../domain/errors.ts";
import { formatTableName, type TableName } from "../../../../domain/table-name.ts";
import type { ExtensionRows } from "../../../../domain/table-rules.ts";
import type { Connection } from "../../connection.ts";
import { withChecksRun } from "../../destination/foreign-keys.ts";
import { switchesOf } from "../../destination/switches.ts";
import { hasState } from "../../errors.ts";
import { columnList, literal, qualified } from "../../quote.ts";
import { refusalOf } from "../build/workers.ts";
import { type DumpedStructure, isLogged } from "../source.ts";
import { carriedRelations } from "./derived.ts";
import type { Ends } from "./large-objects.ts";

/** The rows of these extensions say how the values of their types are read. Others, such as pg_cron's, would act early. */
const NEEDED_BY_ROWS = ["postgis", "pointcloud"];
const ROWS_PER_PART = 10_000;

const EXTENSION_TABLES = `
  select extname as extension, nspname as schema, relname as name, relkind = 'S' as "isSequence", condition,
    array(select attname::text from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = '' order by attnum) as columns
  from pg_extension, unnest(extconfig, extcondition) config (relation, condition)
  join pg_class c on c.oid = relation join pg_namespace n on n.oid = relnamespace order by c.oid`;

const FOREIGN_KEYS = `
  select format('alter table %s drop constraint %I', conrelid::regclass, conname) as off,
    concat(format('alter table %s add constraint %I %s', conrelid::regclass, conname, pg_get_constraintdef(k.oid)),
      '; comment on constraint ' || quote_ident(conname) || ' on ' || conrelid::regclass || ' is ' || quote_literal(obj_description(k.oid, 'pg_constraint'))) as on
  from pg_constraint k join pg_class c on c.oid = conrelid
  where contype = 'f' and conparentid = 0 and pg_has_role(relowner, 'usage') and array[conrelid, confrelid] && $1::oid[]`;

export interface Rows extends TableName {
  readonly columns: readonly string[];
  /** A WHERE clause, or nothing. */
  readonly condition: string;
}

interface ExtensionTable extends Rows {
  readonly extension: string;
  readonly isSequence: boolean;
}

/** Those that both ends have. An extension that the destination lacks is reported as such. */
export async function sharedExtensionTables({ source, destination }: Ends): Promise<ExtensionTable[]> {
  const present = new Set((await destination.query<Rows>(EXTENSION_TABLES)).map(qualified));
  return (await source.query<ExtensionTable>(EXTENSION_TABLES)).filter((each) => present.has(qualified(each)));
}

/** The user's rows without which an extension's values cannot be read, as far as the role may see them. */
export async function readRowsNeededByValues(source: Connection): Promise<ExtensionRows[]> {
  const tables: ExtensionRows[] = [];
  for (const table of await source.query<ExtensionTable>(EXTENSION_TABLES)) {
    const { extension, schema, name, isSequence } = table;
    if (isSequence || !NEEDED_BY_ROWS.includes(extension)) continue;
    const json = await source
      .value<string | null>(`select json_agg(r)::text from (${selection(table)}) r`)
      .catch((error: unknown) => (hasState(error, "42501") ? null : Promise.reject(error)));
    if (json) tables.push({ extension, schema, name, json });
  }
  return tables;
}

/** Copies the rows and sequences that extensions mark as their user's, as pg_dump would. */
export async function carryExtensionRows(ends: Ends, which: "all" | "needed by rows"): Promise<void> {
  const { source, destination } = ends;
  const chosen = (await sharedExtensionTables(ends)).filter(
    ({ extension }) => which === "all" || NEEDED_BY_ROWS.includes(extension),
  );
  await replaceRows(
    ends,
    chosen.filter(({ isSequence }) => !isSequence),
  );
  for (const name of chosen.filter(({ isSequence }) => isSequence).map(qualified)) {
    const query = `select concat(last_value, ', ', is_called::text) from ${name}`;
    const state = await source.value(query);
    if (state !== (await destination.value(query)))
      await destination.script(`select setval(${literal(name)}, ${state})`);
  }
}

export function carryUnloggedTables(ends: Ends, dumped: DumpedStructure): Promise<void> {
  return replaceRows(ends, unloggedTables(dumped));
}

export function unloggedTables(dumped: DumpedStructure): Rows[] {
  const tables = carriedRelations(dumped, ["r"]).filter((table) => !isLogged(dumped.structure, table));
  return tables.map(({ schema, name, columns }) => {
    return { schema, name, condition: "", columns: columns.flatMap((column) => (column.generated ? [] : column.name)) };
  });
}

/** In one transaction. If any of the tables differs, all are copied, since they may point to each other. */
async function replaceRows({ source, destination }: Ends, tables: readonly Rows[]): Promise<void> {
  const differing: Rows[] = [];
  for (const table of tables) {
    const [theirs, ours] = await Promise.all([source, destination].map((end) => sumOf(end, table)));
    if (theirs !== ours) differing.push(table);
  }
  if (differing.length === 0) return;
  const oids = await destination.column<number>(
    `select distinct member::oid from unnest($1::regclass[]) t, lateral (select t union select pg_partition_ancestors(t)) tree (member)`,
    [differing.map(qualified)],
  );
  const switches = [
    ...(await destination.query<{ off: string; on: string }>(FOREIGN_KEYS, [oids])),
    ...(await switchesOf(destination, "select unnest($1::oid[])", [oids], "all")),
  ];
  const replace = async (): Promise<void> => {
    await destination.runAll(["begin", ...switches.map(({ off }) => off), "set constraints all deferred"]);
    for (const table of differing.toReversed())
      await destination.script(`delete from only ${qualified(table)} ${table.condition}`);
    for (const table of differing) {
      const copyIn = `copy ${qualified(table)} (${columnList(table.columns)}) from stdin`;
      const take = async ({ bytes }: { bytes: Buffer }): Promise<void> => {
        await destination.script(copyIn, [[bytes]]);
      };
      await source.copyOut(`copy (${selection(table)}) to stdout`, { maxRows: ROWS_PER_PART, take });
    }
    await destination.runAll([...withChecksRun(switches.map(({ on }) => on)), "commit"]);
  };
  const error = await refusalOf(replace());
  if (!error) return;
  throw new FlowError(
    "pipeline.structure-differs",
    `the rows of ${differing.map(formatTableName).join(", ")}, which the log does not carry, cannot be copied: ${error.message}`,
    "Remove the cause, or copy them yourself. Then try again.",
  );
}

function selection({ columns, condition, ...table }: Rows): string {
  return `select ${columnList(columns)} from only ${qualified(table)} ${condition}`;
}

export function sumOf(connection: Connection, table: Rows): Promise<string> {
  const digest = `('x' || encode(substr(sha256(convert_to(r.*::text, 'UTF8')), 1, 8), 'hex'))::bit(64)::int8`;
  return connection.value(`select concat(count(*), ' ', sum(${digest})) from (${selection(table)}) r`);
}
