import { tableMissing } from "../../../../domain/destination-errors.ts";
import { FlowError, isKind } from "../../../../domain/errors.ts";
import type { TableName } from "../../../../domain/table-name.ts";
import type { TableSwaps } from "../../../../domain/table-writer.ts";
import type { Target } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { columnList, identifier, qualified } from "../../quote.ts";
import { tryUnderSavepoint } from "../dialect.ts";
import { columnOf, type Layout, readLayout, scopeOf } from "../layout.ts";
import { deleteWhere } from "../rows/statements.ts";
import type { Altering } from "./ddl-locks.ts";
import { addPrimaryKey, namesOf } from "./keys.ts";

/** Views, policies, publications, functions, grants, triggers, and indexes of kinds that SyncFlow never makes. */
const ADDITIONS = `
  select from pg_class c where oid = $1 and (relacl is not null
    or exists (select from pg_depend where refclassid = 'pg_class'::regclass and refobjid = c.oid
               and classid = any ('{pg_rewrite, pg_policy, pg_publication_rel, pg_proc}'::regclass[]))
    or exists (select from pg_attribute where attrelid = c.oid and attacl is not null)
    or exists (select from pg_trigger where tgrelid = c.oid and not tgisinternal)
    or exists (select from pg_index where indrelid = c.oid and (not indisunique or indpred is not null or indexprs is not null)))`;

/** In Postgres, views and grants belong to a table and follow it through a rename. So a swap moves rows instead. */
export class PostgresSwaps implements TableSwaps {
  constructor(
    private readonly connection: Connection,
    private readonly altering: Altering,
    private readonly makeWay: (table: Target) => Promise<void>,
  ) {}

  async hasAdditions(table: Target): Promise<boolean> {
    const layout = await readLayout(this.connection, table);
    if (!layout) return false;
    const keys = [table.key, table.primaryKey].map((places) => namesOf(table, places).join("\0"));
    return (
      layout.columns.some(({ name }) => !table.columns.some((column) => column.name === name)) ||
      layout.indexes.some(({ columns }) => !keys.includes(columns.join("\0"))) ||
      this.connection.findsRows(ADDITIONS, [layout.oid])
    );
  }

  async moveRows(from: TableName, to: Target): Promise<void> {
    const { connection } = this;
    await this.makeWay(to);
    return this.altering(async () => {
      const [source, layout] = [await readLayout(connection, from), await readLayout(connection, to)];
      if (!source || !layout) throw tableMissing(source ? to : from);
      const rows = `${scopeOf(from, source)} s`;
      const columns = to.columns.flatMap(({ name }) => (columnOf(layout, name)?.generated ? [] : name));
      await this.#requireFit(rows, columns, source, layout);
      const insert = `insert into ${qualified(to)} (${columnList(columns)}) overriding system value select ${fieldsOf("s", columns)} from ${rows}`;
      const replace = (): Promise<void> => connection.runAll([`delete from ${scopeOf(to, layout)}`, insert]);
      // Updating in place keeps the values of the owner's columns, but can break a unique index of theirs on the way.
      const mayReplace = (error: unknown): boolean =>
        isKind(error, "rejected") && to.mode === "mirror" && !to.keepsRows;
      const merge = to.key.length > 0 && mergeStatements(to, layout, rows, columns, insert).join("; ");
      if (!merge || !(await tryUnderSavepoint(connection, merge, mayReplace))) await replace();
      await connection.runAll(addPrimaryKey(to, layout));
    }, to);
  }

  async drop(table: TableName): Promise<void> {
    // An object that depends on it, such as a column of its row type, keeps it.
    const drop = () =>
      tryUnderSavepoint(this.connection, `drop table ${qualified(table)}`, (error) => isKind(error, "fatal"));
    await this.altering(drop, table);
  }

  /** The server would round a value to a narrower type of the owner's without a word. */
  async #requireFit(rows: string, columns: readonly string[], source: Layout, layout: Layout): Promise<void> {
    for (const name of columns) {
      const [from, to] = [source, layout].map((each) => columnOf(each, name)?.type);
      const value = `s.${identifier(name)}`;
      const changed = `select from ${rows} where ${value}::${to}::${from}::text is distinct from ${value}::text limit 1`;
      if (!from || !to || from === to || !(await this.connection.findsRows(changed))) continue;
      const message = `its column ${name} is ${to}, which cannot hold the new rows' values of the type ${from}.`;
      throw new FlowError("destination.schema-mismatch", message, "Give the column the source's type.");
    }
  }
}

function mergeStatements(
  to: Target,
  layout: Layout,
  rows: string,
  columns: readonly string[],
  insert: string,
): string[] {
  const table = `${scopeOf(to, layout)} t`;
  const match = namesOf(to, to.key)
    .map((name) => `t.${identifier(name)} = s.${identifier(name)}`)
    .join(" and ");
  const set = columns.filter((name) => !columnOf(layout, name)?.alwaysIdentity);
  const update = `update ${table} set (${columnList(set)}) = row(${fieldsOf("s", set)}) from ${rows}
    where ${match} and row(${fieldsOf("t", set)})::text <> row(${fieldsOf("s", set)})::text`;
  return [
    ...(to.keepsRows ? [] : [deleteWhere(to, layout, "now", `not exists (select from ${rows} where ${match})`)]),
    ...(set.length > 0 ? [update] : []),
    `${insert} where not exists (select from ${table} where ${match})`,
  ];
}

function fieldsOf(alias: string, columns: readonly string[]): string {
  return columns.map((name) => `${alias}.${identifier(name)}`).join(", ");
}
