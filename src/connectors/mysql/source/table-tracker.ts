import type { ChangeSink } from "../../../domain/change-stream.ts";
import type { SourceTable } from "../../../domain/source-table.ts";
import type { NeedsEveryChange } from "../../../domain/source.ts";
import { formatTableName, sameTable, type TableName } from "../../../domain/table-name.ts";
import type { Shape } from "../../../domain/table.ts";
import { type CatalogState, catalogStateOf } from "./catalog-state.ts";
import { databasesOf } from "./catalog.ts";
import { NonPlainColumns, type Write } from "./collations.ts";
import { alterTable } from "./ddl/alter.ts";
import type { Alter, Rename, Statement } from "./ddl/statement.ts";
import { cascadesOf, type Fills, type ForeignKey, sameName, shapeOf } from "./definition.ts";
import { type Speller, spellerOf } from "./spelling.ts";
import type { TableSelection } from "./table-selection.ts";

/** The clauses of an ALTER TABLE that can take rows away, or bring some, without logging them. */
const REMOVES_ROWS = ["drop partition", "truncate", "reorganize", "discard", "import"];

export interface TrackedTable {
  shape: Shape;
  catalog: CatalogState;
}

interface Index {
  readonly byName: Map<string, TrackedTable>;
  readonly byParent: Map<string, ForeignKey[]>;
  readonly spell: Speller | null;
}

/** See `ReadPoints.wasReadLater`. */
type WasReadLater = (tableId: string) => boolean;

/** Whether the table's definition is known, and the destination has or will get every change to its rows. */
export function isFollowed({ catalog }: TrackedTable): boolean {
  return catalog.state === "current" || catalog.state === "altered";
}

/**
 * Keeps the captured tables' definitions in step with the DDL in the binlog. A table whose DDL it cannot follow with
 * certainty is invalidated, so that the next cut copies it again.
 */
export class TableTracker {
  /** Increases with every change to any table's state, so that caches know when they are stale. */
  version = 0;
  /** The stream has read DDL whose result a cut must confirm. */
  needsCut = false;
  nonPlainColumns = new NonPlainColumns();
  #all: TrackedTable[] = [];
  #index: Index | null = null;

  constructor(
    private readonly selection: TableSelection,
    private readonly ignoresCase: boolean,
    private readonly needsEveryChange: NeedsEveryChange,
  ) {}

  follow(tables: readonly SourceTable[]): void {
    this.#all = tables.map((table) => ({ shape: table.shape, catalog: catalogStateOf(table) }));
    this.needsCut = this.#all.some(({ catalog }) => catalog.state !== "current");
    this.#changed();
  }

