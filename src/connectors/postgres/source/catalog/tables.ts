import type { SourceTable } from "../../../../domain/source-table.ts";
import type { Column } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { type Locale, readLocale } from "../../locale.ts";
import { type CatalogState, catalogStateOf, type LeafState } from "./catalog-state.ts";
import type { CatalogColumn, Relation } from "./relations.ts";
import { readRoutings, type Routing } from "./routes.ts";
import { TypeCatalog } from "./types.ts";

/** A table as the user sees it, and the relations that hold its rows: itself, or its partitions. */
export interface TableTree {
  readonly table: Relation;
  readonly leaves: readonly Relation[];
}

/** What the server and the publications do with a table's changes. */
export interface PublishingRules {
  /** The server's `server_version_num`. */
  readonly version: number;
  /** Whether stored generated columns are published. */
  readonly logsGenerated: boolean;
  /** The names of the pipeline's publications. */
  readonly publications: readonly string[];
  /** See `LeafState.listing`. */
  listing(leaf: Relation): number;
}

/** Finds a table that the run follows, by its id. */
export type KnownTables = (id: string) => SourceTable | undefined;

/** A table whose rows cannot be read is left out unless it is `known`: the stream needs no right to it, but a copy does. */
export async function describeTables(
  connection: Connection,
  plan: { readonly trees: readonly TableTree[]; readonly rules: PublishingRules },
  known: KnownTables = () => undefined,
): Promise<SourceTable[]> {
  const { rules } = plan;
  const trees = plan.trees.filter(({ table, leaves }) => leaves.every(canBeRead) || known(String(table.oid)));
  const typeOids = trees.flatMap(({ table }) => table.columns.map(({ typeOid }) => typeOid));
  const types = await TypeCatalog.read(connection, typeOids);
  const leafOids = trees.flatMap(({ leaves }) => leaves.map(({ oid }) => oid));
  const routings = await readRoutings(connection, leafOids, rules.publications);
  const needsLocale = trees.some(({ table }) => table.columns.some(({ localeAspects }) => localeAspects?.length));
  const locale = needsLocale ? await readLocale(connection) : null;
  // A table must be created before any table that uses its row type. Sorting by the number of row types does that.
  const rowTypes = ({ shape }: SourceTable): number => shape.types.filter((type) => "table" in type).length;
  return trees
    .map((tree) => describe(tree, { types, routings, rules, locale }, known(String(tree.table.oid))))
    .toSorted((a, b) => rowTypes(a) - rowTypes(b));
}

export function canBeRead({ readable, hidesRows }: Relation): boolean {
  return readable && !hidesRows;
}

/** Whether the leaf's replica identity covers the key of its table, so that the destination can find a changed row. */
export function identityFindsRows(tree: TableTree, leaf: Relation, rules: PublishingRules): boolean {
  const logged = namesOf(leaf, identityOf(leaf) ?? []);
  const key = keyNames(tree, rules);
  return leaf.identity === "f" || (key.length > 0 && key.every((name) => logged.includes(name)));
}

/** Whether the relation has a usable replica identity. Without one, published updates and deletes fail. */
export function hasIdentity(relation: Relation, { version, logsGenerated }: PublishingRules): boolean {
  const ids = relation.identity === "f" ? relation.columns.map(({ id }) => id) : identityOf(relation);
  if (!ids) return false;
  // From Postgres 18 on, a generated column in the replica identity must be published.
  if (version < 180_000) return true;
  return !relation.columns.some((column) => ids.includes(column.id) && isUnlogged(column, logsGenerated));
}

function identityOf({ identity, identityIndex, primaryKey }: Relation): readonly number[] | null {
  if (identity === "i") return identityIndex;
  return identity === "d" && primaryKey && !primaryKey.deferrable ? primaryKey.columns : null;
}

function isUnlogged({ generated }: CatalogColumn, logsGenerated: boolean): boolean {
  return generated === "v" || (generated === "s" && !logsGenerated);
}

interface CatalogFacts {
  readonly types: TypeCatalog;
  readonly routings: ReadonlyMap<number, Routing>;
  readonly rules: PublishingRules;
  /** Null if no generated column depends on it. */
  readonly locale: Locale | null;
}

