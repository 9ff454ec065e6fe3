import type { Assignment, TenantRows } from "../../../domain/merge.ts";
import type { OwnedTable } from "../../../domain/ownership.ts";
import { encodeValue } from "../../../domain/row.ts";
import type { Target } from "../../../domain/table.ts";
import type { Connection } from "../connection.ts";
import { identifier, qualified } from "../quote.ts";
import { keepingTimes } from "./auto-update.ts";
import { columnOf, type Layout, readLayout } from "./layout.ts";
import { ofTenant, OpenTable } from "./open-table.ts";

/** The transaction that writes the rows. */
export interface TenantTransaction {
  readonly connection: Connection;
  /** Reads the layout that the writer then goes by. */
  reread(table: OwnedTable): Promise<Layout>;
  /** Call it ahead of a statement that locks a table. */
  usesTable(): void;
}

export class MysqlTenantRows implements TenantRows {
  constructor(
    private readonly rows: TenantTransaction,
    /** It keeps no lock that would be in the way of the DDL that follows. */
    private readonly ddl: Connection,
  ) {}

  async assign(table: OwnedTable, all: readonly Assignment[]): Promise<void> {
    const { target } = table;
    const layout = await this.rows.reread(table);
    const isStored = (name: string): boolean => columnOf(layout, name)?.generated === false;
    const assignments = all.filter((each) => isStored(each.column.name) && ("value" in each || isStored(each.from)));
    if (assignments.length === 0) return;

    const assigned = { ...target, key: [], columns: assignments.map(({ column }, id) => ({ ...column, id })) };
    const open = new OpenTable(assigned, assigned, layout, "reject");
    const fields = open.at([...assignments.keys()]);
    const placeOf = (name: string): number => fields.findIndex(({ column }) => column === columnOf(layout, name));
    // An assignment sees the earlier ones, so a value that a later one needs is first put into a variable.
    const saved = new Set<number>();
    const values = assignments.map((each, place) => {
      if ("value" in each) return open.value(fields[place]!, encodeValue(each.value));
      const from = placeOf(each.from);
      if (from < 0 || from >= place) return identifier(each.from);
      saved.add(from);
      return `@syncflow_${from}`;
    });
    const set = fields.map(({ name }, place) => {
      const value = values[place]!;
      return `${name} = ${saved.has(place) ? `if((@syncflow_${place} := ${name}) is null, ${value}, ${value})` : value}`;
    });
    const untouched = layout.columns.filter(({ name }) => placeOf(name) < 0);
    this.rows.usesTable();
    await this.rows.connection.script(
      `update ${open.name} set ${[...set, ...keepingTimes(open.name, untouched)].join()} where ${ofTenant(target, layout)}`,
    );
  }

  async remove(target: Target): Promise<void> {
    const layout = await readLayout(this.ddl, target);
    if (!layout) return;
    this.rows.usesTable();
    await this.rows.connection.script(`delete from ${qualified(target)} where ${ofTenant(target, layout)}`);
  }

  async holdsRows(target: Target): Promise<boolean> {
    const layout = (await readLayout(this.ddl, target))!;
    this.rows.usesTable();
    return this.rows.connection.hasRows(`select 1 from ${qualified(target)} where ${ofTenant(target, layout)} limit 1`);
  }

  async othersHaveValues(target: Target, column: string): Promise<boolean> {
    const layout = await readLayout(this.ddl, target);
    if (!layout || !columnOf(layout, column)) return false;
    return this.ddl.hasRows(`select 1 from ${qualified(target)}
      where (${ofTenant(target, layout)}) is not true and ${identifier(column)} is not null limit 1`);
  }
}
