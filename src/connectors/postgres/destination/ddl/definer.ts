import type { TableName } from "../../../../domain/table-name.ts";
import type {
  DdlOutcome,
  TableChange,
  TableDefiner,
  TableDescription,
  TableSwaps,
} from "../../../../domain/table-writer.ts";
import type { Column, Target, UserType } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { identifier, qualified } from "../../quote.ts";
import { whyLocaleDiffers } from "../checks/locale-check.ts";
import { describeTable, whyImpossible } from "../description.ts";
import { forcing, unforcing } from "../enforcement/row-security.ts";
import { columnOf, type Layout, readLayout, scopeOf } from "../layout.ts";
import { ensureSchema } from "../own-tables.ts";
import { ColumnChanges, columnDefinition } from "./columns.ts";
import type { Altering, DdlLocks } from "./ddl-locks.ts";
import { addPrimaryKey, dropDuplicates, dropKey, keyChanged } from "./keys.ts";
import { LiftedIndexes } from "./lifted-indexes.ts";
import { detachPartition } from "./partitions.ts";
import { identifyPublished } from "./published.ts";
import { PostgresSwaps } from "./swaps.ts";
import { TypeKeeper } from "./types.ts";

export function createTable(target: Target): string {
  return `create table ${qualified(target)} (${target.columns.map(columnDefinition).join(", ")})`;
}

/** Creates, alters and renames tables, in the transaction that writes their rows. */
export class PostgresDefiner implements TableDefiner {
  readonly swaps: TableSwaps;

  constructor(
    private readonly connection: Connection,
    private readonly types: TypeKeeper,
    private readonly instance: string,
    private readonly altering: Altering,
    private readonly locks: DdlLocks,
    private readonly makeWay: (table: Target, change?: TableChange) => Promise<void>,
  ) {
    this.swaps = new PostgresSwaps(connection, altering, makeWay);
  }

  withoutWaiting<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.locks.withoutWaiting(work);
  }

  whyImpossible(target: Target): Promise<string | null> {
    return whyImpossible(this.connection, target);
  }

  async describe(target: Target): Promise<TableDescription | null> {
    const layout = await readLayout(this.connection, target);
    return layout && describeTable(this.connection, target, layout);
  }

  defineTypes(target: Target, previous: readonly UserType[]): Promise<void> {
    return this.altering(
      async () => {
        const refusal = await whyLocaleDiffers(this.connection, target);
        if (refusal) throw refusal;
        await this.types.define(target.types, previous);
        await this.types.makeRoom(target);
      },
      previous.length > 0 ? target : undefined,
    );
  }

  create(target: Target, mayDeferKey: boolean): Promise<DdlOutcome> {
    return this.altering(async () => {
      await ensureSchema(this.connection, target.schema);
      await this.connection.script(createTable(target));
      if (!mayDeferKey) await this.connection.runAll(addPrimaryKey(target, await this.#layoutOf(target)));
      if (target.tenant && target.primaryKey.length + target.key.length === 0)
        await this.connection.script(`create index on ${qualified(target)} (${identifier(target.tenant.column)})`);
      if (target.key.length === 0) await identifyPublished(this.connection, [target]);
      return { keyPending: mayDeferKey };
    });
  }

  async alter(change: TableChange): Promise<DdlOutcome> {
    const { previous, target, created } = change;
    await this.makeWay(target, change);
    return this.altering(async () => {
      if (touchesIndexes(change)) await new LiftedIndexes(this.connection, this.instance).putBackOn(target);
      const layout = await this.#layoutOf(target);
      const forced = layout.hidesRows && layout.owned ? [qualified(target)] : [];
      await this.connection.runAll(forced.map(unforcing));
      // A primary key that the table's owner chose stays as it is.
      const keyIsOurs = created || !layout.primaryKey || dropKey(previous, layout, false).length > 0;
      const replacesKey = keyChanged(previous, target) && keyIsOurs && layout.owned;
      if (replacesKey) {
        await this.connection.runAll(dropKey(previous, layout, created));
        await identifyPublished(this.connection, [target]);
      }
      await new ColumnChanges(this.connection, change, replacesKey ? await this.#layoutOf(target) : layout).apply();
      if (replacesKey) await this.connection.runAll(dropDuplicates(target, await this.#layoutOf(target)));
      await this.connection.runAll(forced.map(forcing));
      return { keyPending: replacesKey };
    }, target);
  }

  rename(from: TableName, to: TableName): Promise<void> {
    return this.altering(async () => {
      await this.types.makeRoom(to);
      if (!(await readLayout(this.connection, from))) return;
      // The table takes a spare name first, since the old name may be taken in the new schema and the new in the old.
      const spare = `syncflow_${this.instance}`;
      const move = `alter table ${qualified({ ...from, name: spare })} set schema ${identifier(to.schema)}`;
      await ensureSchema(this.connection, to.schema);
      await this.connection.runAll([
        `alter table ${qualified(from)} rename to ${identifier(spare)}`,
        ...(from.schema === to.schema ? [] : [move]),
        `alter table ${qualified({ ...to, name: spare })} rename to ${identifier(to.name)}`,
      ]);
    }, from);
  }

  detach(root: TableName, table: TableName): Promise<boolean> {
    return this.altering(() => detachPartition(this.connection, root, table), root);
  }

  clearColumns(table: TableName, columns: readonly Column[]): Promise<void> {
    return this.altering(async () => {
      const layout = await readLayout(this.connection, table);
      if (!layout) return;
      const statements = columns.flatMap((column) => {
        const present = columnOf(layout, column.name);
        if (!present) return [];
        const name = identifier(column.name);
        const alter = `alter table ${qualified(table)} alter ${name}`;
        return [
          ...(present.generated ? [`${alter} drop expression`] : []),
          ...(present.notNull ? [`${alter} drop identity if exists`, `${alter} drop not null`] : []),
          `update ${scopeOf(table, layout)} set ${name} = null where num_nonnulls(${name}) > 0`,
        ];
      });
      await this.connection.runAll(statements);
    }, table);
  }

  removeRows(table: TableName): Promise<void> {
    return this.altering(async () => {
      const layout = await readLayout(this.connection, table);
      if (layout) await this.connection.script(`delete from ${scopeOf(table, layout)}`);
    });
  }

  async #layoutOf(table: TableName): Promise<Layout> {
    return (await readLayout(this.connection, table))!;
  }
}

function touchesIndexes({ previous, target, kept, dropped, displaced }: TableChange): boolean {
  const redefines = kept.some(({ old, column }) => old.name !== column.name || old.type !== column.type);
  return redefines || dropped.length + displaced.length > 0 || keyChanged(previous, target);
}
