import { type Finding, finding } from "../../../../domain/errors.ts";
import type { SourceDefinition } from "../../../../domain/pipeline.ts";
import type { SourceTable } from "../../../../domain/source-table.ts";
import { formatTableName, parseTableName, type TableName } from "../../../../domain/table-name.ts";
import { type Arrival, type StoredChoice, TableChoice } from "../../../common/table-choice.ts";
import type { Relation } from "../catalog/relations.ts";
import type { TableTree } from "../catalog/tables.ts";

/** The working tables of pg_repack and pg-osc. pg_squeeze's exists only within one transaction. */
const WORKING_TABLE = /^(?:repack\.(?:table|log)_\d+|[^.]+\.pgosc_(?:st|at|op_table)_.+)$/;

/** How many tables are remembered that DDL has taken out of the pipeline. */
const MAX_RETIRED = 1000;

/** Stored as JSON, with the offset's copy. */
interface StoredSelection {
  /** The database in which the OIDs have their meaning. */
  readonly identity: string;
  /** By OID, the last name of each chosen or excluded table. */
  readonly names: Readonly<Record<string, string>>;
  /** By OID, the excluded table that each partition belongs to. */
  readonly roots: Readonly<Record<string, string>>;
  readonly choice?: StoredChoice;
  /** The OIDs of all other tables. Present while there is a `source.exclude`, which a new table could have escaped. */
  readonly unlisted?: readonly number[];
  /** The OIDs of the tables that appeared under a name of their own, and may have had an excluded one before. */
  readonly newcomers?: readonly number[];
  /** The tables that were dropped or replaced, oldest first, with the names by which they had been chosen. */
  readonly retired?: readonly (readonly [oid: string, name: string])[];
}

/** Decides which tables a pipeline captures. The WAL shows no renames, so they are found by comparing OIDs. */
export class TableSelection {
  readonly choice: TableChoice;
  #seen: StoredSelection = { identity: "", names: {}, roots: {} };
  #stored: string | undefined;

  constructor(private readonly definition: SourceDefinition) {
    this.choice = new TableChoice(definition, ({ schema, name }) => WORKING_TABLE.test(`${schema}.${name}`));
  }

  get stored(): string | undefined {
    return this.#stored;
  }

