import type { MysqlStructure, MysqlTable } from "../../../domain/mysql-structure.ts";
import type { StructureItem } from "../../../domain/structure.ts";
import type { TableName } from "../../../domain/table-name.ts";
import { shortDigest } from "../../../lib/digest.ts";
import type { Connection } from "../connection.ts";
import { type Layout, readLayouts } from "../destination/layout.ts";
import { identifier } from "../quote.ts";
import { type CarriedPart, CarriedParts } from "./carried-parts.ts";
import { ignoresCase } from "./caseless.ts";
import type { Part, PartKind } from "./part.ts";
import { idOf, type Present, readPresent } from "./present.ts";
import { printedByTrial } from "./trial.ts";
import { wantedParts } from "./wanted.ts";

/** A part that the source has, and how the destination stands. */
export interface Compared {
  readonly part: Part;
  /** Its table's OID, or 0 if that is yet to be made. */
  readonly relation: number;
  /**
   * `short`: it is as much of it as the source's rows allowed. `misnamed`: it is ours, and `present` has its former
   * name. `theirs`: the table's owner has made the same under another name.
   */
  readonly state: "level" | "short" | "misnamed" | "theirs" | "missing" | "different";
  readonly present: Present | undefined;
  readonly record: CarriedPart | undefined;
}

export interface Comparison {
  readonly layouts: ReadonlyMap<MysqlTable, Layout | null>;
  /** The statement that creates the extension citext, if that is needed and possible. */
  readonly extension: string | null;
  readonly parts: readonly Compared[];
  /** All of the pipeline's own that the catalog shows, and those of them that the source no longer has. */
  readonly own: readonly Present[];
  readonly extra: readonly Present[];
  /** The records of parts that neither end has. */
  readonly outdated: readonly CarriedPart[];
  readonly notCarried: readonly StructureItem[];
}

const RENAMED_KINDS: readonly PartKind[] = ["index", "check", "foreign key"];

// An application finds citext's operators only on its search path, which nearly always has `public`.
const CITEXT = `
  select nspname::text as schema, true as "isInstalled" from pg_extension join pg_namespace n on n.oid = extnamespace where extname = 'citext'
  union all
  select case when 'public' = any (current_schemas(false)) then 'public' else current_schema() end, false from pg_available_extensions
  where name = 'citext' and installed_version is null and has_database_privilege(current_database(), 'create') and current_schema() is not null`;

const TAKEN = `
  select nspname as schema, relname as name from pg_class c join pg_namespace n on n.oid = relnamespace where nspname = any ($1)
  and not exists (select from pg_index where indexrelid = c.oid and indrelid = any ($2::oid[]) and not indisprimary)`;

/** Changes nothing. Without `mayInstall`, citext is used only if it is there. */
export async function compareStructure(
  connection: Connection,
  instance: string,
  structure: MysqlStructure,
  mayInstall: boolean,
): Promise<Comparison> {
  const targets = structure.tables.map(({ target }) => target);
  const found = await readLayouts(connection, targets);
  const layouts = new Map(structure.tables.map((table, place) => [table, found[place] ?? null]));
  const relations = found.flatMap((layout) => layout?.oid ?? []);
  const needsCitext = !structure.onlyIndexes && targets.some(({ columns }) => columns.some(ignoresCase));
  const [home] = needsCitext ? await connection.query<{ schema: string; isInstalled: boolean }>(CITEXT) : [];
  const schema = home && (home.isInstalled || mayInstall) ? identifier(home.schema) : null;
  const taken = await connection.query<TableName>(TAKEN, [targets.map((target) => target.schema), relations]);
  const { wanted, notCarried } = wantedParts(structure, {
    layouts: found,
    citext: schema && `${schema}.citext`,
    taken,
  });

  const records = await new CarriedParts(connection, instance).read();
  const all = await readPresent(connection, [
    ...relations,
    ...Array.from(records.values(), ({ relation }) => relation),
  ]);
  const unmatched = new Map(all.map((each) => [idOf(each), each]));
  const placed = wanted.map((part) => {
    const relation = layouts.get(part.table)?.oid ?? 0;
    const id = idOf({ ...part, relation });
    const present = unmatched.get(id);
    unmatched.delete(id);
    return { part, relation, present, record: records.get(id) };
  });
  const parts = await judge(connection, placed, unmatched, records);

  const inUse = new Set([...all.map(idOf), ...placed.map(({ part, relation }) => idOf({ ...part, relation }))]);
  const keys = new Map(found.flatMap((layout) => (layout ? [[layout.oid, layout.primaryKey?.columns ?? []]] : [])));
  const goes = ({ relation, kind, name }: Present): boolean => {
    // A table that is no longer captured keeps all that it has, except for keys that would hold back its parents' rows.
    if (!keys.has(relation)) return kind === "foreign key";
    return kind !== "not null" || !keys.get(relation)!.includes(name);
  };
  return {
    layouts,
    extension: schema && !home!.isInstalled ? `create extension if not exists citext schema ${schema}` : null,
    parts,
    own: all.filter((each) => records.has(idOf(each))),
    extra: [...unmatched.values()].filter((each) => records.has(idOf(each)) && goes(each)),
    outdated: [...records.values()].filter((record) => !inUse.has(idOf(record))),
    notCarried,
  };
}

export function digestOf({ forms: [whole] }: Part): string {
  return shortDigest(whole.printed ?? whole.sql(""));
}

/** Takes out of `unmatched` what turns out to be a wanted part under another name. */
async function judge(
  connection: Connection,
  placed: readonly Omit<Compared, "state">[],
  unmatched: Map<string, Present>,
  records: ReadonlyMap<string, CarriedPart>,
): Promise<Compared[]> {
  const spare = [...unmatched.values()].filter(({ kind }) => RENAMED_KINDS.includes(kind));
  const namesakes = ({ part, relation }: Omit<Compared, "state">): Present[] =>
    spare.filter((each) => each.relation === relation && each.kind === part.kind && unmatched.has(idOf(each)));
  const isAsRecorded = ({ part, present, record }: Omit<Compared, "state">): boolean =>
    record?.wanted === digestOf(part) && record.printed === (present?.printed ?? null);

  const doubtful = new Map<number, Part[]>();
  for (const each of placed) {
    if (each.part.forms[0].printed !== undefined || isAsRecorded(each)) continue;
    if (each.present || namesakes(each).length > 0)
      doubtful.set(each.relation, [...(doubtful.get(each.relation) ?? []), each.part]);
  }
  const tried = new Map<Part, string>();
  for (const parts of doubtful.values())
    for (const [part, printed] of await printedByTrial(connection, parts)) tried.set(part, printed);

  return placed.map((each): Compared => {
    const { part, present, record } = each;
    const printed = part.forms[0].printed ?? tried.get(part);
    if (present && present.printed === printed) return { ...each, state: "level" };
    if (isAsRecorded(each)) return { ...each, state: record!.shortfall ? "short" : present ? "level" : "missing" };
    if (present) return { ...each, state: "different" };
    const same = namesakes(each).find((other) => other.printed === printed);
    if (!same) return { ...each, state: "missing" };
    unmatched.delete(idOf(same));
    return { ...each, present: same, state: records.has(idOf(same)) ? "misnamed" : "theirs" };
  });
}
