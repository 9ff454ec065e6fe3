import { ddlRefused } from "../../../domain/destination-errors.ts";
import { type Finding, FlowError, isKind } from "../../../domain/errors.ts";
import type { Owe, OwnedTable } from "../../../domain/ownership.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";
import {
  type DdlOutcome,
  KEY_BUILT,
  type TableChange,
  type TableDefiner,
  type TableDescription,
} from "../../../domain/table-writer.ts";
import type { Column, Target } from "../../../domain/table.ts";
import { parseType } from "../../../values/type.ts";
import { GAVE_WAY, type GiveWay } from "../../common/sql/give-way.ts";
import { tableLockWait } from "../activity.ts";
import { Connection } from "../connection.ts";
import { ER, hasErrno, ignoreErrno } from "../errors.ts";
import { identifier, literal, qualified } from "../quote.ts";
import { MysqlAdditions } from "./additions.ts";
import { createTable, nullable, planAlteration } from "./alteration.ts";
import { keepingTimes } from "./auto-update.ts";
import { readAttributes } from "./column-attributes.ts";
import type { Dialect } from "./column-types.ts";
import { valueConversions } from "./convert-values.ts";
import { describeTable, whyImpossible } from "./description.ts";
import { columnOf, type Layout, readLayout } from "./layout.ts";
import { OpenTable } from "./open-table.ts";

/** The transaction that writes the rows, on the other connection. */
export interface RowTransaction {
  readonly connection: Connection;
  mayHoldLocks(): boolean;
  open(table: OwnedTable): Promise<OpenTable>;
  tablesChanged(): void;
}

/** DDL soon stops waiting for a lock that may be our own, since that wait would never end. Readers queue only for a table's. */
const LOCK_WAIT_S = { maybeOurs: 1, table: 2, row: 60 };

/** Creates, alters and renames tables. Each is one statement, so that a crash leaves it either done or not begun. */
export class MysqlDefiner implements TableDefiner {
  readonly additions: MysqlAdditions;
  #abandonedRows = false;

  constructor(
    private readonly connection: Connection,
    private readonly dialect: Dialect,
    private readonly rows: RowTransaction,
    private readonly giveWay: GiveWay,
  ) {
    this.additions = new MysqlAdditions({
      connection,
      runDdl: (table, statement) => this.#run(table, statement),
      async runWithRows(table, statement) {
        await rows.open(table);
        await rows.connection.script(statement);
      },
    });
  }