  recall(text: string | undefined): void {
    this.#stored = text;
    this.#seen = text ? (JSON.parse(text) as StoredSelection) : { identity: "", names: {}, roots: {} };
    this.choice.recall(this.#seen.choice);
  }

  /** Adds the checkpoint's tables, for a pipeline that has stored no selection yet. */
  know(identity: string, tables: readonly SourceTable[]): void {
    if (this.#seen.identity === identity) return;
    const names = Object.fromEntries(tables.map(({ shape }) => [shape.id, formatTableName(shape)]));
    this.#seen = { identity, names, roots: {} };
  }

  /** Whether a table from the checkpoint is still chosen. Its name there may be several renames old. */
  chooses({ shape }: SourceTable): boolean {
    const { names, retired } = this.#seen;
    const known = [names[shape.id], retired?.find(([oid]) => oid === shape.id)?.[1]].filter(
      (name) => name !== undefined,
    );
    if (known.length === 0) return this.choice.includes(shape);
    return known.some((name) => this.choice.includes(parseTableName(name)!));
  }

  /** The tables that were created since the last `observe`. None if there was none, or nothing is excluded. */
  created(identity: string, relations: readonly Relation[]): Relation[] {
    if (!this.#seen.unlisted || this.#seen.identity !== identity || !this.definition.exclude?.length) return [];
    const unlisted = new Set(this.#seen.unlisted);
    return relations.filter(({ oid, root }) => root === null && !unlisted.has(oid) && !this.#knows(oid));
  }

  /** Takes the name that the WAL has for a table that is not captured yet. Returns whether that excludes the table. */
  noteLoggedName(oid: number, logged: TableName): boolean {
    const { names, unlisted, newcomers } = this.#seen;
    if (!unlisted || !this.#excludes(logged) || unlisted.includes(oid)) return false;
    if (!this.#knows(oid)) {
      this.#store({ ...this.#seen, names: { ...names, [oid]: formatTableName(logged) } });
      return true;
    }
    if (!newcomers?.includes(oid)) return false;
    const table = parseTableName(names[oid]!)!;
    this.choice.follow([], [{ table, from: logged }]);
    this.#store({ ...this.#seen, newcomers: newcomers.filter((other) => other !== oid) });
    return this.#excludes(table);
  }

  /**
   * Follows the renames since the last call. `relations` must be all that the database has. `birthNames` has an entry
   * for each table that `created` gave.
   */
  observe(identity: string, relations: readonly Relation[], birthNames: ReadonlyMap<number, TableName[]>): void {
    const { tables, exclude, mapped } = this.definition;
    if (!tables && !exclude && !mapped?.length) return;
    this.know(identity, []);
    const byOid = new Map(relations.map((relation) => [relation.oid, relation]));
    const { names, roots } = this.#seen;
    const moved = Object.entries(names).flatMap(([oid, name]) => {
      const now = byOid.get(Number(oid));
      return now && formatTableName(now) === name ? [] : { oid, name, table: parseTableName(name)! };
    });
    const wereChosen = moved
      .filter(({ table }) => this.choice.includes(table))
      .map(({ oid, table }) => [oid, formatTableName(this.choice.chosenAs(table))] as const);
    const freed = new Set(moved.map(({ name }) => name));
    const newcomers = new Set(this.#seen.newcomers);
    const arrivals = relations.flatMap((table): Arrival | [] => {
      if (table.root !== null && table.oid in roots) return [];
      const from = roots[table.oid] ?? names[table.oid];
      if (from) return from === formatTableName(table) ? [] : { table, from: parseTableName(from)! };
      // In a swap, the table takes another's place whatever it was called before.
      if (!birthNames.has(table.oid) || freed.has(formatTableName(table)) || this.choice.isVacated(table))
        return { table };
      newcomers.add(table.oid);
      return { table, from: birthNames.get(table.oid)!.find((name) => this.#excludes(name)) };
    });
    this.choice.follow(
      moved.map(({ table }) => table),
      arrivals,
    );

    const seen = { identity, names: {} as Record<string, string>, roots: {} as Record<string, string> };
    const unlisted: number[] = [];
    for (const relation of relations) {
      const root = byOid.get(relation.root ?? 0);
      if (root && this.#excludes(root)) seen.roots[relation.oid] = formatTableName(root);
      else if (this.choice.verdict(relation) !== "unlisted") seen.names[relation.oid] = formatTableName(relation);
      else unlisted.push(relation.oid);
    }
    const isChosen = (oid: number): boolean => byOid.has(oid) && this.choice.includes(byOid.get(oid)!);
    const retired = [...(this.#seen.retired ?? []), ...wereChosen].filter(([oid]) => !isChosen(Number(oid)));
    this.#store({
      ...seen,
      ...(exclude?.length && { unlisted, newcomers: [...newcomers].filter(isChosen) }),
      retired: retired.slice(-MAX_RETIRED),
    });
  }

  /** A partition belongs to its root, and counts as a table of its own only if it is selected and the root is not. */
  select(relations: readonly Relation[]): TableTree[] {
    const byOid = new Map(relations.map((relation) => [relation.oid, relation]));
    const leaves = new Map<number, Relation[]>();
    const tables: Relation[] = [];
    for (const relation of relations) {
      const root = byOid.get(relation.root ?? 0);
      if (root && this.choice.includes(root)) {
        if (relation.kind !== "p") leaves.set(root.oid, [...(leaves.get(root.oid) ?? []), relation]);
      } else if (this.choice.includes(relation) && (!root || (relation.kind === "r" && !this.#excludes(root)))) {
        tables.push(relation);
      }
    }
    return tables.map((table) => ({ table, leaves: table.kind === "p" ? (leaves.get(table.oid) ?? []) : [table] }));
  }

  /** Warns of the tables that are left out though the definition may seem to cover them. */
  warnings(relations: readonly Relation[]): Finding[] {
    const heirs = relations.filter((heir) => heir.parents.length > 0 && this.choice.verdict(heir) === "unlisted");
    const byParent = new Map(heirs.flatMap((heir) => heir.parents.map((parent) => [parent, heir])));
    const heirWarnings = relations.flatMap((table) => {
      const unlisted = byParent.get(table.oid);
      return unlisted && this.choice.includes(table) ? heirsLeftOut(table, unlisted) : [];
    });
    return [...this.choice.warnings(relations), ...heirWarnings];
  }

  #store(seen: StoredSelection): void {
    this.#seen = seen;
    this.#stored = JSON.stringify({ ...seen, choice: this.choice.stored() } satisfies StoredSelection);
  }

  #knows(oid: number): boolean {
    return oid in this.#seen.names || oid in this.#seen.roots;
  }

  #excludes(table: TableName): boolean {
    return this.choice.verdict(table) === "excluded";
  }
}

function heirsLeftOut(table: TableName, heir: TableName): Finding {
  const message = `${formatTableName(table)} shows rows of tables that inherit from it and are not captured, such as ${formatTableName(heir)}.`;
  const fix = "Add those tables to source.tables; to silence this, exclude them.";
  return finding("warning", "source.heirs-left-out", table, message, fix);
}
