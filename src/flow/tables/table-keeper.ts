import { ddlRefused, tableMissing } from "../../domain/destination-errors.ts";
import type { SetSession } from "../../domain/destination.ts";
import { type Finding, FlowError } from "../../domain/errors.ts";
import { mergeEdited } from "../../domain/merge.ts";
import type { OwnedTable, Ownership, TableUse } from "../../domain/ownership.ts";
import type { ExistingRows } from "../../domain/pipeline.ts";
import { sameTable } from "../../domain/table-name.ts";
import type { Target } from "../../domain/table.ts";
import { whyNotAdoptable } from "./table-checks.ts";
import { TableGroups } from "./table-groups.ts";
import { type Ownerships, TableOwnership } from "./table-ownership.ts";

/** What happens to a destination's tables as a whole, between the changes to their rows. */
export interface DestinationTables {
  /** Set where the steps of many tables can share their round trips. */
  readonly groups?: TableGroups | undefined;
  /** The table's last definition. Null if the pipeline does not write it. */
  target(tableId: string): Promise<Target | null>;
  /** Told of a batch's definitions before any of its rows. `failed` gives what to do with the error of each. */
  expect(targets: readonly Target[], failed: (index: number) => (error: unknown) => never): Promise<void>;
  /** Takes the table, and creates or alters it to fit. */
  define(target: Target): Promise<void>;
  /** Ahead of a resync: makes again what is missing of a table that was defined before. */
  restore(target: Target): Promise<void>;
  /** Removes the stored values of the columns that an edit hides. With `copied`, a copy into `edited` follows. */
  clear?(edited: Target, columnIds: readonly number[], copied: boolean): Promise<void>;
  /** The table stays, but no longer follows its source. */
  forget(tableId: string): Promise<void>;
  /** With `replaces`, the rows that are not written between now and `finishCopy` are removed then. */
  startCopy(target: Target, replaces: boolean): Promise<void>;
  finishCopy(target: Target): Promise<void>;
  /** Defines a suspended table, and fails unless it can take rows then. `restores` is as for `restore`. */
  mend?(target: Target, restores: boolean): Promise<void>;
  /** After a rollback of `mend`. */
  reload?(): Promise<void>;
}

/**
 * Carries out the definitions and copies of a database's tables. A failure ends the run, and the next one loads the
 * records again, so nothing here needs undoing. Only `mend` may fail in a run that goes on.
 */
export class TableKeeper implements DestinationTables {
  readonly groups: TableGroups | undefined;
  readonly #warnings = new Map<string, Finding>();

  /** `existing` says what to do with the rows that a table holds when the pipeline first takes it. */
  static async open(
    session: SetSession,
    transactionalDdl: boolean,
    existing: ExistingRows,
    tenants?: Ownerships,
  ): Promise<TableKeeper> {
    const { ownerships, uses } = await session.ownership.load();
    if (!tenants && ownerships.some(({ target }) => target.tenant)) throw mergeEdited();
    tenants?.replaceAll(ownerships);
    const owner = tenants ?? new TableOwnership(session.writer.definer, session.ownership, ownerships);
    const usesById = new Map(uses.map((use) => [use.target.id, use]));
    return new TableKeeper(session, owner, usesById, transactionalDdl, existing);
  }