  withoutWaiting<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.giveWay.withoutWaiting(work);
  }

  async whyImpossible(target: Target): Promise<string | null> {
    return whyImpossible(target);
  }

  async describe(target: Target): Promise<TableDescription | null> {
    const layout = await readLayout(this.connection, target);
    return layout && describeTable(this.connection, target, layout);
  }

  async create(target: Target): Promise<DdlOutcome> {
    await this.#createSchema(target);
    await this.#run(target, createTable(target, this.dialect, false))
      .catch((error: unknown) => {
        if (!hasErrno(error, ER.rowTooLarge)) throw error;
        return this.#run(target, createTable(target, this.dialect, true));
      })
      .catch(ddlRefused(target, "cannot be made"));
    return KEY_BUILT;
  }

  async alter(change: TableChange, owe: Owe): Promise<DdlOutcome> {
    const { target } = change;
    const layout = (await readLayout(this.connection, target))!;
    if (change.keepsValues) requireSameValues(change, layout);
    const attributes = change.created ? new Map() : await readAttributes(this.connection, target, layout);
    const fallbacks = { compact: false, emptyColumns: false };
    this.rows.tablesChanged();
    for (let emptiedTable = false; ;) {
      const { clauses, afterwards, keyIsNew } = planAlteration(change, layout, this.dialect, fallbacks, attributes);
      if (clauses.length === 0) return KEY_BUILT;
      await owe(afterwards);
      try {
        await this.#run(target, `alter table ${qualified(target)} ${clauses.join(", ")}`);
        return KEY_BUILT;
      } catch (error) {
        const unconvertible = isKind(error, "rejected") && !widensDecimal(change) && !change.keepsValues;
        const mayEmptyTable = keyIsNew && target.mode === "mirror" && !target.keepsRows && !target.tenant;
        if (hasErrno(error, ER.rowTooLarge) && !fallbacks.compact) {
          fallbacks.compact = true;
        } else if (unconvertible && !fallbacks.emptyColumns) {
          fallbacks.emptyColumns = true;
        } else if (unconvertible && mayEmptyTable && !emptiedTable) {
          await this.#run(target, `delete from ${qualified(target)}`);
          emptiedTable = true;
        } else {
          throw error;
        }
      }
    }
  }

  async rename(from: TableName, to: TableName): Promise<void> {
    if (!(await readLayout(this.connection, from))) return;
    await this.#createSchema(to);
    await this.#run(from, `rename table ${qualified(from)} to ${qualified(to)}`);
  }

  async clearColumns(table: TableName, columns: readonly Column[]): Promise<void> {
    const layout = await readLayout(this.connection, table);
    if (!layout) return;
    const stored = columns.flatMap(({ name }) => columnOf(layout, name) ?? []).filter(({ generated }) => !generated);
    if (stored.length === 0) return;
    const clauses = stored.flatMap((column) => (column.nullable ? [] : nullable(column, column.name)));
    if (clauses.length > 0) await this.#run(table, `alter table ${qualified(table)} ${clauses.join(", ")}`);
    const nulls = stored.map(({ name }) => `${identifier(name)} = null`);
    const untouched = layout.columns.filter((column) => !stored.includes(column));
    const set = [...nulls, ...keepingTimes(qualified(table), untouched)].join();
    await this.#runOnRows(table, `update ${qualified(table)} set ${set}`);
  }

  async removeRows(table: TableName): Promise<void> {
    if (await readLayout(this.connection, table)) await this.#runOnRows(table, `delete from ${qualified(table)}`);
  }

  async convertValues(previous: Target, table: OwnedTable): Promise<Finding | null> {
    const { statements, warning } = valueConversions(previous, await this.rows.open(table));
    if (statements.length > 0) await this.rows.connection.script(statements.join("; "));
    return warning;
  }

  /** It looks first, because IF NOT EXISTS would still need the privilege to create a database. */
  async #createSchema(table: TableName): Promise<void> {
    const lookUp = `select 1 from information_schema.schemata where schema_name = ${literal(table.schema)}`;
    if (await this.connection.hasRows(lookUp)) return;
    await this.#run(table, `create database if not exists ${identifier(table.schema)} character set utf8mb4`);
  }

  /** Only the open transaction can see and change the rows that it has written. */
  async #runOnRows(table: TableName, statement: string): Promise<void> {
    if (this.rows.mayHoldLocks() && !this.#abandonedRows) await this.rows.connection.script(statement);
    else await this.#run(table, statement);
  }

  async #run(table: TableName, statement: string): Promise<void> {
    this.rows.tablesChanged();
    if (this.rows.mayHoldLocks() && !this.#abandonedRows) {
      if ((await this.#attempt(statement, LOCK_WAIT_S.maybeOurs, LOCK_WAIT_S.maybeOurs)) !== GAVE_WAY) return;
      // Roll the rows back. The run then ends at their next statement, and the next run finds the table ready.
      this.#abandonedRows = true;
      await this.rows.connection.script("rollback");
      this.rows.connection.fail(rowsAbandoned(table));
    }
    await this.giveWay.retry(
      () => this.#attempt(statement, LOCK_WAIT_S.table, LOCK_WAIT_S.row),
      () => tableLockWait(this.connection, "destination", table),
    );
  }

  async #attempt(statement: string, tableWaitS: number, rowWaitS: number): Promise<unknown> {
    const limits = `set lock_wait_timeout = ${tableWaitS}, innodb_lock_wait_timeout = ${rowWaitS}`;
    return (await this.connection.script(`${limits}; ${statement}`).catch(ignoreErrno(ER.lockWaitTimeout))) === null
      ? GAVE_WAY
      : true;
  }
}

/** The source does not copy the table again when a numeric loses its limits, so the values here must be kept. */
function widensDecimal({ kept }: TableChange): boolean {
  return kept.some(({ old, column }) => {
    const [from, to] = [parseType(old.type), parseType(column.type)];
    return (
      from.kind === "numeric" && to.kind === "numeric" && from.precision !== undefined && to.precision === undefined
    );
  });
}

/**
 * As a DOUBLE, a FLOAT's 0.1 would be 0.10000000149011612, which a new copy mends unless the table is a history. And a
 * DECIMAL of the owner's may have more places.
 */
function requireSameValues({ kept, target }: TableChange, layout: Layout): void {
  const widened = kept.find(({ old, column }) => {
    const [present, type] = [columnOf(layout, old.name), parseType(column.type)];
    if (old.type === column.type) return false;
    const rounds = present?.kind === "decimal" && type.kind === "numeric" && present.scale! > (type.scale ?? Infinity);
    const isCopiedAgain = old.type === "real" && target.mode !== "append";
    return (present?.kind === "float" && !isCopiedAgain) || rounds;
  });
  if (!widened) return;
  throw new FlowError(
    "destination.schema-change",
    `MySQL would change the values of ${widened.column.name} in ${formatTableName(target)} if it widened them`,
    "Cast or rename the column in a mapping.",
  );
}

function rowsAbandoned(table: TableName): FlowError {
  return new FlowError(
    "destination.schema-changed",
    `${formatTableName(table)} had to be altered while a transaction was writing to it, so that transaction was rolled back.`,
    "None is needed: SyncFlow writes it again, whole.",
  );
}
