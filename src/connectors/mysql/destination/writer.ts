import type { ValueFilter } from "../../../domain/cascade.ts";
import { type Finding, isKind } from "../../../domain/errors.ts";
import type { OwnedTable } from "../../../domain/ownership.ts";
import { decodeValue, fieldsOf, type Row, splitFields } from "../../../domain/row.ts";
import {
  type BatchCommit,
  MovesNeeded,
  placesIn,
  type RowWrite,
  type SetWriter,
  targetsOf,
  type Write,
  type WriteRules,
} from "../../../domain/table-writer.ts";
import type { Target } from "../../../domain/table.ts";
import { ChangedValueCounter, type UnfitPolicy } from "../../../domain/unfit.ts";
import type { OwnTables, SqlTransaction } from "../../common/sql/dialect.ts";
import { GiveWay } from "../../common/sql/give-way.ts";
import { LayoutCache } from "../../common/sql/layout-cache.ts";
import { Connection } from "../connection.ts";
import { MysqlError } from "../errors.ts";
import type { Server } from "../server.ts";
import { closeBatch, openBatch, USUAL_WAITS } from "./batch-commit.ts";
import type { Dialect } from "./column-types.ts";
import { MysqlDefiner } from "./definer.ts";
import { notTransactional } from "./description.ts";
import { type Layout, readLayout, readLayouts } from "./layout.ts";
import { Loader } from "./loader.ts";
import { ofTenant, OpenTable } from "./open-table.ts";
import { sqlClient } from "./own-tables.ts";
import { findRows, latestRow } from "./reading.ts";
import { Script } from "./script.ts";
import { deleteWhere, Statements } from "./statements.ts";
import { keptRows, Sweep } from "./sweep.ts";
import { MysqlTenantRows } from "./tenant-rows.ts";

/** A little sooner than layouts go out of date one by one, each of which would cost a round trip. */
const REFRESH_MS = 4000;