function describe(tree: TableTree, facts: CatalogFacts, known?: SourceTable): SourceTable {
  const { types, routings, rules, locale } = facts;
  const { table, leaves } = tree;
  const columns = table.columns.map((column): Column => {
    const { id, name, type, expression } = column;
    const needed = (column.localeAspects ?? []).map((aspect) => [aspect, locale![aspect]] as const);
    const fill = leaves
      .map((leaf) => leaf.columns.find((other) => other.name === name)?.fill)
      .find((text) => typeof text === "string");
    return {
      id,
      name,
      type,
      ...(column.notNull && { notNull: true }),
      ...(fill !== undefined && { fill }),
      ...(expression !== null && followsExpression(column, known) && { generated: expression }),
      ...(needed.length > 0 && { locale: Object.fromEntries(needed) }),
      ...(column.reads && { computedFrom: column.reads }),
      ...(isUnlogged(column, rules.logsGenerated) && { unlogged: true }),
    };
  });
  const places = (names: readonly string[]): number[] =>
    names.map((name) => columns.findIndex((column) => column.name === name));
  const used = types.usedBy(table.columns.map(({ typeOid }) => typeOid));
  const state: CatalogState = {
    version: 1,
    width: table.width,
    keyOid: table.primaryKey?.oid ?? 0,
    columns: Object.fromEntries(table.columns.map(({ id, typeOid, modifier }) => [id, [typeOid, modifier]])),
    leaves: leaves.map((leaf) => ({
      oid: leaf.oid,
      filenode: leaf.filenode,
      stamp: leaf.stamp,
      listing: rules.listing(leaf),
      ...(leaf !== table && ownOrder(leaf, table)),
      proof: { ...routings.get(leaf.oid)!, toast: leaf.toast, width: leaf.width },
    })),
    ...types.labelsOf(used),
    printing: Object.fromEntries(table.columns.map(({ id, typeOid }) => [id, types.printingOf(typeOid)])),
  };
  return {
    shape: {
      id: String(table.oid),
      schema: table.schema,
      name: table.name,
      columns,
      key: places(keyNames(tree, rules)),
      primaryKey: places(namesOf(table, table.primaryKey?.columns ?? [])),
      types: used,
    },
    basis: withHorizon(state, table, known),
    ...(table.kind === "p" && { parts: leaves.map(({ oid }) => String(oid)) }),
  };
}

/** An unchanged state keeps its horizon, or every table would differ at every look. */
function withHorizon(state: CatalogState, { horizon }: Relation, known?: SourceTable): string {
  const earlier = known && catalogStateOf(known).horizon;
  const unchanged = earlier && JSON.stringify({ ...state, horizon: earlier }) === known.basis;
  return unchanged ? known.basis : JSON.stringify({ ...state, horizon });
}

/**
 * Whether a generated column's values are still those of its expression. When a stored one gets another type, Postgres
 * converts its values and does not compute them again. So from then on, only the source has them.
 */
function followsExpression({ id, typeOid, modifier, generated }: CatalogColumn, known?: SourceTable): boolean {
  const column = known?.shape.columns.find((other) => other.id === id);
  if (!column || generated !== "s") return true;
  return column.generated !== undefined && catalogStateOf(known!).columns[id]?.join() === [typeOid, modifier].join();
}

function ownOrder(leaf: Relation, table: Relation): Pick<LeafState, "order"> {
  if (leaf.columns.every(({ name }, place) => name === table.columns[place]?.name)) return {};
  return { order: leaf.columns.map(({ name }) => table.columns.find((column) => column.name === name)?.id ?? 0) };
}

// The columns that identify a row. A deferrable key does not, since it can hold duplicates within a transaction. The
// primary key comes before an identity index if any partition logs it: partitions do not inherit a replica identity.
export function keyNames(
  { table, leaves }: TableTree,
  { logsGenerated }: Pick<PublishingRules, "logsGenerated">,
): string[] {
  const { identityIndex, primaryKey } = table;
  const primary = primaryKey && !primaryKey.deferrable ? primaryKey.columns : null;
  const index = table.identity === "i" ? identityIndex : null;
  const ids = (leaves.some(({ identity }) => identity === "d") ? (primary ?? index) : (index ?? primary)) ?? [];
  const logged = table.columns.every((column) => !ids.includes(column.id) || !isUnlogged(column, logsGenerated));
  return logged ? namesOf(table, ids) : [];
}

function namesOf({ columns }: Relation, ids: readonly number[]): string[] {
  return ids.map((id) => columns.find((column) => column.id === id)!.name);
}
