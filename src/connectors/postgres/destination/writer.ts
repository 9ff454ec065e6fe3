import type { ValueFilter } from "../../../domain/cascade.ts";
import { ddlRefused } from "../../../domain/destination-errors.ts";
import { type Finding, isKind } from "../../../domain/errors.ts";
import type { OwnedTable } from "../../../domain/ownership.ts";
import type { Row } from "../../../domain/row.ts";
import type { TableName } from "../../../domain/table-name.ts";
import type { RulesAtSource } from "../../../domain/table-rules.ts";
import {
  type BatchCommit,
  type GroupWriter,
  type SetWriter,
  type TableChange,
  type TableDefiner,
  targetsOf,
  type Write,
  type WriteRules,
} from "../../../domain/table-writer.ts";
import type { Target } from "../../../domain/table.ts";
import type { UnfitPolicy } from "../../../domain/unfit.ts";
import type { SqlTransaction } from "../../common/sql/dialect.ts";
import { LayoutCache } from "../../common/sql/layout-cache.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { hasState, INTERNAL_ERROR, LOCK_NOT_AVAILABLE } from "../errors.ts";
import { identifier } from "../quote.ts";
import { DdlLocks, isRefusal } from "./ddl/ddl-locks.ts";
import { PostgresDefiner } from "./ddl/definer.ts";
import { PostgresGroupWriter } from "./ddl/group-writer.ts";
import { addPrimaryKey, namesOf } from "./ddl/keys.ts";
import { TypeKeeper } from "./ddl/types.ts";
import { sqlClient, tryUnderSavepoint } from "./dialect.ts";
import { Admission } from "./enforcement/admission.ts";
import { Enforcement } from "./enforcement/enforcement.ts";
import type { Silenced } from "./enforcement/switches.ts";
import { hasOwnColumns, type Layout, readLayout, readLayouts } from "./layout.ts";
import { historyIndex, latestRowQuery, matchingRowsQuery, readRows } from "./reading.ts";
import { closingStatements, openingStatements } from "./rows/batch-commit.ts";
import { KeptRows } from "./rows/kept-rows.ts";
import { RowWriter } from "./rows/row-writer.ts";
import { deleteWhere } from "./rows/statements.ts";
import { notedKey, sweepTable } from "./rows/sweep.ts";
import { PostgresTenantRows } from "./rows/tenant-rows.ts";
import { WalNudger } from "./rows/wal-nudger.ts";

export interface WriterParts {
  readonly connection: Connection;
  readonly options: ConnectionOptions;
  readonly instance: string;
  readonly epoch: number;
  readonly isReplica: boolean;
  readonly unfit: UnfitPolicy;
  readonly silences?: Silenced;
  /** See `OwnTables.opening`. */
  readonly opening?: readonly string[];
  readonly rulesAtSource?: RulesAtSource | undefined;
}

