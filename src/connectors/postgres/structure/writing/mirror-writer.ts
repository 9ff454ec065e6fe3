import type { ValueFilter } from "../../../../domain/cascade.ts";
import { FlowError, isKind } from "../../../../domain/errors.ts";
import type { OwnedTable } from "../../../../domain/ownership.ts";
import type { Row } from "../../../../domain/row.ts";
import type { TableName } from "../../../../domain/table-name.ts";
import type { BatchCommit, GroupWriter, TableDefiner, Write, WriteRules } from "../../../../domain/table-writer.ts";
import { shapeNamed, type Target } from "../../../../domain/table.ts";
import type { SqlTransaction } from "../../../common/sql/dialect.ts";
import { Connection, type ConnectionOptions } from "../../connection.ts";
import { withChecksRun } from "../../destination/enforcement/foreign-keys.ts";
import { readingAllRows } from "../../destination/enforcement/row-security.ts";
import { ensureSchema } from "../../destination/own-tables.ts";
import { PostgresWriter, type WriterParts } from "../../destination/writer.ts";
import { identifier, literal, qualified } from "../../quote.ts";
import { isRefusal } from "../build/workers.ts";
import { Ledger, usingSourcePath } from "../ledger.ts";
import { dropDeferred, dropDeferredIndexes, mayBeDeferred, removeObstacle } from "./obstacles.ts";
import { Room } from "./room.ts";

/** The writer builds an index on such a table's key only when a change needs one. Otherwise that is left to the structure. */
export function withKeyPending(table: OwnedTable): OwnedTable {
  return { ...table, keyPending: true };
}

/** Writes tables whose whole structure is their source's. It builds no keys, and whatever is in a row's way gives way. */
export class MirrorWriter extends PostgresWriter {
  declare readonly definer: TableDefiner;
  declare readonly groups: GroupWriter;
  declare readonly transaction: SqlTransaction;
  /** See `StructureBuilder.disturbed`. A run cannot know what the one before it left undone. */
  disturbed = true;
  readonly #room: Room;
  readonly #ledger: Ledger;
  readonly #options: ConnectionOptions;
  readonly #instance: string;