/** Writes the tables of a MySQL or MariaDB database. */
export class MysqlWriter implements SetWriter {
  readonly definer: MysqlDefiner;
  readonly keepsNoRows = true;
  readonly transaction: SqlTransaction;
  readonly tenantRows: MysqlTenantRows;
  readonly #layouts = new LayoutCache<Layout>(
    (table) => readLayout(this.connection, table),
    undefined,
    (tables) => readLayouts(this.connection, tables, this.server.foldsNames),
  );
  /** By id, the tables that were written since their layouts were last read together. */
  readonly #recent = new Map<string, Target>();
  #refreshedAt = performance.now();
  readonly #instance: string;
  readonly #openTables = new WeakMap<Layout, OpenTable>();
  readonly #loader: Loader;
  readonly #rounded = new ChangedValueCounter();
  /** The open transaction has used a table, and so may hold the lock that DDL needs. */
  #mayHoldLocks = false;

  constructor(
    private readonly connection: Connection,
    ddl: Connection,
    private readonly server: Server,
    dialect: Dialect,
    private readonly own: OwnTables,
    private readonly epoch: number,
    private readonly unfit: UnfitPolicy,
    signal: AbortSignal,
  ) {
    this.#instance = own.pipeline.instance;
    this.#loader = new Loader(connection);
    this.definer = new MysqlDefiner(
      ddl,
      dialect,
      {
        connection,
        mayHoldLocks: () => this.#mayHoldLocks,
        open: (table) => this.#open(table),
        tablesChanged: () => this.#layouts.clear(),
      },
      new GiveWay(signal),
    );
    this.tenantRows = new MysqlTenantRows(
      { connection, reread: (table) => this.#layouts.of(table, 0), usesTable: () => void (this.#mayHoldLocks = true) },
      ddl,
    );
    this.transaction = {
      ...sqlClient(connection),
      commit: (statements) => this.#end([...statements, "commit"]),
      rollback: () => this.#end(["rollback"]),
    };
  }

  async write(writes: readonly Write[], tableOf: (target: Target) => OwnedTable): Promise<void> {
    await this.#layouts.retryIfAltered(targetsOf(writes).map(tableOf), () => this.#write(writes, tableOf));
  }

  async commitBatch(
    writes: readonly Write[],
    tableOf: (target: Target) => OwnedTable,
    commit: BatchCommit,
  ): Promise<boolean> {
    const script = new Script(this.connection, this.server.maxPacketBytes, true);
    try {
      const opened = await this.#openAll(writes, tableOf);
      await openBatch(script, this.own, this.epoch, commit);
      await this.#addWrites(script, writes, tableOf, opened);
      await closeBatch(script, this.own, commit);
      this.#countRounded(writes, opened);
      return true;
    } catch (error) {
      // If the connection is gone, this throws that outage. Anything else shows again when the batch goes step by step.
      await script.failure();
      if (isKind(error, "outage") && !(error instanceof MysqlError)) throw error;
      await this.connection.script(`rollback; ${USUAL_WAITS}`);
      return false;
    } finally {
      this.#mayHoldLocks = false;
      this.#layouts.transactionEnded();
    }
  }

  async rulesFor(table: OwnedTable): Promise<WriteRules> {
    // The session checks no foreign keys, so order does not matter.
    return { keepsOrder: false, movesInPlace: hasOwnColumns(await this.#open(table)) };
  }

  async latestRow(table: OwnedTable, key: readonly number[], values: Row): Promise<Row | null> {
    return latestRow(this.connection, await this.#open(table), key, splitFields(values));
  }

  async findRows(
    table: OwnedTable,
    key: readonly number[],
    filters: readonly ValueFilter[],
    limit: number,
  ): Promise<Row[]> {
    return findRows(this.connection, await this.#open(table), key, filters, limit);
  }

  /** Keys are noted in a table that is always there, so a copy needs no preparation. */
  async startCopy(): Promise<void> {}

  async finishCopy(table: OwnedTable): Promise<void> {
    const open = table.sweeping ? await this.#open(table) : null;
    if (!open?.key.length) return;
    const spared = [new Sweep(this.#instance, table.target.id)];
    if (table.keptRows) spared.push(keptRows(this.#instance, table.keptRows));
    await this.connection.script(deleteWhere(open, null, spared.map((keys) => keys.unnoted(open)).join(" and ")));
  }

  async listKeptRows(table: OwnedTable, id: string): Promise<boolean> {
    const [open, kept] = [await this.#open(table), keptRows(this.#instance, id)];
    const unnoted = new Sweep(this.#instance, table.target.id).unnoted(open);
    const ours = ofTenant(open.target, open.layout);
    await this.connection.script(`${kept.clear()}; ${kept.note(open, `${ours} and ${unnoted}`)}`);
    return this.hasKeptRows(id);
  }

  hasKeptRows(id: string): Promise<boolean> {
    return this.connection.hasRows(keptRows(this.#instance, id).any());
  }

  async endSweep(tableId: string): Promise<void> {
    await this.connection.script(new Sweep(this.#instance, tableId).clear());
  }

  warnings(): readonly Finding[] {
    return this.#rounded.warnings();
  }

  async #open(table: OwnedTable): Promise<OpenTable> {
    this.#mayHoldLocks = true;
    const layout = await this.#layouts.of(table);
    if (!layout.transactional) throw notTransactional(table.current, layout);
    let open = this.#openTables.get(layout);
    if (open?.target !== table.target)
      this.#openTables.set(layout, (open = new OpenTable(table.target, table.current, layout, this.unfit)));
    return open;
  }

  async #write(writes: readonly Write[], tableOf: (target: Target) => OwnedTable): Promise<void> {
    const { connection, server } = this;
    const opened = await this.#openAll(writes, tableOf);
    const script = new Script(connection, server.maxPacketBytes);
    await script.add("savepoint batch");
    try {
      await this.#addWrites(script, writes, tableOf, opened);
      await script.finish();
    } catch (thrown) {
      const error = (await script.failure()) ?? thrown;
      if (!isKind(error, "rejected") && !isKind(error, "fatal")) connection.close();
      else if (script.begun) await connection.script("rollback to savepoint batch");
      throw error;
    }
    this.#countRounded(writes, opened);
  }

  /** Call it before a script begins, since nothing else may use the connection while the script does. */
  async #openAll(writes: readonly Write[], tableOf: (target: Target) => OwnedTable): Promise<Map<Target, OpenTable>> {
    const targets = targetsOf(writes);
    for (const target of targets) this.#recent.set(target.id, target);
    if (performance.now() - this.#refreshedAt > REFRESH_MS) {
      // A table that has gone meanwhile is no error unless it is written.
      await Promise.allSettled(Array.from(this.#recent.values(), async (each) => this.#layouts.of(tableOf(each), 0)));
      this.#recent.clear();
      this.#refreshedAt = performance.now();
    }
    // A delete and an insert would lose the values of a column that the owner has only just added.
    const moved = targetsOf(writes.filter((write) => write.kind !== "truncate" && write.splitsMoves));
    await Promise.all(moved.map((target) => this.#layouts.of(tableOf(target), 0)));
    const tables = await Promise.all(targets.map((target) => this.#open(tableOf(target))));
    const opened = new Map(targets.map((target, index) => [target, tables[index]!]));
    for (const write of writes)
      if (write.kind !== "truncate" && write.splitsMoves && hasOwnColumns(opened.get(write.target)!))
        throw new MovesNeeded(write.target);
    return opened;
  }

  async #addWrites(
    script: Script,
    writes: readonly Write[],
    tableOf: (target: Target) => OwnedTable,
    opened: ReadonlyMap<Target, OpenTable>,
  ): Promise<void> {
    for (const write of writes) {
      if (write.kind === "truncate") {
        for (const target of write.targets) await script.add(deleteWhere(opened.get(target)!, write.at));
      } else {
        const table = tableOf(write.target);
        const kept = table.keptRows ? keptRows(this.#instance, table.keptRows) : null;
        const sweep = table.sweeping ? new Sweep(this.#instance, write.target.id) : null;
        await new Statements(script, this.#loader, opened.get(write.target)!, this.server.flavor, sweep, kept).add(
          write,
        );
      }
    }
  }

  #countRounded(writes: readonly Write[], opened: ReadonlyMap<Target, OpenTable>): void {
    if (this.unfit === "reject") return;
    for (const write of writes)
      if (write.kind !== "truncate") countRounded(write, opened.get(write.target)!, this.#rounded);
  }

  async #end(statements: readonly string[]): Promise<void> {
    const script = new Script(this.connection, this.server.maxPacketBytes);
    for (const statement of statements) await script.add(statement);
    await script.finish();
    this.#mayHoldLocks = false;
    this.#layouts.transactionEnded();
  }
}

function hasOwnColumns({ layout, target }: OpenTable): boolean {
  return layout.columns.length > target.columns.length;
}

function countRounded(write: RowWrite, { fields }: OpenTable, counter: ChangedValueCounter): void {
  const places = placesIn(write);
  for (const row of fieldsOf(write.rows)) {
    for (const [at, escaped] of row.entries()) {
      const [field, value] = [fields[places[at]!], decodeValue(escaped)];
      if (typeof value === "string" && field?.codec.rounds?.(value)) counter.add(write.target, field.column.name, 1);
    }
  }
}
