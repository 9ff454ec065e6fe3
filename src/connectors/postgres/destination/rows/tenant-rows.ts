import type { Assignment, TenantRows } from "../../../../domain/merge.ts";
import type { OwnedTable } from "../../../../domain/ownership.ts";
import type { Target } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { identifier, literal } from "../../quote.ts";
import { columnOf, type Layout, ofTenant, readLayout, scopeOf } from "../layout.ts";

export class PostgresTenantRows implements TenantRows {
  constructor(
    private readonly connection: Connection,
    /** Reads the layout that the writer then goes by. */
    private readonly reread: (table: OwnedTable) => Promise<Layout>,
    private readonly silenceTriggers: () => Promise<void>,
  ) {}

  async assign(table: OwnedTable, assignments: readonly Assignment[]): Promise<void> {
    const { target } = table;
    const layout = await this.reread(table);
    const changes = assignments.flatMap((assignment) => {
      const present = columnOf(layout, assignment.column.name);
      if (!present || present.generated) return [];
      const name = identifier(present.name);
      if ("value" in assignment) {
        const value = literal(assignment.value);
        return { set: `${name} = ${value}`, differs: `${name}::text is distinct from ${value}` };
      }
      if (!columnOf(layout, assignment.from)) return [];
      const from = identifier(assignment.from);
      // Other tenants may have widened either column, so the value goes by way of its own type.
      return { set: `${name} = ${from}::${assignment.column.type}`, differs: `num_nonnulls(${name}, ${from}) > 0` };
    });
    if (changes.length === 0) return;
    await this.silenceTriggers();
    await this.connection.script(`update ${scopeOf(target, layout)} set ${changes.map(({ set }) => set).join()}
      where ${ofTenant(target)} and (${changes.map(({ differs }) => differs).join(" or ")})`);
  }

  async remove(target: Target): Promise<void> {
    const layout = await readLayout(this.connection, target);
    if (!layout) return;
    await this.silenceTriggers();
    await this.connection.script(`delete from ${scopeOf(target, layout)} where ${ofTenant(target)}`);
  }

  async holdsRows(target: Target): Promise<boolean> {
    const layout = (await readLayout(this.connection, target))!;
    return this.connection.findsRows(`select from ${scopeOf(target, layout)} where ${ofTenant(target)} limit 1`);
  }

  async othersHaveValues(target: Target, column: string): Promise<boolean> {
    const layout = await readLayout(this.connection, target);
    if (!layout || !columnOf(layout, column)) return false;
    return this.connection.findsRows(`select from ${scopeOf(target, layout)}
      where (${ofTenant(target)}) is not true and num_nonnulls(${identifier(column)}) > 0 limit 1`);
  }
}