  constructor(parts: WriterParts) {
    super({ ...parts, silences: "all" });
    this.#options = parts.options;
    this.#instance = parts.instance;
    this.#ledger = new Ledger(parts.connection, parts.instance);
    this.#room = new Room(parts.connection, this.#ledger);
    const { definer, groups, transaction } = this as PostgresWriter;
    const commit: SqlTransaction["commit"] = (statements) =>
      transaction.commit(statements).catch(this.#afterDeferredCheck);
    this.transaction = { ...transaction, commit };
    this.definer = this.#withRoom(definer);
    this.groups = {
      survey: async (targets) => {
        this.disturbed = true;
        const blocked = await this.#room.blocked(targets);
        return groups.survey(targets.filter((target) => !blocked.has(target)));
      },
      create: (targets) => groups.create(targets, true),
      startCopies: (tables) => groups.startCopies(tables),
      buildKeys: async () => (this.disturbed = true),
      copiesFinished: () => groups.copiesFinished(),
    };
  }

  /** Call it while no row is being written. */
  async followSearchPath(): Promise<void> {
    await this.connection.script(usingSourcePath(this.#instance));
  }

  levelled(): void {
    this.disturbed = false;
  }

  override async write(writes: readonly Write[], tableOf: (target: Target) => OwnedTable): Promise<void> {
    for (;;) {
      try {
        return await super.write(writes, (target) => this.#asWritten(tableOf(target)));
      } catch (error) {
        if (!isRefusal(error) || isKind(error, "outage")) throw error;
        if (!(await this.#tryToRun(await removeObstacle(this.connection, this.#ledger, error, writes)))) throw error;
      }
    }
  }

  override async commitBatch(
    writes: readonly Write[],
    tableOf: (target: Target) => OwnedTable,
    commit: BatchCommit,
  ): Promise<boolean> {
    return !this.disturbed && super.commitBatch(writes, tableOf, commit);
  }

  override rulesFor(table: OwnedTable): Promise<WriteRules> {
    return super.rulesFor(this.#asWritten(table));
  }

  override latestRow(table: OwnedTable, key: readonly number[], values: Row): Promise<Row | null> {
    return readingAllRows(this.connection, table.current, () => super.latestRow(table, key, values));
  }

  override findRows(
    table: OwnedTable,
    key: readonly number[],
    filters: readonly ValueFilter[],
    limit: number,
  ): Promise<Row[]> {
    return readingAllRows(this.connection, table.current, () => super.findRows(table, key, filters, limit));
  }

  override async startCopy(table: OwnedTable): Promise<void> {
    this.disturbed = true;
    if (table.sweeping) await this.#tryToRun(await dropDeferredIndexes(this.#ledger, qualified(table.current)));
    return super.startCopy(table);
  }

  override finishCopy(table: OwnedTable): Promise<void> {
    this.disturbed = true;
    return super.finishCopy({ ...table, keyPending: false });
  }

  protected override altering<Result>(ddl: () => Promise<Result>, locked?: TableName): Promise<Result> {
    return super.altering(ddl, locked).catch(this.#afterDeferredCheck);
  }

  #asWritten(table: OwnedTable): OwnedTable {
    return this.disturbed ? withKeyPending(table) : table;
  }

  /** A constraint cannot be dropped while it has checks to run. So the run ends, and the next one finds it gone. */
  readonly #afterDeferredCheck = async (error: unknown): Promise<never> => {
    if (!mayBeDeferred(error)) throw error;
    const statements = await Connection.use(this.#options, (other) =>
      dropDeferred(new Ledger(other, this.#instance), error),
    );
    if (statements.length === 0) throw error;
    await this.transaction.rollback();
    await this.connection.runAll(statements);
    const message = `the deferred constraint ${error.subject.constraint} was in the way of the source's rows, and is lifted for now.`;
    throw new FlowError("destination.contention", message, "No action is needed.").as("outage");
  };

  /** It has no `swaps`: a renamed table is renamed here too, and the views that the source has on it follow. */
  #withRoom(definer: TableDefiner): TableDefiner {
    const named = (table: TableName): Target => ({ ...shapeNamed(table), mode: "mirror", keepsRows: false });
    return {
      whyImpossible: (target) => definer.whyImpossible(target),
      describe: (target) => definer.describe(target),
      clearColumns: (table, columns) => definer.clearColumns(table, columns),
      removeRows: (table) => definer.removeRows(table),
      withoutWaiting: (work) => definer.withoutWaiting(work),
      detach: (root, table) => definer.detach!(root, table),
      create: (target) => definer.create(target, true),
      defineTypes: async (target, previous) => {
        this.disturbed = true;
        await this.#tryToRun(await this.#room.forTable(target));
        await this.#createExtensions(target);
        await definer.defineTypes!(target, previous);
      },
      alter: async (change, owe) => {
        const statements = await this.#room.forChange(change);
        if (!(await this.#tryToRun(statements))) return definer.alter(change, owe);
        const { columns } = (await definer.describe(change.target))!;
        const remains = ({ name }: { name: string }): boolean => columns.some((column) => column.name === name);
        const [dropped, displaced] = [change.dropped.filter(remains), change.displaced.filter(remains)];
        return definer.alter({ ...change, dropped, displaced }, owe);
      },
      rename: async (from, to) => {
        await this.#tryToRun(await this.#room.forTable(named(to), true));
        await definer.rename(from, to);
      },
    };
  }

  /** A new column may have the type of an extension that is as new. If that is refused, the definer says what is missing. */
  async #createExtensions({ types }: Target): Promise<void> {
    for (const type of types) {
      if (type.kind !== "extension" || !type.extension) continue;
      if (await this.connection.findsRows("select from pg_extension where extname = $1", [type.extension])) continue;
      await this.altering(() => ensureSchema(this.connection, type.schema));
      await this.#tryToRun([
        `create extension ${identifier(type.extension)} schema ${identifier(type.schema)} cascade`,
        `select set_config('search_path', concat_ws(', ', nullif(current_setting('search_path'), ''), ${literal(identifier(type.schema))}), false)`,
      ]);
    }
  }

  /** Resolves to false, having changed nothing, if there are no statements or one is refused. */
  async #tryToRun(statements: readonly string[]): Promise<boolean> {
    if (statements.length === 0) return false;
    this.disturbed = true;
    return this.altering(() => this.locks.attempt(withChecksRun(statements), isRefusal));
  }
}