  private constructor(
    private readonly session: SetSession,
    private readonly owner: Ownerships,
    /** By table id, retired ones too. */
    private readonly uses: Map<string, TableUse>,
    private readonly transactionalDdl: boolean,
    private readonly existing: ExistingRows,
  ) {
    const [writer, store] = [session.writer.groups, session.ownership.groups];
    const shared = { uses, existing, tableOf: this.tableOf, mayDeferKey: () => this.#mayDeferKey() };
    if (writer && store && owner instanceof TableOwnership)
      this.groups = new TableGroups({ writer, store, owner, ...shared });
  }

  readonly tableOf = (target: Target): OwnedTable => {
    const [use, ownership] = [this.#activeUse(target.id), this.owner.of(target.id)];
    if (!use || !ownership) throw tableMissing(target);
    const keptRows = use.keptRows === "listed" ? ownership.keptRows : undefined;
    return { target, current: ownership.target, sweeping: use.sweeping, keyPending: use.keyPending, keptRows };
  };

  warnings(): Finding[] {
    return [...this.#warnings.values()];
  }

  async target(tableId: string): Promise<Target | null> {
    return this.#activeUse(tableId)?.target ?? null;
  }

  // DDL on a connection of its own would wait for the transaction's locks, so it runs before any row is written.
  async expect(targets: readonly Target[], failed: (index: number) => (error: unknown) => never): Promise<void> {
    this.owner.forgetRenames();
    if (this.owner.prepare) {
      for (const [index, target] of targets.entries())
        await this.owner.prepare(target, this.#activeUse(target.id) !== undefined).catch(failed(index));
      return;
    }
    const numbers = new Map<string, number>();
    for (const [index, target] of this.transactionalDdl ? [] : targets.entries()) {
      const use = this.#activeUse(target.id);
      if (!use) continue;
      const number = (numbers.get(target.id) ?? use.definition) + 1;
      numbers.set(target.id, number);
      if (!sameTable(use.target, target)) this.owner.noteRename?.(use.target);
      await this.owner.follow(target, number).catch(failed(index));
    }
  }

  async define(target: Target): Promise<void> {
    const use = this.#activeUse(target.id);
    if (!use) return this.#take(target);
    if (await this.owner.leaveFor?.(target)) return this.forget(target.id).then(() => this.#take(target));
    const definition = use.definition + 1;
    const { keyPending } = await this.owner.follow(target, definition);
    // The list has the old keys. A new key always brings a new copy.
    const keptRows = use.keptRows && keyIds(use.target) !== keyIds(target) ? "unlisted" : use.keptRows;
    await this.#save({ ...use, target, definition, keptRows, keyPending: use.keyPending || keyPending });
    if (!sameTable(use.target, target)) await this.owner.fillInherited?.(this.tableOf(target));
    if (JSON.stringify(use.target.types) === JSON.stringify(target.types)) return;
    const warning = await this.session.writer.definer.convertValues?.(use.target, this.tableOf(target));
    if (warning) this.#warnings.set(target.id, warning);
  }

  async restore(target: Target): Promise<void> {
    const use = this.#activeUse(target.id);
    if (!use) return this.#take(target);
    const { keyPending } = await this.owner.restore(target, this.#mayDeferKey());
    // It counts as being copied from now on: its foreign keys cannot hold, even if their other tables are done first.
    await this.#save({ ...use, copying: true, keyPending: use.keyPending || keyPending });
  }

  // The other tables wait meanwhile, so it does not wait for a reader.
  mend(target: Target, restores: boolean): Promise<void> {
    return this.session.writer.definer.withoutWaiting(() => this.#mend(target, restores));
  }

  async #mend(target: Target, restores: boolean): Promise<void> {
    // Another source table may have taken its name meanwhile, and with that its table here.
    if (!this.owner.of(target.id)) await this.#take(target);
    await this.define(target).catch((error: unknown) => {
      if (!restores || !(error instanceof FlowError) || error.code !== "destination.table-missing") throw error;
    });
    if (restores) await this.restore(target);
    const description = await this.session.writer.definer.describe(target);
    const refusal = description ? await whyNotAdoptable(target, description, "keep") : tableMissing(target);
    if (refusal) throw refusal;
  }

  async reload(): Promise<void> {
    const { ownerships, uses } = await this.session.ownership.load();
    this.owner.replaceAll(ownerships);
    this.uses.clear();
    for (const use of uses) this.uses.set(use.target.id, use);
  }

  async clear(edited: Target, columnIds: readonly number[], copied: boolean): Promise<void> {
    const own = this.owner.of(edited.id);
    if (!own) return;
    const { target } = own;
    const staysMirror = sameTable(target, edited) && edited.mode === "mirror";
    const { definer } = this.session.writer;
    const keyIds = new Set([...target.key, ...target.primaryKey].map((place) => target.columns[place]!.id));
    const isOverwritten = (id: number): boolean =>
      copied && !edited.keepsRows && !(definer.keepsDeletedKeys && keyIds.has(id));
    const goesAnyway = (id: number): boolean =>
      staysMirror && (edited.columns.some((column) => column.id === id) ? isOverwritten(id) : own.created);
    // Where DDL runs ahead of the batch, a column that is now left out has become a leftover already.
    const leftovers = own.leftovers.map((column) => ({ ...column, type: "text" }));
    const columns = [...target.columns, ...leftovers].filter(({ id }) => columnIds.includes(id) && !goesAnyway(id));
    if (columns.length === 0) return;
    // A row cannot stay without its key.
    const hidesKey = columns.some(({ id }) => keyIds.has(id));
    await (hidesKey ? definer.removeRows(target) : definer.clearColumns(target, columns)).catch(ddlRefused(target));
  }

  async forget(tableId: string): Promise<void> {
    const use = this.#activeUse(tableId);
    if (!use) return;
    if (use.sweeping) await this.session.writer.endSweep(tableId);
    await this.#save({ ...use, retired: true, sweeping: false });
    this.#warnings.delete(tableId);
  }

  async startCopy(target: Target, replaces: boolean): Promise<void> {
    const { writer } = this.session;
    const table = this.tableOf(target);
    const use = this.#activeUse(target.id)!;
    const removal = staleRowRemoval(target, replaces || use.stale);
    const listsKeptRows = use.keptRows === "unlisted" && staleRowRemoval(target, true) === "sweep";
    const sweeping =
      (removal === "sweep" || listsKeptRows) && (await writer.findRows(table, target.key, [], 1)).length > 0;
    if (use.sweeping) await writer.endSweep(target.id);
    await this.#save({ ...use, copying: true, sweeping });
    await writer.startCopy({ ...table, sweeping });
    if (removal === "empty") await writer.write([{ kind: "truncate", targets: [target], at: "" }], this.tableOf);
    this.#warnings.delete(target.id);
  }

  async finishCopy(target: Target): Promise<void> {
    const { writer } = this.session;
    const table = this.tableOf(target);
    const use = this.#activeUse(target.id)!;
    const listId = use.keptRows === "unlisted" && use.sweeping ? this.owner.of(target.id)!.keptRows : undefined;
    const isListed = listId ? await writer.listKeptRows(table, listId) : table.keptRows !== undefined;
    const keptRows = isListed ? "listed" : undefined;
    // Saved first, since the writer may restore the foreign keys between all tables that are no longer being copied.
    await this.#save({ ...use, copying: false, stale: false, sweeping: false, keyPending: false, keptRows });
    await writer.finishCopy(listId ? { ...table, sweeping: false } : table);
    if (table.sweeping) await writer.endSweep(target.id);
  }

  async #take(target: Target): Promise<void> {
    const definition = (this.uses.get(target.id)?.definition ?? -1) + 1;
    const { keyPending } = await this.owner.take(target, definition, this.existing, this.#mayDeferKey());
    const ownership = this.owner.of(target.id)!;
    const { stale } = ownership;
    const keptRows = await this.#keptRowsOf(ownership);
    await this.#save({
      target,
      definition,
      retired: false,
      copying: true,
      stale,
      sweeping: false,
      keyPending,
      keptRows,
    });
  }

  /** A table is stale if this pipeline has written it before. Its list then stands, unless that first copy never ended. */
  async #keptRowsOf({ target, stale, keptRows }: Ownership): Promise<TableUse["keptRows"]> {
    if (!keptRows) return undefined;
    if (!stale || this.uses.get(target.id)?.keptRows === "unlisted") return "unlisted";
    return (await this.session.writer.hasKeptRows(keptRows)) ? "listed" : undefined;
  }

  /** Building a key after the copy is faster, but it would hold back any table that is streaming already. */
  #mayDeferKey(): boolean {
    for (const { retired, copying } of this.uses.values()) if (!retired && !copying) return false;
    return true;
  }

  #activeUse(tableId: string): TableUse | undefined {
    const use = this.uses.get(tableId);
    return use?.retired ? undefined : use;
  }

  async #save(use: TableUse): Promise<void> {
    await this.session.ownership.saveUse(use, this.owner.of(use.target.id));
    this.uses.set(use.target.id, use);
  }
}

function keyIds({ key, columns }: Target): string {
  return key.map((place) => columns[place]!.id).join();
}

/**
 * How a copy gets rid of the rows that the source no longer has. A sweep keeps the table readable meanwhile, but needs
 * a key. A table without one is emptied at once, which nobody sees, since its copy ends in the same transaction.
 */
function staleRowRemoval({ mode, key, keepsRows }: Target, replaces: boolean): "sweep" | "empty" | null {
  if (!replaces || mode === "append") return null;
  if (key.length === 0) return "empty";
  return keepsRows ? null : "sweep";
}
