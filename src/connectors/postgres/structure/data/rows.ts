// Rows that no log carries. They are compared by a sum, and copied whole where it differs.

import { FlowError } from "../../../../domain/errors.ts";
import type { UncarriedData } from "../../../../domain/structure.ts";
import { formatTableName, type TableName } from "../../../../domain/table-name.ts";
import type { ExtensionRows } from "../../../../domain/table-rules.ts";
import type { Connection } from "../../connection.ts";
import { withChecksRun } from "../../destination/enforcement/foreign-keys.ts";
import { switchesOf } from "../../destination/enforcement/switches.ts";
import { hasState } from "../../errors.ts";
import { columnList, literal, qualified } from "../../quote.ts";
import { refusalOf } from "../build/workers.ts";
import { type DumpedStructure, isLogged } from "../source.ts";
import { carriedRelations } from "./derived.ts";
import type { Ends } from "./large-objects.ts";

/** The rows of these extensions say how the values of their types are read. Others, such as pg_cron's, would act early. */
const NEEDED_BY_ROWS = ["postgis", "pointcloud"];
const ROWS_PER_PART = 10_000;

// An extension may mark a table and forget its sequence, as PostGIS's topology does.
const EXTENSION_TABLES = `
  select extname as extension, nspname as schema, relname as name, relkind = 'S' as "isSequence", condition,
    array(select attname::text from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = '' order by attnum) as columns
  from pg_extension, lateral (
    select * from unnest(extconfig, extcondition)
    union select seqrelid, '' from pg_sequence join pg_depend on classid = 'pg_class'::regclass and objid = seqrelid
    where refclassid = classid and refobjid = any (extconfig) and seqrelid <> all (extconfig)
      and has_table_privilege(seqrelid, 'select') and has_table_privilege(seqrelid, 'update')) config (relation, condition)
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
export async function carryExtensionRows(ends: Ends, which: "all" | "needed by rows"): Promise<UncarriedData[]> {
  const chosen = (await sharedExtensionTables(ends)).filter(
    ({ extension }) => which === "all" || NEEDED_BY_ROWS.includes(extension),
  );
  const left = await replaceRows(
    ends,
    chosen.filter(({ isSequence }) => !isSequence),
  );
  return [
    ...left,
    ...(await setSequences(
      ends,
      chosen.filter(({ isSequence }) => isSequence),
    )),
  ];
}

/** Their sequences come too, since the cutover knows only those of the captured tables. */
export async function carryUnloggedTables(ends: Ends, dumped: DumpedStructure): Promise<UncarriedData[]> {
  const { structure, leftOut } = dumped;
  const sequences = structure.entries.flatMap((entry) => {
    const table = entry.kind === "SEQUENCE" && !leftOut.has(entry) && entry.part && structure.relation(entry.part.host);
    return table && !isLogged(structure, table) ? { schema: entry.schema, name: entry.tag } : [];
  });
  return [...(await replaceRows(ends, unloggedTables(dumped))), ...(await setSequences(ends, sequences))];
}

async function setSequences({ source, destination }: Ends, sequences: readonly TableName[]): Promise<UncarriedData[]> {
  const left: UncarriedData[] = [];
  for (const sequence of sequences) {
    const query = `select concat(last_value, ', ', is_called::text) from ${qualified(sequence)}`;
    const set = async (): Promise<void> => {
      const state = await source.value(query);
      if (state !== (await destination.value(query)))
        await destination.script(`select setval(${literal(qualified(sequence))}, ${state})`);
    };
    left.push(...notCopied([sequence], await refusalOf(set())));
  }
  return left;
}

export function unloggedTables(dumped: DumpedStructure): Rows[] {
  const tables = carriedRelations(dumped, ["r"]).filter((table) => !isLogged(dumped.structure, table));
  return tables.map(({ schema, name, columns }) => {
    return { schema, name, condition: "", columns: columns.flatMap((column) => (column.generated ? [] : column.name)) };
  });
}

/** Copies those of the tables that differ. */
async function replaceRows(ends: Ends, tables: readonly Rows[]): Promise<UncarriedData[]> {
  const [differing, left]: [Rows[], UncarriedData[]] = [[], []];
  for (const table of tables) {
    const compare = async (): Promise<void> => {
      // Forced row security refuses the sum, but not the copy, which switches it off.
      const unknown = (error: unknown) => (hasState(error, "42501") ? null : Promise.reject(error));
      const [theirs, ours] = await Promise.all([
        sumOf(ends.source, table),
        sumOf(ends.destination, table).catch(unknown),
      ]);
      if (theirs !== ours) differing.push(table);
    };
    left.push(...notCopied([table], await refusalOf(compare())));
  }
  return differing.length > 0 ? [...left, ...notCopied(differing, await copyTogether(ends, differing))] : left;
}

/** In one transaction, since the tables may point to each other. Resolves to the refusal, if there is one. */
async function copyTogether({ source, destination }: Ends, differing: readonly Rows[]): Promise<FlowError | null> {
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
      const columns = table.columns.length > 0 ? `(${columnList(table.columns)})` : "";
      const copyIn = `copy ${qualified(table)} ${columns} from stdin`;
      const take = async ({ bytes }: { bytes: Buffer }): Promise<void> => {
        await destination.script(copyIn, [[bytes]]);
      };
      await source.copyOut(`copy (${selection(table)}) to stdout`, { maxRows: ROWS_PER_PART, take });
    }
    await destination.runAll([...withChecksRun(switches.map(({ on }) => on)), "commit"]);
  };
  const error = await refusalOf(replace());
  if (error) await destination.script("rollback");
  return error;
}

function notCopied(tables: readonly TableName[], refusal: FlowError | null): UncarriedData[] {
  if (!refusal) return [];
  const names = tables.map(formatTableName);
  const error = new FlowError(
    "pipeline.structure-differs",
    `the rows of ${names.join(", ")}, which the log does not carry, cannot be copied: ${refusal.message}`,
    "Remove the cause, or copy them yourself. Then try again. A forced cutover goes ahead without them.",
  );
  return names.map((name) => ({ kind: "rows of", name, error }));
}

function selection({ columns, condition, ...table }: Rows): string {
  return `select ${columnList(columns)} from only ${qualified(table)} ${condition}`;
}

export function sumOf(connection: Connection, table: Rows): Promise<string> {
  const digest = `('x' || encode(substr(sha256(convert_to(r.*::text, 'UTF8')), 1, 8), 'hex'))::bit(64)::int8`;
  return connection.value(`select concat(count(*), ' ', sum(${digest})) from (${selection(table)}) r`);
}
