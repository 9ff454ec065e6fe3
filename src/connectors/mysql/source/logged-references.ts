import type { ColumnName, ColumnReference } from "../../../domain/source.ts";
import { sameTable, type TableName } from "../../../domain/table-name.ts";
import { columnMovedBy, referencesIn } from "./ddl/references.ts";
import type { Statement } from "./ddl/statement.ts";
import { sameName } from "./definition.ts";

/** Stored as JSON, in the offset. */
export interface LoggedReference extends ColumnReference {
  /** The parent has been renamed or dropped since. A rule may go by this name of it. */
  readonly former?: true;
}

/**
 * The foreign keys that the binlog has added since the last cut, under their names at the stream's position. The
 * catalog may be far ahead of that, and have them under other names or not at all. One that is dropped stays listed,
 * since its column still holds the parent's values.
 */
export class LoggedReferences {
  constructor(public all: readonly LoggedReference[] = []) {}

  /** Returns whether the statement adds a foreign key to a table that `matters`. Call it before its clauses are read. */
  follow(statement: Statement, matters: (table: TableName) => boolean, keyOf: (table: TableName) => string[]): boolean {
    let added: ColumnReference[] = [];
    switch (statement.kind) {
      case "create":
      case "replace":
        if (statement.kind === "replace") this.#drop((name) => sameTable(name, statement.table));
        if (!matters(statement.table)) break;
        added = statement.items.flatMap((item) => referencesIn(item, statement.table, keyOf));
        this.all = [...this.all, ...added];
        break;
      case "alter": {
        const { table, clauses, renamedTo } = statement;
        const moves = clauses.flatMap((clause) => columnMovedBy(clause) ?? []);
        // Each clause finds a column by its name before the statement, and a new key has the names after it.
        this.#move((name) => {
          const move = sameTable(name, table) && moves.find(({ from }) => sameName(from, name.column));
          return move ? (move.to === null ? dropped(name) : { ...name, column: move.to }) : name;
        });
        if (matters(renamedTo ?? table)) added = clauses.flatMap((clause) => referencesIn(clause, table, keyOf));
        this.all = [...this.all, ...added];
        if (renamedTo) this.#rename(table, renamedTo);
        break;
      }
      case "rename":
        for (const [from, to] of statement.renames) this.#rename(from, to);
        break;
      case "drop":
        this.#drop((name) => statement.tables.some((table) => sameTable(name, table)));
        break;
      case "drop-database":
        this.#drop(({ schema }) => schema === statement.database);
        break;
      default:
    }
    return added.length > 0;
  }

  /** After a cut, the captured tables' states remember what their columns have referenced. */
  keepOnly(isKept: (child: TableName) => boolean): void {
    this.all = this.all.filter(({ child }) => isKept(child) && !child.column.endsWith(DROPPED));
  }

  #rename(from: TableName, { schema, name }: TableName): void {
    this.#move((column) => (sameTable(column, from) ? { ...column, schema, name } : column));
  }

  #drop(isDropped: (column: ColumnName) => boolean): void {
    this.#move((column) => (isDropped(column) ? dropped(column) : column));
  }

  #move(moved: (name: ColumnName) => ColumnName): void {
    this.all = this.all.flatMap((reference): LoggedReference[] => {
      const [child, parent] = [moved(reference.child), reference.former ? reference.parent : moved(reference.parent)];
      if (parent === reference.parent) return [{ ...reference, child }];
      const earlier = { child, parent: reference.parent, former: true } as const;
      return [earlier, { child, parent, ...(parent.column.endsWith(DROPPED) && { former: true }) }];
    });
  }
}

const DROPPED = " (dropped)";

/** Under this name it still links its children to its parent, and a new column of the old name inherits nothing. */
function dropped(name: ColumnName): ColumnName {
  return name.column.endsWith(DROPPED) ? name : { ...name, column: name.column + DROPPED };
}
