import { isKind } from "../../../domain/errors.ts";
import { isFormer } from "../../../domain/former-name.ts";
import type { Owe, OwnedTable, Ownership } from "../../../domain/ownership.ts";
import type { TableName } from "../../../domain/table-name.ts";
import type { Addition, TableAdditions } from "../../../domain/table-writer.ts";
import type { Target } from "../../../domain/table.ts";
import type { Connection } from "../connection.ts";
import { columnList, identifier, qualified } from "../quote.ts";
import { keepingTimes } from "./auto-update.ts";
import { readDefinitions } from "./column-attributes.ts";
import { columnOf, type Layout, type LayoutColumn, readLayout } from "./layout.ts";

const INDEX = /^(?:\w+ )?KEY /;

export interface AdditionParts {
  /** The connection for DDL. */
  readonly connection: Connection;
  readonly runDdl: (table: TableName, statement: string) => Promise<void>;
  readonly runWithRows: (table: OwnedTable, statement: string) => Promise<void>;
}

/** Views and grants go by a table's name here, so only columns and indexes need to be copied in a swap. */
export class MysqlAdditions implements TableAdditions {
  constructor(private readonly parts: AdditionParts) {}

  async list({ target, leftovers }: Ownership, to?: Target): Promise<Addition[]> {
    const { connection } = this.parts;
    const [layout, other] = [await readLayout(connection, target), to && (await readLayout(connection, to))];
    if (!layout || other === null) return [];
    const lines = await readDefinitions(connection, target);
    const known = [...target.columns, ...leftovers, ...(other?.columns ?? [])].map(({ name }) => name.toLowerCase());
    const columns = layout.columns.filter(({ name }) => !known.includes(name.toLowerCase()) && !isFormer(name));
    // An index on a prefix or an expression has no list of columns to compare.
    const indexes = layout.indexes.filter(
      (index) =>
        !other?.indexes.some(
          ({ name, columns: parts }) =>
            name === index.name || (!parts.includes(null) && parts.join() === index.columns.join()),
        ),
    );
    const defined = (kind: Addition["kind"], name: string, candidates: readonly string[]): Addition[] => {
      const definition = candidates.find((line) => line.replace(INDEX, "").startsWith(`${identifier(name)} `));
      return definition ? [{ kind, name, definition }] : [];
    };
    // The primary key's line has no name, so it is never found.
    const indexLines = lines.filter((line) => INDEX.test(line));
    return [
      ...columns.flatMap(({ name }) => defined("column", name, lines)),
      ...indexes.flatMap(({ name }) => defined("index", name, indexLines)),
    ];
  }

  async add({ kind, name, definition }: Addition, from: Target, to: Target, owe: Owe): Promise<boolean> {
    if (kind === "column") await owe(await this.#filling([name], from, to));
    try {
      await this.parts.runDdl(to, `alter table ${qualified(to)} add ${definition}`);
      return true;
    } catch (error) {
      if (!isKind(error, "rejected") && !isKind(error, "fatal")) throw error;
      await owe([]);
      return false;
    }
  }

  async fill(columns: readonly string[], from: Target, to: OwnedTable): Promise<void> {
    const [statement] = await this.#filling(columns, from, to.current);
    if (statement) await this.parts.runWithRows(to, statement);
  }

  async clone(from: TableName, to: TableName, owe: Owe): Promise<void> {
    const { connection, runDdl } = this.parts;
    const stored = (await readLayout(connection, from))!.columns.filter(({ generated }) => !generated);
    const columns = columnList(stored.map(({ name }) => name));
    const table = qualified(to);
    await owe([`delete from ${table}`, `insert into ${table} (${columns}) select ${columns} from ${qualified(from)}`]);
    await runDdl(to, `create table ${table} like ${qualified(from)}`);
  }

  /** The UPDATE that copies the columns' values. None unless the two tables have the same key. */
  async #filling(names: readonly string[], from: Target, to: Target): Promise<string[]> {
    const { connection } = this.parts;
    const [source, layout] = [await readLayout(connection, from), await readLayout(connection, to)];
    if (!source || !layout) return [];
    const [oldKey, key] = [keyOf(from, source), keyOf(to, layout)];
    const columns = names.filter((name) => columnOf(source, name)?.generated === false);
    const sameKey = key.length === oldKey.length && key.every((column, place) => isComparable(column, oldKey[place]));
    if (columns.length === 0 || key.length === 0 || !sameKey) return [];
    const table = qualified(to);
    const match = key.map((column) => `former.${identifier(column!.name)} = ${table}.${identifier(column!.name)}`);
    const row = `from ${qualified(from)} former where ${match.join(" and ")} limit 1`;
    const values = columns.map((name) => `${identifier(name)} = (select former.${identifier(name)} ${row})`);
    const untouched = layout.columns.filter(({ name }) => !columns.includes(name));
    return [
      `update ${table} set ${[...values, ...keepingTimes(table, untouched)].join()} where exists (select 1 ${row})`,
    ];
  }
}

function keyOf({ key, columns }: Target, layout: Layout): (LayoutColumn | undefined)[] {
  return key.map((place) => columnOf(layout, columns[place]!.name));
}

/** The server refuses to compare two collations, and text with a number. */
function isComparable(a: LayoutColumn | undefined, b: LayoutColumn | undefined): boolean {
  if (!a || !b || a.name !== b.name || a.collation !== b.collation) return false;
  return (
    a.collation !== null || a.kind === b.kind || [a, b].every(({ kind }) => /^(tiny|small|medium|big)?int$/.test(kind))
  );
}