  /** Takes tables from before the stream started over. They keep their names and ids, but must be copied again. */
  remember(tables: readonly SourceTable[]): void {
    this.follow(tables);
    for (const table of this.#all) if (isFollowed(table)) table.catalog = { ...table.catalog, state: "lost" };
  }

  tables(): SourceTable[] {
    return this.#all.map(({ shape, catalog }) => ({ shape, basis: JSON.stringify(catalog) }));
  }

  /** The selected tables that exist, as far as the binlog tells. */
  present(): CatalogState[] {
    const states = this.#all.map(({ catalog }) => catalog);
    return states.filter(({ state, definition }) => state !== "gone" && this.selection.includes(definition));
  }

  /** A name from the binlog, as the catalog spells it. */
  spell(table: TableName): TableName {
    return this.#indexed().spell?.(table) ?? table;
  }

  named(table: TableName): TrackedTable | undefined {
    return this.#indexed().byName.get(formatTableName(table));
  }

  /** The foreign keys by which a change to the table can reach a captured one. */
  keysTo(parent: TableName): readonly ForeignKey[] {
    return this.#indexed().byParent.get(formatTableName(parent)) ?? [];
  }

  /**
   * Wraps the writers of the columns that a foreign key compares, to look for text that is not plain. The primary key's
   * are included, because a foreign key to it may be added later.
   */
  watchCollations<Rest extends unknown[], Result>(
    { shape, catalog }: TrackedTable,
    writers: Write<Rest, Result>[],
  ): typeof writers {
    const { definition, ancestry } = catalog;
    const names = [...ancestry, ...this.keysTo(definition)].flatMap((key) => columnsIn(key, definition));
    return writers.map((write, place) => {
      const field = definition.fields[place];
      const compared = field && (definition.key.includes(field.id) || names.some((name) => sameName(name, field.name)));
      return compared ? this.nonPlainColumns.watching(shape.id, field, write) : write;
    });
  }

  /** The databases in which a write can reach a captured table. */
  databases(): Set<string> {
    return databasesOf(this.present());
  }

  /** The changes of a table that waits for a new copy are skipped, unless that copy cannot stand in for them. */
  passesOn(table: TrackedTable): boolean {
    return isFollowed(table) || (table.catalog.state === "lost" && this.needsEveryChange(table.shape));
  }

  /** Rows may have changed without being logged, so the next cut copies the table again. */
  invalidate(table: TrackedTable | undefined, sink: ChangeSink): void {
    if (!table || !this.passesOn(table)) return;
    if (isFollowed(table)) this.#update(table, { state: "lost" }, sink);
    sink.invalidate(table.shape.id);
  }

  /** As `invalidate`, where no row came or went unseen, and a copy only has to bring values in their new form. */
  outdate(table: TrackedTable, sink: ChangeSink): void {
    if (!isFollowed(table)) return;
    sink.outdate(this.#update(table, { state: "lost" }, sink));
  }

  /** Passes on that the table's later changes have these columns. */
  redefine(
    table: TrackedTable,
    change: Pick<CatalogState, "definition" | "nextId">,
    sink: ChangeSink,
    fills?: Fills,
  ): void {
    const { id, schema, name } = table.shape;
    const cascades = cascadesOf(change.definition, table.catalog.ancestry);
    const shape = { ...shapeOf(id, { ...change.definition, schema, name }, fills), ...cascades };
    const same = JSON.stringify([shape, change.definition]) === JSON.stringify([table.shape, table.catalog.definition]);
    if (same && !isFollowed(table)) return;
    table.shape = shape;
    this.#update(table, isFollowed(table) ? { ...change, state: "altered" } : change, sink);
  }

  /** For tables whose rows changed without being logged, and may have cascaded. Null stands for every table. */
  invalidateWithChildren(names: readonly TableName[] | null, sink: ChangeSink): void {
    if (!names) return this.#all.forEach((table) => this.invalidate(table, sink));
    for (const name of names) {
      this.invalidate(this.named(name), sink);
      for (const table of this.#all) if (descendsFrom(table, name)) this.invalidate(table, sink);
    }
  }

  apply(statement: Statement, wasReadLater: WasReadLater, sink: ChangeSink): void {
    switch (statement.kind) {
      case "truncate":
        for (const table of statement.tables.map((name) => this.named(name)))
          if (table && this.passesOn(table)) sink.truncate(table.shape.id);
        return;
      case "create":
        this.selection.choice.follow([], [{ table: statement.table }]);
        this.#succeed(statement.table, sink);
        this.needsCut ||= this.selection.includes(statement.table) && !this.named(statement.table);
        return;
      case "replace":
        return this.#drop(statement.table, sink);
      case "unknown-effect":
        return statement.tables.forEach((name) => this.invalidate(this.named(name), sink));
      case "drop":
        return statement.tables.forEach((name) => this.#drop(name, sink));
      case "drop-database":
        for (const { catalog } of this.#all)
          if (catalog.definition.schema === statement.database) this.#drop(catalog.definition, sink);
        return;
      case "rename":
        return this.#rename(statement.renames, wasReadLater, sink);
      case "alter":
        this.#alter(statement, wasReadLater, sink);
        return this.#rename(statement.renamedTo ? [[statement.table, statement.renamedTo]] : [], wasReadLater, sink);
      default:
    }
  }

  #drop(name: TableName, sink: ChangeSink): void {
    this.needsCut ||= this.selection.includes(name);
    const table = this.named(name);
    // DROP TABLE IF EXISTS is logged for a name that no table has, too.
    if (table || this.selection.choice.verdict(name) === "excluded") this.selection.choice.follow([name], []);
    if (table) this.#update(table, { state: "gone" }, sink);
    // The table's foreign keys are dropped with it, which changes what can cascade to its descendants.
    for (const other of this.#all)
      if (other.catalog.ancestry.some(({ child }) => sameTable(child, name))) this.invalidate(other, sink);
  }

  #rename(renames: readonly Rename[], wasReadLater: WasReadLater, sink: ChangeSink): void {
    const moved = new Set<TrackedTable>();
    this.selection.renamed(renames);
    for (const [from, to] of renames) {
      this.needsCut ||= this.selection.includes(to) || this.selection.choice.warnings([to]).length > 0;
      const renamed = (name: TableName): TableName => (sameTable(name, from) ? to : name);
      const subject = this.named(from);
      for (const table of this.#all) {
        const { definition, ancestry, state } = table.catalog;
        if (table !== subject && !descendsFrom(table, from)) continue;
        // Foreign keys follow a renamed table.
        const keys = ancestry.map((key) => ({ ...key, child: renamed(key.child), parent: renamed(key.parent) }));
        const change = { ancestry: keys, definition: table === subject ? { ...definition, ...to } : definition };
        this.#update(table, { ...change, state: state === "current" ? "altered" : state }, sink);
      }
      if (subject) moved.add(subject);
    }
    for (const table of moved) {
      if (!this.selection.includes(table.catalog.definition)) this.#update(table, { state: "gone" }, sink);
      else if (wasReadLater(table.shape.id)) this.outdate(table, sink);
    }
    for (const [, to] of renames) this.#succeed(to, sink);
  }

  /**
   * A table that takes a captured table's name continues it, as at the end of an online migration. The next cut sees to
   * that, but it would come too late for a destination that needs every change.
   */
  #succeed(name: TableName, sink: ChangeSink): void {
    const table = this.#all.find(({ shape }) => sameTable(shape, name));
    if (!table || this.named(name) || !this.needsEveryChange(name) || !this.selection.includes(name)) return;
    const { definition } = table.catalog;
    // It brings its own foreign keys, also for the columns whose names are the same.
    if (sink.followsForeignKeys) sink.foreignKeyAdded?.();
    if (sameTable(definition, name)) sink.gap(table.shape.id);
    sink.outdate(this.#update(table, { definition: { ...definition, ...name }, state: "lost" }, sink));
  }

  #alter({ table: name, clauses, other, ignores }: Alter, wasReadLater: WasReadLater, sink: ChangeSink): void {
    this.needsCut ||= this.selection.includes(name) || (other !== null && this.selection.includes(other));
    if (other) this.invalidate(this.named(other), sink);
    const changesForeignKeys = (keys: readonly ForeignKey[]): boolean =>
      clauses.some(
        (clause) =>
          clause.has("on delete cascade", "on delete set null", "on update cascade", "on update set null") ||
          (clause.has("system versioning") && keys.some(({ parent }) => sameTable(parent, name))) ||
          (clause.sees("drop foreign key", "drop constraint") && keys.some(({ child }) => sameTable(child, name))) ||
          (clause.sees("change", "rename column") && keys.some((key) => clause.mentions(columnsIn(key, name)))),
      );
    const table = this.named(name);
    for (const each of this.#all)
      if ((each === table || descendsFrom(each, name)) && changesForeignKeys(each.catalog.ancestry))
        this.invalidate(each, sink);
    if (!table) return;
    // These stand alone in their statement, and only remove events that have been read.
    if (this.selection.isOutbox(name) && clauses[0]?.sees("drop partition", "truncate partition")) return;

    const mayRemoveRows = clauses.some((clause) => clause.sees(...REMOVES_ROWS) || clause.has("system versioning"));
    const { definition, nextId, fills, exact } = alterTable(table.catalog.definition, table.catalog.nextId, clauses);
    const readLater = wasReadLater(table.shape.id);
    if (ignores || other || (mayRemoveRows && !exact)) this.invalidate(table, sink);
    else if (!exact || readLater) this.outdate(table, sink);
    // The definition may come from a catalog that already shows this ALTER, so it is not applied a second time.
    if (readLater && !exact) return;
    if (isFollowed(table)) this.redefine(table, { definition, nextId }, sink, fills);
    else this.#update(table, { definition, nextId }, sink);
  }

  #update(table: TrackedTable, change: Partial<CatalogState>, sink: ChangeSink): SourceTable {
    table.catalog = { ...table.catalog, ...change };
    this.needsCut = true;
    this.#changed();
    const source = { shape: table.shape, basis: JSON.stringify(table.catalog) };
    sink.reshape(source);
    return source;
  }

  #changed(): void {
    this.version++;
    this.#index = null;
  }

  #indexed(): Index {
    if (this.#index) return this.#index;
    const present = this.#all.filter(({ catalog }) => catalog.state !== "gone");
    const keys = new Map(
      present
        .filter((table) => this.passesOn(table))
        .flatMap(({ catalog }) => catalog.ancestry.map((key) => [JSON.stringify(key), key])),
    );
    const byParent = new Map<string, ForeignKey[]>();
    for (const key of keys.values()) {
      const parent = formatTableName(key.parent);
      byParent.set(parent, [...(byParent.get(parent) ?? []), key]);
    }
    const byName = new Map(present.map((table) => [formatTableName(table.catalog.definition), table]));
    const names = present.flatMap(({ catalog }) => [...catalog.ancestry.map((key) => key.parent), catalog.definition]);
    const spell = this.ignoresCase ? spellerOf([...this.#all.map(({ shape }) => shape), ...names]) : null;
    return (this.#index = { byName, byParent, spell });
  }
}

/** Whether a change to `ancestor` can cascade to the table. */
function descendsFrom({ catalog }: TrackedTable, ancestor: TableName): boolean {
  return catalog.ancestry.some(({ parent }) => sameTable(parent, ancestor));
}

function columnsIn(key: ForeignKey, table: TableName): string[] {
  return [
    ...(sameTable(key.child, table) ? key.columns : []),
    ...(sameTable(key.parent, table) ? key.parentColumns : []),
  ];
}