/** Writes a Postgres database's tables, and keeps their triggers and foreign keys from acting on those writes. */
export class PostgresWriter implements SetWriter {
  readonly definer: TableDefiner;
  readonly groups: GroupWriter;
  readonly keepsNoRows = true;
  readonly transaction: SqlTransaction;
  readonly tenantRows: PostgresTenantRows;
  protected readonly connection: Connection;
  protected readonly locks: DdlLocks;
  private readonly instance: string;
  private readonly epoch: number;
  private readonly opening: readonly string[];
  // The estimate changes all the time, and no write fails because of it.
  readonly #layouts = new LayoutCache<Layout>(
    (table) => readLayout(this.connection, table),
    (layout) => ({ ...layout, estimatedRows: 0 }),
    (tables) => readLayouts(this.connection, tables),
  );
  readonly #rows: RowWriter;
  readonly #nudger: WalNudger;
  readonly #types: TypeKeeper;
  readonly #refusedIndexes = new Set<string>();
  /** Null where the session is a replica, so that no trigger or foreign key acts on its writes. */
  readonly #enforcement: Enforcement | null;
  readonly #admission: Admission;

  constructor({
    connection,
    options,
    instance,
    epoch,
    isReplica,
    unfit,
    opening = [],
    silences = "triggers",
    rulesAtSource = async () => null,
  }: WriterParts) {
    this.connection = connection;
    this.instance = instance;
    this.epoch = epoch;
    this.opening = opening;
    this.#rows = new RowWriter(connection, this.#layouts, instance, unfit);
    this.#nudger = new WalNudger(connection, options);
    this.#types = new TypeKeeper(connection, options, instance);
    this.locks = new DdlLocks(connection, options.signal);
    this.#enforcement =
      isReplica && silences === "triggers"
        ? null
        : new Enforcement(connection, instance, isReplica ? null : this.locks, silences);
    const altering = <Result>(ddl: () => Promise<Result>): Promise<Result> => this.altering(ddl);
    this.#admission = new Admission({ connection, instance, locks: this.locks, rulesAtSource, altering });
    this.definer = new PostgresDefiner(
      connection,
      this.#types,
      instance,
      (ddl, locked) => this.altering(ddl, locked),
      this.locks,
      (table, change) => this.makeWay(table, change),
    );
    this.groups = new PostgresGroupWriter({
      connection,
      foreignKeys: this.#enforcement?.keys ?? null,
      altering,
      copyFinished: () => this.#admission.checks.copyFinished(),
      remember: (table, layout) => this.#layouts.remember(table, layout),
    });
    this.tenantRows = new PostgresTenantRows(
      connection,
      (table) => this.#layouts.of(table, 0),
      async () => this.#enforcement?.disableTriggers(),
    );
    this.transaction = {
      ...sqlClient(connection),
      commit: (statements) => this.#commit(statements),
      rollback: () => this.#rollback(),
    };
  }

  async write(writes: readonly Write[], tableOf: (target: Target) => OwnedTable): Promise<void> {
    const oidOf = (target: Target): Promise<number> => this.#oidOf(tableOf(target));
    const write = (): Promise<void> => this.writeRows(writes, tableOf);
    await this.#admission.around(writes, oidOf, async () => {
      await this.#enforcement?.disableTriggers();
      const keys = this.#enforcement?.keys;
      await (keys ? keys.around(writes, oidOf, write) : write());
    });
  }

  async commitBatch(
    writes: readonly Write[],
    tableOf: (target: Target) => OwnedTable,
    commit: BatchCommit,
  ): Promise<boolean> {
    // Such a table may first need an index, which must be built in the transaction.
    if (targetsOf(writes).some((target) => tableOf(target).keyPending)) return false;
    const oidOf = (target: Target): Promise<number> => this.#oidOf(tableOf(target));
    try {
      const switches = this.#enforcement ? await this.#enforcement.switchesAround(writes, oidOf) : { off: [], on: [] };
      if (!switches) return false;
      const opening = [
        ...openingStatements(this.instance, this.epoch, commit),
        ...[...this.opening, ...switches.off].map((text) => ({ text })),
      ];
      const closing = [...switches.on.map((text) => ({ text })), ...closingStatements(this.instance, commit)];
      await this.#nudger.during(writes, () => this.#rows.writeBetween(opening, writes, tableOf, closing));
      return true;
    } catch (error) {
      if (isKind(error, "outage") && !hasState(error, LOCK_NOT_AVAILABLE, INTERNAL_ERROR)) throw error;
      await this.connection.script("rollback");
      return false;
    } finally {
      this.#layouts.transactionEnded();
    }
  }

  async rulesFor(table: OwnedTable): Promise<WriteRules> {
    const layout = await this.#layouts.of(table);
    const { referenced, references } = layout;
    const keys = this.#enforcement?.keys;
    return {
      keepsOrder: keys !== undefined && (referenced || references || keys.liftedUntilCommit),
      movesInPlace: hasOwnColumns(table.target, layout),
      takesBinary: this.#rows.takesBinary(table, layout),
    };
  }

  async latestRow(table: OwnedTable, key: readonly number[], values: Row): Promise<Row | null> {
    await this.#indexHistory(table, key);
    const query = latestRowQuery(table.target, await this.#layouts.of(table), key, values);
    return (await readRows(this.connection, query))[0] ?? null;
  }

  async findRows(
    table: OwnedTable,
    key: readonly number[],
    filters: readonly ValueFilter[],
    limit: number,
  ): Promise<Row[]> {
    const query = matchingRowsQuery(table.target, await this.#layouts.of(table), key, filters);
    return readRows(this.connection, `${query} limit ${limit}`);
  }

  async startCopy(table: OwnedTable): Promise<void> {
    const { oid } = await this.#layouts.of(table);
    const keys = this.#enforcement?.keys;
    if (keys) await this.altering(() => keys.liftForCopy(oid));
    if (table.sweeping)
      await this.connection.script(`create table ${sweepTable(this.instance, table.target.id)} (key text not null)`);
  }

  async finishCopy(table: OwnedTable): Promise<void> {
    const { target, sweeping, keyPending, keptRows } = table;
    const layout = await this.#layouts.of(table, 0);
    if (sweeping) {
      const noted = sweepTable(this.instance, target.id);
      const key = notedKey(namesOf(target, target.key).map((name) => `t.${identifier(name)}`));
      const conditions = [`not exists (select from ${noted} s where s.key = ${key})`];
      if (keptRows) conditions.push(new KeptRows(this.instance, keptRows).excludes(target, "t."));
      const removal = deleteWhere(target, layout, "now", conditions.join(" and "));
      await this.#enforcement?.disableTriggers();
      await this.connection.script(`analyze ${noted}; ${removal}`);
    }
    await this.altering(async () => {
      const addKey = (): Promise<void> => this.connection.runAll(addPrimaryKey(target, layout));
      if (keyPending) await this.locks.run(target, addKey).catch(ddlRefused(target));
      await this.#enforcement?.keys?.restore(false);
    });
    this.#admission.checks.copyFinished();
  }

  async listKeptRows(table: OwnedTable, id: string): Promise<boolean> {
    return new KeptRows(this.instance, id).takeUnnoted(this.connection, table.target, await this.#layouts.of(table));
  }

  hasKeptRows(id: string): Promise<boolean> {
    return new KeptRows(this.instance, id).exists(this.connection);
  }

  async endSweep(tableId: string): Promise<void> {
    await this.connection.script(`drop table if exists ${sweepTable(this.instance, tableId)}`);
  }

  warnings(): readonly Finding[] {
    return [
      ...this.#rows.warnings(),
      ...this.#admission.checks.warnings(),
      ...(this.#enforcement?.keys?.warnings() ?? []),
    ];
  }

  /** Call it after DDL, on this connection or another. */
  forgetCatalog(): void {
    this.#enforcement?.tablesChanged();
    this.#layouts.clear();
  }

  /** The innermost part of `write`, once the triggers are off. */
  protected writeRows(writes: readonly Write[], tableOf: (target: Target) => OwnedTable): Promise<void> {
    return this.#nudger.during(writes, () => this.#rows.write(writes, tableOf));
  }

  /** Comes before a change of the table's columns or key. Without one, the table is about to get another's rows. */
  protected async makeWay(_table: Target, _change?: TableChange): Promise<void> {}

  async #oidOf(table: OwnedTable): Promise<number> {
    return (await this.#layouts.of(table, Infinity)).oid;
  }

  /** An `append` table has no key. Without an index, each look-up of a row would read the whole table. */
  async #indexHistory(table: OwnedTable, key: readonly number[]): Promise<void> {
    const create = historyIndex(table.target, await this.#layouts.of(table), key);
    if (!create || this.#refusedIndexes.has(create)) return;
    if (!(await this.altering(() => tryUnderSavepoint(this.connection, create, isRefusal))))
      this.#refusedIndexes.add(create);
  }

  async #commit(statements: readonly string[]): Promise<void> {
    const enforcement = this.#enforcement;
    if (enforcement?.keys?.liftedUntilCommit) await this.altering(() => enforcement.keys!.restore(false));
    await this.#admission.beforeCommit();
    await this.connection.runAll([...(enforcement?.statementsToEnableTriggers() ?? []), ...statements, "commit"]);
    this.#rows.transactionEnded();
    this.#layouts.transactionEnded();
    this.#types.committed();
  }

  async #rollback(): Promise<void> {
    await this.connection.script("rollback");
    this.#enforcement?.rolledBack();
    this.#admission.rolledBack();
    this.#rows.transactionEnded();
    this.#layouts.clear();
  }

  /** Runs DDL with the triggers and checks as their owner left them. Afterwards it forgets the cached catalog. */
  protected async altering<Result>(ddl: () => Promise<Result>, locked?: TableName): Promise<Result> {
    await this.connection.runAll(this.#enforcement?.statementsToEnableTriggers() ?? []);
    await this.#admission.checks.putBack();
    const result = await (locked ? this.locks.run(locked, ddl) : ddl());
    this.forgetCatalog();
    return result;
  }
}
